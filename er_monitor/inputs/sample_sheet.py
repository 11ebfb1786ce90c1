"""The reader of labelled sheets from `er-monitor sample`, which are used as gold."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.questions.record_sample import CLUSTER_MATE, DRAWN, NEAR_MISS
from er_monitor.errors import InputError, quoted
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.value_parsing import UNDECIDED, booleans, mask
from er_monitor.notices import NoticeCode


def unescaped(ids: pa.StringArray) -> pa.StringArray:
    """Drop the leading apostrophe that keeps a spreadsheet from reading an id as a formula or a number."""
    return pc.replace_substring_regex(ids, "^'", "")


def confirmed_rows(name: str, sheet: pa.Table, reading: ReadContext) -> pa.Table:
    """Return the `record` and `entity` of the rows marked yes. Draws that share a record are one entity.

    A row that is marked unsure counts as the pipeline guessed it.

    Raises:
        InputError: If a row is not marked yes, no or unsure.
    """
    marks = sheet["same"].combine_chunks()
    why = pc.utf8_lower(pc.utf8_trim_whitespace(sheet["why"].combine_chunks()))
    same, unknown = booleans(pc.utf8_rtrim(marks, "?"))
    unsure = booleans(marks)[0] == UNDECIDED
    if (unclear := (unknown | (same < 0)) & ~unsure).any():
        row = int(unclear.argmax())
        raise InputError(
            f"{name}: `same` must be yes or no for {quoted(sheet['record'][row])}, not {quoted(marks[row])}"
        )
    unchecked = unsure | mask(pc.ends_with(marks, "?"))
    if unchecked.any():
        reading.notices.add(
            NoticeCode.UNCHECKED_LABELS,
            f"{name}: {unchecked.sum():,} rows still end in a question mark, or are unsure. They count as the pipeline "
            "guessed them, and will flatter it until someone has checked them",
        )
    together = mask(pc.is_in(why, pa.array([DRAWN, CLUSTER_MATE])))
    searched = ~together & mask(pc.not_equal(why, NEAR_MISS)) & ~unchecked
    if not searched.any() or not together.any():  # with no `why` at all, nothing shows a search
        reading.notices.add(
            NoticeCode.RECALL_UPPER_BOUND,
            f"{name}: recall and F1 are only upper bounds, as no checked row comes from a search for matches that "
            "the matcher never compared. `sample --records TABLE` lists such look-alikes",
        )
    return merge_entities_sharing_records(sheet.filter(np.where(unsure, together, same == 1)))


def merge_entities_sharing_records(table: pa.Table) -> pa.Table:
    """Return the `record` and `entity` columns of a table, with entities that share a record merged."""
    from networkx.utils import UnionFind

    records, labels = table["record"].to_pylist(), table["entity"].to_pylist()
    entities = UnionFind()
    first_label: dict[str, str] = {}
    for record, label in zip(records, labels, strict=True):
        entities.union(first_label.setdefault(record, label), label)
    names = {label: min(group) for group in entities.to_sets() for label in group}
    return pa.table({"record": table["record"], "entity": pa.array([names[label] for label in labels], pa.string())})
