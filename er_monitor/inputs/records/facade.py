"""The one way to the fields of records, for audits, live monitors and reviews alike."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.causes.lookup import Find
from er_monitor.core.view import View
from er_monitor.errors import UsageError, quoted
from er_monitor.inputs.chunk import ROWS
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.records.carried import GONE, RECORD, Carried, last_rows
from er_monitor.inputs.records.cells import as_text
from er_monitor.inputs.records.digests import digests, key_of
from er_monitor.inputs.records.rule_history import RuleHistory
from er_monitor.model import DELETE, Array, Batch, Entry, Events, Values
from er_monitor.notices import Notices
from er_monitor.options import Options, Settings

IDS_CHECKED = 1000


class Records:
    """The table of `--records`, with the fields that came in events laid over it. It is a `Lookup`.

    One thread may `take` entries while others look fields up.
    """

    def __init__(
        self, options: Options, settings: Settings, notices: Notices, state: Path | None = None, writes: bool = False
    ) -> None:
        """Digests agree with those in the `state` folder. Only a monitor that `writes` there gives it a key."""
        if options.record_columns and options.records is None:
            raise UsageError("--record-columns needs --records")
        reading = Reading(columns=options.record_columns or {}, encoding=options.encoding, notices=notices)
        self._table = None
        if options.records is not None:
            from er_monitor.inputs.records.record_table import RecordTable

            self._table = RecordTable(options.records, reading)
        self._carried, self._carrying, self._rules = Carried(), False, RuleHistory()
        self._notices, self._columns, self._state = notices, reading.columns, state
        self._limits = list(settings.limits)
        self._key = key_of(state if self._limits else None, writes)
        self._unmet = set(self._limits)  # the limited fields of which no value has been seen
        self._names = {name.lower(): name for name in (self._table.field_names if self._table else ())}

    # On the way to the monitor

    def table_values(self) -> Iterator[Values]:
        """The table's digests, for the monitor to apply. There are none unless a field is limited."""
        for piece in self._table.pieces(0) if self._table and self._limits else ():
            limited = [name for name in piece.columns if name.lower() in self._limits]
            for start in range(0, len(piece.ids) if limited else 0, ROWS):
                rows = np.arange(start, min(start + ROWS, len(piece.ids)))
                found = self._digests(pa.table({name: piece.field(name, rows) for name in limited}))
                for ids in piece.spellings():
                    yield Values(ids.take(rows), found)

    def table_stamp(self) -> str | None:
        """Stays the same for as long as `table_values` would. None where that cannot be told."""
        stamp = self._table.stamp() if self._table else []
        described = repr((stamp, self._limits, sorted(self._columns.items()))).encode()
        return None if stamp is None else hashlib.blake2b(described, key=self._key, digest_size=16).hexdigest()

    def take(self, entry: Entry, position: int) -> Entry:
        """Keep a batch's fields and rules, and give it back with digests in place of the fields.

        Pass every entry, stored ones too, with the monitor's `position` just before the entry is applied.
        """
        if isinstance(entry, Values):
            self._meet(entry.digests)
        if not isinstance(entry, Batch):
            return entry
        events = entry.events
        if events.rule is not None:
            self._rules.add(position + 1, events.rule)
        self._meet(events.left_values)
        self._meet(events.right_values)
        if entry.fields is None and not (self._carrying and (events.kind == DELETE).any()):
            return entry
        deletes = np.flatnonzero(events.kind == DELETE)
        changes, rows = pa.table({RECORD: events.left.take(deletes), GONE: np.ones(len(deletes), bool)}), deletes
        if entry.fields is not None and len(given := entry.fields.filter(pc.less(entry.fields["row"], len(events)))):
            fields, records = self._as_fields(given["fields"].combine_chunks()), given["record"].combine_chunks()
            if fields.num_columns:
                events = self._with_digests(events, given["row"].to_numpy(), records, fields)
                fields = fields.append_column(RECORD, records).append_column(GONE, [np.zeros(len(given), bool)])
                changes = pa.concat_tables([fields, changes], promote_options="default")
                rows, self._carrying = np.append(given["row"].to_numpy(), deletes), True
        self._carried.add(changes.take(np.argsort(rows, kind="stable")) if len(deletes) else changes)
        return replace(entry, events=events, fields=None)

    def _name(self, name: str) -> str:
        """Names that differ only in case are one field, spelled as it first was."""
        return self._names.setdefault(name.strip().lower(), name.strip())

    def _as_fields(self, struct: pa.StructArray) -> pa.Table:
        columns: dict[str, pa.Array] = {}
        for field, column in zip(struct.type, struct.flatten(), strict=True):
            name, text = self._name(field.name), as_text(field.name, column)
            columns[name] = pc.coalesce(text, columns[name]) if name in columns else text
        return pa.table(columns)

    def _digests(self, fields: pa.Table) -> pa.StructArray:
        found = {name.lower(): digests(fields[name].combine_chunks(), self._key) for name in fields.column_names}
        self._meet(struct := pa.StructArray.from_arrays(list(found.values()), list(found)))
        return struct

    def _with_digests(self, events: Events, rows: Array, records: pa.StringArray, fields: pa.Table) -> Events:
        if not (limited := [name for name in fields.column_names if name.lower() in self._limits]):
            return events
        found = self._digests(fields.select(limited))
        is_left = pc.equal(events.left.take(rows), records).to_numpy(zero_copy_only=False)

        def by_event(side: Array) -> pa.StructArray | None:
            at = last_rows(rows, side, len(events))
            children = [child.take(pa.array(at, mask=at < 0)) for child in found.flatten()]
            return pa.StructArray.from_arrays(children, fields=list(found.type)) if side.any() else None

        return replace(events, left_values=by_event(is_left), right_values=by_event(~is_left))

    def _meet(self, found: pa.StructArray | None) -> None:
        if self._unmet and found is not None:
            children = zip(found.type, found.flatten(), strict=True)
            self.meet([field.name for field, child in children if pc.max(child).as_py()])

    # Doubts

    @property
    def met(self) -> list[str]:
        """The limited fields of which a value has been seen."""
        return [name for name in self._limits if name not in self._unmet]

    def meet(self, names: Sequence[str]) -> None:
        """Take it that these fields have had values, as those that a checkpoint holds have."""
        if self._unmet.intersection(names):
            self._unmet = self._unmet.difference(names)
            if self._notices.count("limit_unchecked"):
                self._notices.withdraw("limit_unchecked")
                self.check_limits()

    def check_limits(self, finished: bool = False) -> None:
        """Say which limits nothing has put to the test. Once a log is `finished`, an unknown field is an error."""
        for name in sorted(self._unmet):
            meant = get_close_matches(name, self._names, 1)
            hint = f"did you mean {quoted(meant[0])}?" if meant else "fields come from --records or from events"
            if name == "source":
                hint = "for one record from each source, use --duplicate-free SOURCE"
            if name in self._names:
                self._notices.add("limit_unchecked", f"--one-per-entity {quoted(name)}: the field is always empty")
            elif finished and not self._state:
                raise UsageError(f"--one-per-entity {quoted(name)}: no record has such a field; {hint}")
            else:
                self._notices.add("limit_unchecked", f"--one-per-entity {quoted(name)}: no record has had it; {hint}")

    def check_ids(self, view: View, lock: AbstractContextManager[object] | None = None) -> None:
        """Give a notice if limits rest on a table that lacks the log's records. It is read with the `lock` let go."""
        if self._table and self._limits:
            with lock or nullcontext():
                seen = view.live_records()
                ids = view.names(seen[:: max(1, len(seen) // IDS_CHECKED)])
            self.fields_of(ids)

    def _mind(self, ids: pa.Array, rows_each: Array, known: Array) -> None:
        """`rows_each` counts the table's rows for each id. An id is `known` if events gave it fields."""
        assert self._table
        missing = (rows_each == 0) & ~known
        if 2 * missing.sum() <= len(ids):
            self._notices.withdraw("records_unmatched")
        elif not self._notices.count("records_unmatched"):
            self._notices.add(
                "records_unmatched",
                f"{self._table.name} has no row for {missing.sum():,} of the {len(ids):,} records that were looked up, "
                f"such as {quoted(ids[int(missing.argmax())])}, so their fields count for nothing. Check that its ids "
                "and sources are those of the log; --record-columns record=NAME,source=NAME names their columns",
            )
        if (rows_each > 1).any() and not self._notices.count("records_repeated"):
            self._notices.add(
                "records_repeated",
                f"{self._table.name} has several rows for some records, such as {quoted(ids[int(rows_each.argmax())])}"
                ", and the last row stands. If ids repeat across sources, the log and the table must both name them",
            )

    # Looking up

    @property
    def has_fields(self) -> bool:
        """Whether any record has fields."""
        return bool(self._table) or self._carrying

    @property
    def has_rules(self) -> bool:
        """Whether any decision has named its rule."""
        return bool(self._rules)

    def rules_at(self, positions: Array) -> pa.DictionaryArray:
        """The rule of the decision at each position, or ""."""
        return self._rules.at(positions)

    def scan(self, find: Find) -> Iterator[tuple[Array, pa.Table]]:
        """The wanted records a piece at a time: their numbers and their fields. A later value stands, unless null."""
        for piece in self._table.pieces() if self._table else ():
            rows = np.flatnonzero((numbers := piece.numbers(find)) >= 0)
            yield numbers[rows], self._renamed(piece.fields(rows))
        yield from self._scan_carried(find)

    def _scan_carried(self, find: Find) -> Iterator[tuple[Array, pa.Table]]:
        if self._carrying:
            ids, fields = self._carried.latest()
            rows = np.flatnonzero((numbers := find(ids)) >= 0)
            yield numbers[rows], fields.take(rows)

    def _renamed(self, fields: pa.Table) -> pa.Table:
        return fields.rename_columns(list(map(self._name, fields.column_names)))

    def fields_of(self, ids: Sequence[str] | pa.Array, others: int = 0) -> pa.Table:
        """A text column for each field, with "" where there is no value.

        It has a row for each id, in order, and then at most `others` rows of other records, drawn at random.
        """
        asked = (ids if isinstance(ids, pa.Array) else pa.array(ids, pa.string())).cast(pa.string()).dictionary_encode()
        wanted, draw = asked.dictionary, _Draw(others)

        def find(some: pa.StringArray) -> Array:
            return pc.index_in(some, wanted).fill_null(-1).to_numpy()

        found = []
        for piece in self._table.pieces() if self._table else ():
            rows = np.flatnonzero((numbers := piece.numbers(find)) >= 0)
            found.append((numbers[rows], self._renamed(piece.fields(rows))))
            draw.add(self._renamed(piece.fields(draw.choose(np.flatnonzero(numbers < 0)))))
        in_table = sum(len(numbers) for numbers, _ in found)
        if not (found := [*found, *self._scan_carried(find)]):
            return pa.table({})
        numbers = np.concatenate([numbers for numbers, _ in found])
        if self._table:
            rows_each, known = (np.bincount(part, minlength=len(wanted)) for part in np.split(numbers, [in_table]))
            self._mind(wanted, rows_each, known > 0)
        stacked, columns = pa.concat_tables([fields for _, fields in found], promote_options="default"), {}
        for name in stacked.column_names:
            at = last_rows(numbers, pc.is_valid(stacked[name]).to_numpy(), len(wanted))[asked.indices.to_numpy()]
            columns[name] = stacked[name].take(pa.array(at, mask=at < 0))
        whole = pa.concat_tables([pa.table(columns), *draw.tables], promote_options="default")
        return pa.table({name: whole[name].fill_null("").combine_chunks() for name in whole.column_names})


class _Draw:
    """A uniform sample of rows that come in pieces: each gets a random ticket, and the lowest tickets stay."""

    def __init__(self, size: int) -> None:
        self._size, self._random = size, np.random.default_rng(0)
        self._tickets = np.zeros(0)
        self._bar = 1.0 if size else 0.0
        self.tables: list[pa.Table] = []

    def choose(self, rows: Array) -> Array:
        tickets = self._random.random(len(rows))
        self._tickets = np.append(self._tickets, tickets[tickets < self._bar])
        return rows[tickets < self._bar]

    def add(self, chosen: pa.Table) -> None:
        self.tables.append(chosen)
        if len(self._tickets) > self._size:
            self._bar = np.partition(self._tickets, self._size)[self._size]
            stay = self._tickets < self._bar
            self.tables = [pa.concat_tables(self.tables, promote_options="default").filter(stay).combine_chunks()]
            self._tickets = self._tickets[stay]
