"""The one way to the fields of records, for audits, live monitors and reviews alike."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.causes.lookup import Find
from er_monitor.core.view import View
from er_monitor.errors import UsageError, quoted
from er_monitor.inputs.records.carried_fields import GONE, RECORD, CarriedFields, stacked
from er_monitor.inputs.records.cells import as_text
from er_monitor.inputs.records.digests import key_of
from er_monitor.inputs.records.gathering import Draw, laid_over
from er_monitor.inputs.records.limited import Limited
from er_monitor.inputs.records.record_table import Piece, RecordTable
from er_monitor.inputs.records.rule_history import RuleHistory
from er_monitor.model import DELETE, Array, Batch, Entry, Events, Values
from er_monitor.notices import Notices
from er_monitor.options import Options, Settings

IDS_CHECKED = 10_000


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
        self._notices, self._state = notices, state
        self._table = None if options.records is None else RecordTable(options, notices)
        self._carried, self._carrying, self._rules = CarriedFields(), False, RuleHistory()
        self._limited = Limited(settings, key_of(state if settings.limits else None, writes))
        self._names = {name.lower(): name for name in (self._table.field_names if self._table else ())}
        self._fits_no_id = False

    # On the way to the monitor

    def table_values(self) -> Iterator[Values]:
        """What the table tells the declared limits, for the monitor to apply. With no limit it is not read."""
        for piece in self._table.pieces(0) if self._table and (self._limited.fields or self._limited.sources) else ():
            self._learn(piece)
            yield from self._limited.of_table(piece)

    def table_stamp(self) -> str | None:
        """Stays the same for as long as `table_values` would. None where that cannot be told."""
        stamp = self._table.stamp() if self._table else ""
        described = repr((stamp, self._limited.fields, self._limited.sources)).encode()
        return None if stamp is None else hashlib.sha256(described).hexdigest()

    def take(self, entry: Entry, position: int) -> Entry:
        """Keep a batch's fields and rules, and give it back with digests in place of the fields.

        Pass every entry, stored ones too, with the monitor's `position` just before the entry is applied.
        """
        if isinstance(entry, Values):
            self.meet(self._limited.newly_met(entry.digests))
        elif isinstance(entry, Batch):
            if entry.events.rule is not None:
                self._rules.add(position + 1, entry.events.rule)
            if entry.fields is not None or self._carrying:
                entry = replace(entry, events=self._carry(entry.events, entry.fields), fields=None)
            self.meet(self._limited.newly_met(entry.events.left_values, entry.events.right_values))
        return entry

    def _carry(self, events: Events, given: pa.Table | None) -> Events:
        rows = deletes = np.flatnonzero(events.kind == DELETE)
        changes = pa.table({RECORD: events.left.take(deletes), GONE: np.ones(len(deletes), bool)})
        if given is not None and len(given := given.filter(pc.less(given["row"], len(events)))):
            fields, records = self._as_fields(given["fields"].combine_chunks()), given["record"].combine_chunks()
            if fields.num_columns:
                events = self._limited.in_events(events, given["row"].to_numpy(), records, fields)
                fields = fields.append_column(RECORD, records).append_column(GONE, [np.zeros(len(given), bool)])
                changes, rows = stacked([fields, changes]), np.append(given["row"].to_numpy(), deletes)
                self._carrying = True
        if len(rows):
            self._carried.add(changes.take(np.argsort(rows, kind="stable")) if len(deletes) else changes)
        return events

    def _name(self, name: str) -> str:
        """Names that differ only in case are one field, spelled as it first was."""
        return self._names.setdefault(name.strip().lower(), name.strip())

    def _learn(self, piece: Piece) -> list[str]:
        return list(map(self._name, piece.columns))

    def _as_fields(self, struct: pa.StructArray) -> pa.Table:
        columns: dict[str, pa.Array] = {}
        for written, column in zip(struct.type.names, struct.flatten(), strict=True):
            name, text = self._name(written), as_text(written, column)
            columns[name] = pc.coalesce(text, columns[name]) if name in columns else text
        return pa.table(columns)

    # Doubts

    @property
    def met(self) -> list[str]:
        """The limited fields of which a value has been seen."""
        return [name for name in self._limited.fields if name not in self._limited.unmet]

    def meet(self, names: Sequence[str]) -> None:
        """Take it that these fields have had values, as those that a checkpoint holds have."""
        if self._limited.unmet.intersection(names):
            self._limited.unmet = self._limited.unmet.difference(names)
            if self._notices.count("limit_unchecked"):
                self._notices.withdraw("limit_unchecked")
                self.check_limits()

    def check_limits(self, finished: bool = False) -> None:
        """Say which limits nothing has put to the test. Once a log is `finished`, an unknown field is an error."""
        for doubt in self._limited.doubts(list(self._names), unknown_is_error=finished and not self._state):
            self._notices.add("limit_unchecked", doubt)
        if self._fits_no_id:
            self._notices.add("limit_unchecked", "--one-per-entity: the table of records has none of the log's records")

    def check_ids(self, view: View, lock: AbstractContextManager[object] | None = None) -> None:
        """Give a notice if limits rest on a table that lacks the log's records. It is read with the `lock` let go."""
        if not (self._table and self._limited.fields):
            return
        with lock or nullcontext():
            seen = view.live_records()
            ids = view.names(seen[:: 1 + len(seen) // IDS_CHECKED])
        fields = self.fields_of(ids)
        fits_no_id = len(ids) > 0 and not any(pc.any(pc.not_equal(column, "")).as_py() for column in fields.columns)
        if fits_no_id != self._fits_no_id:
            self._fits_no_id = fits_no_id
            self._notices.withdraw("limit_unchecked")
            self.check_limits()

    def _mind(self, table: str, ids: pa.Array, rows_each: Array, carried: Array) -> None:
        """`rows_each` counts the table's rows for each id, and `carried` has the numbers of those in events."""
        missing = rows_each == 0
        missing[carried] = False
        if 2 * missing.sum() <= len(ids):
            self._notices.withdraw("records_unmatched")
        elif not self._notices.count("records_unmatched"):
            self._notices.add(
                "records_unmatched",
                f"{table} has no row for {missing.sum():,} of the {len(ids):,} records that were looked up, such as "
                f"{quoted(ids[int(missing.argmax())])}, so their fields count for nothing. Check that its ids and "
                "sources are those of the log; --record-columns record=NAME,source=NAME names their columns",
            )
        if (rows_each > 1).any() and not self._notices.count("records_repeated"):
            self._notices.add(
                "records_repeated",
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
        """The rule of the decision at each position, or ""."""
        return self._rules.at(positions)

    def scan(self, find: Find) -> Iterator[tuple[Array, pa.Table]]:
        """The wanted records a piece at a time: their numbers and their fields. A later value stands, unless null."""
        yield from self._scan_table(find, Draw(0))
        yield self._scan_carried(find)

    def _scan_table(self, find: Find, others: Draw) -> Iterator[tuple[Array, pa.Table]]:
        for piece in self._table.pieces() if self._table else ():
            numbers, names = piece.numbers(find), self._learn(piece)
            others.add(piece.fields(others.choose(np.flatnonzero(numbers < 0))).rename_columns(names))
            yield numbers[numbers >= 0], piece.fields(np.flatnonzero(numbers >= 0)).rename_columns(names)

    def _scan_carried(self, find: Find) -> tuple[Array, pa.Table]:
        ids, fields = self._carried.latest()
        rows = np.flatnonzero((numbers := find(ids)) >= 0)
        return numbers[rows], fields.take(rows)

    def fields_of(self, ids: Sequence[str] | pa.Array, others: int = 0) -> pa.Table:
        """A text column for each field, with "" where there is no value.

        It has a row for each id, in order, and then at most `others` rows of other records, drawn at random.
        """
        if not self.has_fields:
            return pa.table({})
        asked = (ids if isinstance(ids, pa.Array) else pa.array(ids, pa.string())).cast(pa.string()).dictionary_encode()
        wanted, draw = asked.dictionary, Draw(others)

        def find(some: pa.StringArray) -> Array:
            return pc.index_in(some, wanted).fill_null(-1).to_numpy()

        in_table, carried = list(self._scan_table(find, draw)), self._scan_carried(find)
        if self._table:
            found = np.concatenate([np.zeros(0, int), *(numbers for numbers, _ in in_table)])
            self._mind(self._table.name, wanted, np.bincount(found, minlength=len(wanted)), carried[0])
        whole = stacked([laid_over([*in_table, carried], len(wanted)).take(asked.indices), *draw.tables])
        return pa.table({name: whole[name].fill_null("").combine_chunks() for name in whole.column_names})
