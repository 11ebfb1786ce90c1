"""Look up records' fields, whether they come from `--records` or from events."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.causes.field_lookup import IdFinder
from er_monitor.core.view import View
from er_monitor.errors import UsageError, quoted
from er_monitor.inputs.records.decision_rule_lookup import RuleHistory
from er_monitor.inputs.records.digests import key_of
from er_monitor.inputs.records.event_field_store import DELETED, RECORD, EventFieldStore, latest_values, stacked
from er_monitor.inputs.records.limit_digests import LimitDigests
from er_monitor.inputs.records.record_table import RecordTable
from er_monitor.inputs.records.reservoir_sample import ReservoirSample
from er_monitor.model import DELETE, Array, Batch, Entry, Events, FieldDigests
from er_monitor.notices import NoticeCode, Notices
from er_monitor.options import Options, Settings

IDS_CHECKED = 10_000


@dataclass(frozen=True)
class PreparedEntry:
    """An entry that is ready for the journal, with the changes that `RecordFields.keep` is to make."""

    entry: Entry  # with digests in place of fields
    fields_met: list[str]  # the limited fields that will have had a value
    changes: pa.Table | None = None  # rows for `EventFieldStore.add`


class RecordFields:
    """The fields of all records: the table of `--records`, overridden by the fields that came in events.

    It implements `Lookup`. One thread may `ingest` entries while others look fields up.

    Args:
        options: Supplies `records`, `record_columns` and `encoding`.
        settings: Supplies the declared limits.
        notices: Collects the warnings about the table and the limits.
        state: The state folder whose digest key is used, if any.
        writes: Whether a key may be created in that folder.

    Raises:
        InputError: The table cannot be read, or has no rows or no fields.
        StateError: The folder's digest key cannot be used.
    """

    def __init__(
        self, options: Options, settings: Settings, notices: Notices, state: Path | None = None, writes: bool = False
    ) -> None:
        if options.record_columns and options.records is None:
            raise UsageError("--record-columns needs --records")
        self._notices = notices
        self._state = state
        self._table = None if options.records is None else RecordTable(options, notices)
        self._carried = EventFieldStore()
        self._carrying = False  # whether any event has had fields
        self._rules = RuleHistory()
        self._limited = LimitDigests(settings, key_of(state if settings.limits else None, writes))
        self._names = {name.lower(): name for name in (self._table.field_names if self._table else ())}
        self._table_lacks_ids = False

    @property
    def table(self) -> RecordTable | None:
        """The table of `--records`, if one was given."""
        return self._table

    def for_next_run(self) -> "RecordFields":
        """Return a lookup with the same table and limits, but with none of the fields or rules that events gave."""
        fresh = copy(self)
        fresh._carried = EventFieldStore()
        fresh._carrying = False
        fresh._rules = RuleHistory()
        return fresh

    def adopt(self, run: "RecordFields") -> None:
        """Replace the fields and rules that events gave by those of a lookup from `for_next_run`."""
        self._carried = run._carried
        self._carrying = run._carrying
        self._rules = run._rules

    # Preparing entries for the engine

    def replace_table(self, table: RecordTable) -> None:
        """Use another version of the table from now on. Lookups that are under way finish with the old one."""
        self._names = {name.lower(): name for name in table.field_names} | self._names
        self._table = table

    def table_values(self) -> Iterator[FieldDigests]:
        """Yield the table's digests as entries for the engine. With no declared limit, nothing is read."""
        for piece in self._table.pieces(0) if self._table and (self._limited.fields or self._limited.sources) else ():
            self._names = {name.lower(): name for name in piece.columns} | self._names
            yield from self._limited.from_table(piece)

    def table_stamp(self) -> str | None:
        """Return a fingerprint that changes whenever `table_values` would; or None if that cannot be told."""
        stamp = self._table.stamp() if self._table else ""
        described = repr((stamp, self._limited.fields, self._limited.sources)).encode()
        return None if stamp is None else hashlib.sha256(described).hexdigest()

    def ingest(self, entry: Entry, position: int) -> Entry:
        """Store a batch's fields and rules, and return the batch with digests in place of the fields.

        Pass every entry, including stored ones, with the engine's `position` just before the entry is applied.
        """
        prepared = self.prepare(entry)
        self.keep(prepared, position)
        return prepared.entry

    def prepare(self, entry: Entry) -> PreparedEntry:
        """Replace a batch's fields with digests. Nothing changes until the result is passed to `keep`."""
        if isinstance(entry, FieldDigests):
            return PreparedEntry(entry, self.seen_limit_fields + self._limited.newly_seen(entry.digests))
        if not isinstance(entry, Batch):
            return PreparedEntry(entry, self.seen_limit_fields)
        changes = None
        if entry.fields is not None or self._carrying:
            events, changes = self._field_changes(entry.events, entry.fields)
            entry = replace(entry, events=events, fields=None)
        seen = self._limited.newly_seen(entry.events.left_values, entry.events.right_values)
        return PreparedEntry(entry, self.seen_limit_fields + seen, changes)

    def keep(self, prepared: PreparedEntry, position: int) -> None:
        """Store a prepared entry's fields and rules. `position` is the engine's, just before the entry is applied."""
        if isinstance(prepared.entry, Batch) and prepared.entry.events.rule is not None:
            self._rules.add(position + 1, prepared.entry.events.rule)
        if (changes := prepared.changes) is not None:
            names = [name if name in (RECORD, DELETED) else self._canonical_name(name) for name in changes.column_names]
            self._carried.add(changes.rename_columns(names))
            self._carrying = True
        self.mark_seen(prepared.fields_met)

    def _field_changes(self, events: Events, given: pa.Table | None) -> tuple[Events, pa.Table | None]:
        """Return the events with the digests of the limited fields, and their fields and deletions in log order."""
        deletes = np.flatnonzero(events.kind == DELETE)
        deleted = pa.table({RECORD: events.left.take(deletes), DELETED: np.ones(len(deletes), bool)})
        if given is None or not len(given := given.filter(pc.less(given["row"], len(events)))):
            return events, deleted if self._carrying and len(deletes) else None
        rows, records = given["row"].to_numpy(), given["record"].combine_chunks()
        fields = _one_column_per_name(given["fields"].combine_chunks())
        events = self._limited.add_to_events(events, rows, records, fields)
        changes = fields.append_column(RECORD, records).append_column(DELETED, [np.zeros(len(given), bool)])
        if len(deletes):
            changes = stacked([changes, deleted]).take(np.argsort(np.append(rows, deletes), kind="stable"))
        return events, changes

    def _canonical_name(self, name: str) -> str:
        """Return a field's canonical name. Names that differ only in case are one field, spelled as first seen."""
        return self._names.setdefault(name.strip().lower(), name.strip())

    # Notices

    @property
    def seen_limit_fields(self) -> list[str]:
        """The limited fields of which a value has been seen."""
        return [name for name in self._limited.fields if name not in self._limited.unseen]

    def mark_seen(self, names: Sequence[str]) -> None:
        """Record that these limited fields have had values, for example according to a checkpoint."""
        if self._limited.unseen.intersection(names):
            self._limited.unseen = self._limited.unseen.difference(names)
            if self._notices.count(NoticeCode.LIMIT_UNCHECKED):
                self._notices.withdraw(NoticeCode.LIMIT_UNCHECKED)
                self.check_limits()

    def check_limits(self, finished: bool = False) -> None:
        """Add a notice for each limit that has had no value. Once the log is `finished`, unknown fields raise."""
        for message in self._limited.unchecked_limits(list(self._names), unknown_is_error=finished and not self._state):
            self._notices.add(NoticeCode.LIMIT_UNCHECKED, message)
        if self._table_lacks_ids:
            self._notices.add(
                NoticeCode.LIMIT_UNCHECKED, "--one-per-entity: the table of records has none of the log's records"
            )

    def check_ids(self, view: View, lock: AbstractContextManager[object] | None = None) -> None:
        """Add a notice if limits rely on a table that lacks the log's records. The `lock` guards only the view."""
        if not (self._table and self._limited.fields):
            return
        with lock or nullcontext():
            seen = view.live_records()
            ids = view.names(seen[:: 1 + len(seen) // IDS_CHECKED])
        fields = self.fields_of(ids)
        lacks_ids = len(ids) > 0 and not any(pc.any(pc.not_equal(column, "")).as_py() for column in fields.columns)
        if lacks_ids != self._table_lacks_ids:
            self._table_lacks_ids = lacks_ids
            self._notices.withdraw(NoticeCode.LIMIT_UNCHECKED)
            self.check_limits()

    def _warn_about_rows(self, table: str, ids: pa.Array, rows_each: Array, carried: Array) -> None:
        """Add notices for missing and repeated rows.

        `rows_each` counts the table's rows for each id, and `carried` has the indexes of the ids with fields from
        events.
        """
        missing = rows_each == 0
        missing[carried] = False
        if 2 * missing.sum() <= len(ids):
            self._notices.withdraw(NoticeCode.RECORDS_UNMATCHED)
        elif not self._notices.count(NoticeCode.RECORDS_UNMATCHED):
            self._notices.add(
                NoticeCode.RECORDS_UNMATCHED,
                f"{table} has no row for {missing.sum():,} of the {len(ids):,} records that were looked up, such as "
                f"{quoted(ids[int(missing.argmax())])}, so their fields count for nothing. Check that its ids and "
                "sources are those of the log; --record-columns record=NAME,source=NAME names their columns",
            )
        if (rows_each > 1).any() and not self._notices.count(NoticeCode.RECORDS_REPEATED):
            self._notices.add(
                NoticeCode.RECORDS_REPEATED,
                f"{table} has several rows for some records, such as {quoted(ids[int(rows_each.argmax())])}, and the "
                "last row stands. If ids repeat across sources, the log and the table must both name the source",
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
        """Return the rule of the decision at each position, or ""."""
        return self._rules.at(positions)

    def scan(self, find: IdFinder) -> Iterator[tuple[Array, pa.Table]]:
        """Yield the numbers and fields of the records that `find` knows, in pieces. Later non-null values override."""
        yield from self._scan_table(find, ReservoirSample(0))
        yield self._scan_carried(find)

    @property
    def has_table(self) -> bool:
        """Whether --records was given."""
        return bool(self._table)

    def table_numbers(self, find: IdFinder) -> Iterator[Array]:
        """Yield what `find` gives for each row of the table, in pieces and in order."""
        return (piece.numbers(find) for piece in (self._table.pieces() if self._table else ()))

    def _scan_table(self, find: IdFinder, others: ReservoirSample) -> Iterator[tuple[Array, pa.Table]]:
        for piece in self._table.pieces() if self._table else ():
            numbers = piece.numbers(find)
            names = list(map(self._canonical_name, piece.columns))
            others.add(piece.fields(others.choose(np.flatnonzero(numbers < 0))).rename_columns(names))
            yield numbers[numbers >= 0], piece.fields(np.flatnonzero(numbers >= 0)).rename_columns(names)

    def _scan_carried(self, find: IdFinder) -> tuple[Array, pa.Table]:
        ids, fields = self._carried.latest()
        rows = np.flatnonzero((numbers := find(ids)) >= 0)
        return numbers[rows], fields.take(rows)

    def fields_of(self, ids: Sequence[str] | pa.Array, others: int = 0) -> pa.Table:
        """Look up fields by record id.

        Args:
            ids: The records.
            others: How many other records of the table to add, drawn at random.

        Returns:
            A text column for each field, with "" where there is no value. There is a row for each id, in order, and
                then at most `others` further rows.
        """
        if not self.has_fields:
            return pa.table({})
        asked = (ids if isinstance(ids, pa.Array) else pa.array(ids, pa.string())).cast(pa.string()).dictionary_encode()
        wanted = asked.dictionary
        draw = ReservoirSample(others)

        def find(some: pa.StringArray) -> Array:
            return pc.index_in(some, wanted).fill_null(-1).to_numpy()

        in_table = list(self._scan_table(find, draw))
        carried = self._scan_carried(find)
        if self._table:
            found = np.concatenate([np.zeros(0, int), *(numbers for numbers, _ in in_table)])
            self._warn_about_rows(self._table.name, wanted, np.bincount(found, minlength=len(wanted)), carried[0])
        numbers, tables = zip(*in_table, carried, strict=True)
        latest = latest_values(stacked(tables), np.concatenate(numbers), len(wanted))
        whole = stacked([latest.take(asked.indices), *draw.tables])
        return pa.table({name: whole[name].fill_null("").combine_chunks() for name in whole.column_names})


def _one_column_per_name(struct: pa.StructArray) -> pa.Table:
    """Flatten a struct of text fields, merging those whose names differ only in case or outer spaces."""
    columns: dict[str, tuple[str, pa.Array]] = {}
    for written, text in zip(struct.type.names, struct.flatten(), strict=True):
        name, earlier = columns.get(key := written.strip().lower(), (written.strip(), None))
        columns[key] = name, text if earlier is None else pc.coalesce(text, earlier)
    return pa.table(dict(columns.values()))
