"""The assignment of records to groups by the value of one field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.causes.field_lookup import FieldLookup, normalise_values
from er_monitor.analysis.measures.decision_accuracy import is_counted
from er_monitor.core.gold_judge import PairJudge, last_of_each
from er_monitor.core.view import View
from er_monitor.errors import UsageError, quoted
from er_monitor.model import Array
from er_monitor.notices import NoticeCode, Notices

MOST_VALUES = 50
NO_VALUE = ""
POOLED = "(other values)"


@dataclass(frozen=True)
class Grouping:
    """The group of each record.

    `names` lists the commonest values, in that order, then `POOLED` for the rest, then `NO_VALUE`. No group is empty.
    """

    field: str
    names: list[str]
    group: Array  # int8, for each record number an index into `names`; -1 where the record does not count
    lookup: FieldLookup

    @classmethod
    def of(cls, view: View, lookup: FieldLookup, field: str, notices: Notices) -> Self:
        """Group the live records, and the gold records that count although the log never mentions them.

        Raises:
            UsageError: If the records have no such field.
        """
        if not lookup.has_fields:
            raise UsageError(f"--by {quoted(field)} needs the records' fields: add --records TABLE")
        live = view.live_records()
        unseen = _unseen_gold(view)
        records, values, listed = _field_values(view, lookup, field, unseen)
        if 2 * listed[live].sum() < len(live):
            notices.add(
                NoticeCode.GROUPS_UNMATCHED,
                f"--by: the table of records has no row for {(~listed[live]).sum():,} of the log's {len(live):,} "
                "records, so they count as having no value. Check that its ids and sources are those of the log",
            )

        # Until the values are ranked, each record has its code in the dictionary, or the code after it for no value.
        encoded = _commonest_spellings(values).dictionary_encode()
        distinct = pa.concat_arrays([encoded.dictionary, pa.array([NO_VALUE])])
        counted = np.append(live, unseen)
        code = np.full(len(listed), len(distinct) - 1)
        code[records] = encoded.indices.to_numpy()
        table = pa.table({"value": distinct, "records": np.bincount(code[counted], minlength=len(distinct))})
        empty = np.asarray(pc.equal(distinct, NO_VALUE))
        ranked = pc.sort_indices(table, [("records", "descending"), ("value", "ascending")]).to_numpy()
        ranked = ranked[(table["records"].to_numpy() > 0)[ranked] & ~empty[ranked]]
        commonest = ranked[np.asarray(pc.not_equal(distinct, POOLED))[ranked]][:MOST_VALUES]
        if len(ranked) > MOST_VALUES:
            notices.add(
                NoticeCode.GROUPS_POOLED,
                f"--by: {quoted(field)} has {len(ranked):,} values. The {MOST_VALUES} commonest have a group each, "
                f"and the rest are pooled as {POOLED}",
            )
        rank = np.where(empty, len(commonest) + 1, len(commonest))
        rank[commonest] = np.arange(len(commonest))
        used, index = np.unique(rank[code[counted]], return_inverse=True)
        group = np.full(len(listed), -1, np.int8)
        group[counted] = index
        names = [*distinct.take(commonest).to_pylist(), POOLED, NO_VALUE]
        return cls(field, [names[each] for each in used], group, lookup)

    def group_of(self, view: View, ids: Sequence[str]) -> list[int]:
        """Return the group of each id, also of one that only `--records` names. -1 if its value has no group."""
        numbers = view.find(pa.array(ids, pa.string()))
        groups = self.group[numbers]
        if len(unknown := np.flatnonzero(numbers < 0)):
            fields = self.lookup.fields_of([ids[at] for at in unknown.tolist()])
            column = next(name for name in fields.column_names if name.lower() == self.field.strip().lower())
            found = pc.index_in(
                normalise_values(fields[column].combine_chunks()), normalise_values(pa.array(self.names))
            )
            groups[unknown] = found.fill_null(self.names.index(POOLED) if POOLED in self.names else -1).to_numpy()
        return groups.tolist()

    def totals(self, records: Array, amounts: Array | None = None) -> Array:
        """Count these records in each group, or sum their `amounts`. The result has shape (groups,)."""
        return np.bincount(self.group[records], amounts, len(self.names))


def _commonest_spellings(values: pa.StringArray) -> pa.StringArray:
    """Replace each value by the commonest of those that differ from it only in letter case or Unicode form."""
    encoded = values.dictionary_encode()
    codes = encoded.indices.to_numpy()
    ranked = encoded.dictionary.take(np.argsort(-np.bincount(codes), kind="stable"))
    return ranked.take(pc.index_in(normalise_values(encoded.dictionary), normalise_values(ranked))).take(codes)


def _unseen_gold(view: View) -> Array:
    if view.gold_is_answers:
        return np.zeros(0, np.int64)
    judge = view.judge
    records = np.union1d(judge.left, judge.right) if isinstance(judge, PairJudge) else view.gold_records
    return records[view.is_unseen(records) & is_counted(view, records)]


def _field_values(view: View, lookup: FieldLookup, field: str, unseen: Array) -> tuple[Array, pa.StringArray, Array]:
    """Return the records that have the field, their latest values, and whether each record number has a row."""
    unseen_ids = view.names(unseen).cast(pa.string())
    unseen = np.append(unseen, -1)  # an id that is not among them gets the index -1, and so the number -1

    def find(ids: pa.StringArray) -> Array:
        return np.maximum(view.find(ids), unseen[pc.index_in(ids, unseen_ids).fill_null(-1).to_numpy()])

    listed = np.zeros(len(view.clusters().size), bool)
    fields: dict[str, str] = {}
    records, values = [], []
    for numbers, table in lookup.scan(find):
        listed[numbers] = True
        for name in table.column_names:
            fields[name.lower()] = name
            if name.lower() == field.strip().lower():
                records.append(numbers[np.asarray(table[name].is_valid(), bool)])
                values.append(table[name].drop_null().combine_chunks())
    if not records:
        known = ", ".join(map(quoted, list(fields.values())[:30]))
        raise UsageError(f"--by: the records have no field {quoted(field)}; they have {known}")
    numbers = np.concatenate(records)
    last = last_of_each(numbers)
    return numbers[last], pa.concat_arrays(values).take(last), listed
