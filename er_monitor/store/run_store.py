"""The files that `watch --runs` keeps of each run, so that the pipeline's own may be deleted.

Run N has the folder `runs/N`. It counts only while the journal's notes list it.

| File | Holds | Kept for |
|---|---|---|
| `clusters.arrow` | `record`, `cluster` and `in_black_hole`, for each record that the run names | Every kept run |
| `diff.json` | The diff against its baseline, and the content of its page | Every kept run |
| `notices.json` | The notices from reading it, and how it was read | The latest run and its baseline |
| `engine.zip` | A checkpoint of the run as it was read | The same |
| `causes.json` | The rule or the field behind each black hole, by its alert | The same |
| `attributes.arrow` | The rule, segment and agreement levels of each event | The same |
| `uncompared.arrow` | The records that were added to it as clusters of one | The same |

No file holds a record's field value.
"""

import io
import json
import shutil
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir
from uuid import uuid4
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.comparison.compared_run import DecisionAttributes, Uncompared
from er_monitor.core.checkpoint import Checkpoint, restore, save
from er_monitor.core.engine import Engine
from er_monitor.core.id_erasure import erase, replacement_ids
from er_monitor.core.view import View
from er_monitor.errors import StateError, quoted
from er_monitor.json_conversion import Json, to_json
from er_monitor.model import Batch
from er_monitor.options import Settings
from er_monitor.store.checkpoints import SavedEngine, from_parts, to_parts
from er_monitor.store.database import writing
from er_monitor.store.entry_encoding import packed, unpacked
from er_monitor.store.journal_notes import StoredNotices
from er_monitor.store.line_files import replace_file

RUNS_FOLDER = "runs"
_CLUSTERS, _DIFF = _ALWAYS_KEPT = "clusters.arrow", "diff.json"
_ENGINE, _NOTICES, _CAUSES = "engine.zip", "notices.json", "causes.json"
_ATTRIBUTES, _UNCOMPARED = "attributes.arrow", "uncompared.arrow"
_ALL_FILES = (*_ALWAYS_KEPT, _ENGINE, _NOTICES, _CAUSES, _ATTRIBUTES, _UNCOMPARED)

# The keys of a diff that can name no record. `forget` removes all others.
_ANONYMOUS = ("verdict", "verdict_reasons", "regression", "changed", "worse", "records", "merges", "ids", "causes")


class RunStore:
    """Reads and writes the kept runs. Each file is replaced atomically, and a damaged one raises `StateError`.

    Args:
        state: The state folder. With None, the runs are kept in a temporary folder that is removed at exit.

    Attributes:
        on_erase: Is called after `erase`, so that copies in memory can be dropped.
    """

    def __init__(self, state: Path | None) -> None:
        self.on_erase: Callable[[], None] = lambda: None
        self._folder = state / RUNS_FOLDER if state else Path(gettempdir(), f"er-monitor-runs-{uuid4().hex}")
        if not state:
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def _write(self, number: int, name: str, data: bytes) -> None:
        with writing(self._folder):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            (self._folder / str(number)).mkdir(exist_ok=True)
        replace_file(self._folder / str(number) / name, data)

    @contextmanager
    def _reading(self, number: int, name: str) -> Iterator[bytes]:
        path = self._folder / str(number) / name
        try:
            yield path.read_bytes()
        except (OSError, BadZipFile, json.JSONDecodeError, pa.ArrowException) as error:
            raise StateError(
                f"{path} is missing or damaged ({error}); restore the state folder from a backup"
            ) from None

    def _write_table(self, number: int, name: str, table: pa.Table, facts: object = None) -> None:
        self._write(number, name, packed(table.replace_schema_metadata({"facts": json.dumps(facts)})))

    def _read_table(self, number: int, name: str) -> tuple[pa.Table, Json]:
        with self._reading(number, name) as data:
            table = unpacked(data)
            return table, json.loads(table.schema.metadata[b"facts"])

    def _write_checkpoint(self, number: int, checkpoint: Checkpoint) -> None:
        with ZipFile(buffer := io.BytesIO(), "w") as archive:
            for at, (name, body) in enumerate(to_parts(SavedEngine(checkpoint, []))):
                archive.writestr(f"{at}.{name}", body)
        self._write(number, _ENGINE, buffer.getvalue())

    def _read_checkpoint(self, number: int) -> Checkpoint:
        with self._reading(number, _ENGINE) as data, ZipFile(io.BytesIO(data)) as archive:
            return from_parts((name.partition(".")[2], archive.read(name)) for name in archive.namelist()).checkpoint

    def write_run(self, number: int, engine: Engine, attributes: DecisionAttributes, notices: StoredNotices) -> None:
        """Store a run that has been read, before any uncompared record is added to it."""
        view = View(engine)
        records = view.live_records()
        cluster = view.cluster_of(records)
        columns = {
            "record": view.names(records),
            "cluster": cluster,
            "in_black_hole": np.isin(cluster, view.suspects()),
        }
        self._write_table(number, _CLUSTERS, pa.table(columns))
        self._write_table(number, _ATTRIBUTES, attributes.table().unify_dictionaries(), {"end": attributes.end})
        self._write(number, _NOTICES, json.dumps(to_json(notices)).encode())
        self._write_checkpoint(number, save(engine))

    def engine(self, number: int, settings: Settings) -> Engine:
        """Restore a run as it was read."""
        return restore(self._read_checkpoint(number), settings)

    def clusters(self, number: int) -> pa.Table:
        """Return the `record`, `cluster` and `in_black_hole` of each record that a run names."""
        return self._read_table(number, _CLUSTERS)[0]

    def ids(self, number: int) -> pa.Array:
        """Return the ids of the records that a run names."""
        return self.clusters(number)["record"].combine_chunks()

    def notices(self, number: int) -> StoredNotices:
        """Return the notices from reading a run, and how it was read."""
        with self._reading(number, _NOTICES) as data:
            return StoredNotices.from_json(**json.loads(data))

    def attributes(self, number: int) -> DecisionAttributes:
        """Return the attributes of a run's events."""
        table, facts = self._read_table(number, _ATTRIBUTES)
        return DecisionAttributes(facts["end"], [table])

    def write_uncompared(self, number: int, uncompared: Uncompared) -> None:
        """Store which records were added to a run as clusters of one."""
        self._write_table(number, _UNCOMPARED, pa.table({"record": uncompared.ids}), {"fits": uncompared.table_fits})

    def uncompared(self, number: int) -> Uncompared:
        """Return what `write_uncompared` stored."""
        table, facts = self._read_table(number, _UNCOMPARED)
        return Uncompared(table["record"].combine_chunks(), facts["fits"])

    def write_black_hole_causes(self, number: int, clauses: Mapping[str, str]) -> None:
        """Store the cause of each of a run's black holes, in words, by the id of its alert."""
        self._write(number, _CAUSES, json.dumps(clauses).encode())

    def black_hole_causes(self, number: int) -> Json:
        """Return what `write_black_hole_causes` stored."""
        with self._reading(number, _CAUSES) as data:
            return json.loads(data)

    def write_diff(self, number: int, change: Json, page: Json | None) -> None:
        """Store a run's diff against its baseline, with the content of its page."""
        self._write(number, _DIFF, json.dumps({"change": change, "page": page}).encode())

    def diff(self, number: int) -> tuple[Json, Json | None]:
        """Return what `write_diff` stored. The page is None once `erase` has been at it."""
        with self._reading(number, _DIFF) as data:
            stored = json.loads(data)
        return stored["change"], stored["page"]

    def _having(self, name: str) -> list[int]:
        return [int(path.parent.name) for path in self._folder.glob(f"*/{name}")]

    def keep_only(self, kept: Collection[int], whole: Collection[int]) -> None:
        """Delete all runs but the `kept` ones, and all but the clusters and the diff of those that are not `whole`."""
        with writing(self._folder):
            for folder in self._folder.glob("[0-9]*"):
                if int(folder.name) not in kept:
                    shutil.rmtree(folder)
                    continue
                needed = _ALL_FILES if int(folder.name) in whole else _ALWAYS_KEPT
                for path in folder.iterdir():
                    if path.name not in needed:
                        path.unlink()

    def find(self, ids: pa.StringArray) -> set[str]:
        """Return those of the ids that a kept run names."""
        records = map(self.ids, self._having(_CLUSTERS))
        return {name for each in records for name in each.filter(pc.is_in(each, ids.cast(each.type))).to_pylist()}

    def erase(self, deletes: Batch) -> None:
        """Remove the records of these delete events from every run. Each diff keeps only its figures."""
        ids = deletes.events.left
        self.keep_only(self._having(_CLUSTERS), self._having(_CLUSTERS))  # a crash may have left half-written files
        for number in self._having(_NOTICES):
            stored = self.notices(number)
            kept = (
                each for each in stored.notices if not any(quoted(name) in each.message for name in ids.to_pylist())
            )
            self._write(number, _NOTICES, json.dumps(to_json(StoredNotices(tuple(kept), stored.inputs))).encode())
        for number in self._having(_DIFF):
            change, _ = self.diff(number)
            self.write_diff(number, {key: change[key] for key in _ANONYMOUS}, None)
        for number in self._having(_ENGINE):
            checkpoint = self._read_checkpoint(number)
            engine = restore(checkpoint, checkpoint.settings)
            replacements = replacement_ids(engine, ids.to_pylist())
            engine.apply(deletes)
            self._write_checkpoint(number, erase(save(engine), replacements))
            del engine, checkpoint
        for name in (_UNCOMPARED, _CLUSTERS):  # the clusters go last, so that `find` leads here again after a crash
            for number in self._having(name):
                table, facts = self._read_table(number, name)
                erased = pc.is_in(table["record"], ids.cast(table["record"].type))
                self._write_table(number, name, table.filter(pc.invert(erased)), facts)
        self.on_erase()
