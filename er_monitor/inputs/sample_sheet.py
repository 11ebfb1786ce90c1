"""The reader of labelled sheets from `er-monitor sample`, which are used as gold."""

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import InputError, quoted
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.value_parsing import booleans
from er_monitor.notices import NoticeCode


def unescaped(ids: pa.StringArray) -> pa.StringArray:
    """Drop the leading apostrophe that keeps a spreadsheet from reading an id as a formula or a number."""
    return pc.replace_substring_regex(ids, "^'", "")


def confirmed_rows(name: str, sheet: pa.Table, reading: ReadContext) -> pa.Table:
    """Return the `record` and `entity` of the rows marked yes. Draws that share a record are one entity.

    Raises:
        InputError: If a row is marked neither yes nor no.
    """
    marks = sheet["same"].combine_chunks()
    same, unknown = booleans(pc.utf8_rtrim(marks, "?"))
    if (unclear := unknown | (same < 0)).any():
        row = int(unclear.argmax())
        raise InputError(
            f"{name}: `same` must be yes or no for {quoted(sheet['record'][row])}, not {quoted(marks[row])}"
        )
    if guesses := pc.sum(pc.ends_with(marks, "?")).as_py():
        reading.notices.add(
            NoticeCode.UNCHECKED_LABELS,
            f"{name}: {guesses:,} rows still end in a question mark. They are the pipeline's own guesses, "
            "and will flatter it until someone has checked them",
        )
    return merge_entities_sharing_records(sheet.filter(same == 1))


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
