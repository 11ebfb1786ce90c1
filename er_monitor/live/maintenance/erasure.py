"""Erase records: delete them, and leave no trace of their ids in memory or in the state folder."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pyarrow as pa

from er_monitor.core.checkpoint import restore, save
from er_monitor.core.detector.alerts import AlertChange
from er_monitor.core.id_erasure import erase, replacement_ids
from er_monitor.core.snapshot import Snapshot
from er_monitor.errors import UsageError
from er_monitor.live.commit import Committer
from er_monitor.live.engine_rebuild import live_segments
from er_monitor.live.maintenance.compaction import Compactor
from er_monitor.model import DELETE, NO_MATCH_GIVEN, Batch, Events
from er_monitor.notices import log
from er_monitor.store.checkpoints import SavedEngine
from er_monitor.store.id_search import ids_in_journal
from er_monitor.store.journal_reader import JournalReader
from er_monitor.store.maintenance_requests import Reply
from er_monitor.store.state_folder import StateFolder


@dataclass(frozen=True)
class ForgetResult:
    """The result of `forget`."""

    forgotten: int
    unknown: list[str]  # the ids of which there was no trace
    invalid_lines: int  # how many lines were removed from `invalid.jsonl`
    damaged_lines: int  # those of them that were too damaged to tell whether they named one of the records

    @classmethod
    def of(cls, ids: list[str], reply: Reply) -> "ForgetResult":
        """Build it from the ids that were asked for, and the reply to that request."""
        return cls(
            len(ids) - len(reply.unknown),
            [ids[index] for index in reply.unknown],
            reply.invalid_lines,
            reply.damaged_lines,
        )


def checked_ids(given: Iterable[object]) -> list[str]:
    """Return the ids as a log's would be read, each once. Raise `UsageError` if there is none, or one is not valid."""
    ids = [str(each).strip() if type(each) in (str, int) else "" for each in given]
    if not ids or not all(each and each == each.encode(errors="replace").decode() for each in ids):
        raise UsageError("name the records to forget, each by an id that is text and not empty")
    return list(dict.fromkeys(ids))


def _delete_events(ids: list[str]) -> Batch:
    """Return a batch with a delete event for each id."""
    kind = np.full(len(ids), DELETE, np.uint8)
    match = np.full(len(ids), NO_MATCH_GIVEN, np.int8)
    left, right = (pa.array(column, pa.string()) for column in (ids, [""] * len(ids)))
    return Batch(Events(kind, left, right, np.full(len(ids), np.nan), match))


def _erase_from_alerts(folder: StateFolder, ids: list[str], now: Snapshot, changes: Sequence[AlertChange] = ()) -> None:
    members = {alert.id: alert.member for alert in now.alerts}
    folder.alerts.catch_up(list(changes))  # an attempt that crashed may have written them
    folder.alerts.erase(ids, lambda alert: members.get(alert, ""))


def forget(committer: Committer, ids: list[str]) -> Reply:
    """Erase records. The caller must then scrub the journal, whose file still holds the dropped rows.

    Returns:
        The indexes in `ids` of those that were not found, and the counts of removed invalid lines.
    """
    folder = committer.folder
    with committer.exclusive():
        committer.check_folder()
        with committer.state.locked_view() as view:
            live = list(compress(ids, view.find(pa.array(ids, pa.string())) >= 0))
            now = view.snapshot()
        found = set(live) | committer.runs.find(pa.array(ids, pa.string()))
        if folder:
            with closing(JournalReader(folder.path)) as stored:
                found |= ids_in_journal(stored, [record for record in ids if record not in found])
        if folder and not found:  # a mistyped id costs no history
            _erase_from_alerts(folder, ids, now)
        else:
            committer.runs.erase(_delete_events(ids))
            _replace_history(committer, ids, live)
            log.info("erased %s of %s ids", f"{len(found):,}", f"{len(ids):,}")
        removed, damaged = folder.dead_letters.erase(ids) if folder else (0, 0)
        committer.drop_erased(_delete_events(ids))
    unknown = [index for index, record in enumerate(ids) if record not in found]
    return Reply(unknown=unknown, invalid_lines=removed, damaged_lines=damaged)


def _replace_history(committer: Committer, ids: list[str], live: list[str]) -> None:
    """Delete the `live` records, and replace all history by a checkpoint that names none of the `ids`.

    The work is done on a copy of the engine, and takes effect in one transaction. A failure before that leaves the
    journal and the engine as they were.
    """
    state, settings = committer.state, committer.settings
    with state.locked_engine() as engine:
        heirs = replacement_ids(engine, ids)
        checkpoint = save(engine)
        points = state.timeline.saved()
    engine = restore(checkpoint, settings, live_segments(settings))
    changes = engine.apply(_delete_events(live))
    checkpoint = erase(save(engine), heirs)
    now = engine.snapshot()
    del engine
    if folder := committer.folder:
        info = folder.journal.write_checkpoint(SavedEngine(checkpoint, points), folder.journal.seal(), now)
        engine = Compactor(committer).read_back(info)
        _erase_from_alerts(folder, ids, engine.snapshot(), changes)
        folder.journal.rebase(info)
    else:
        engine = restore(checkpoint, settings, live_segments(settings))
    state.swap(engine)
    state.publish()
