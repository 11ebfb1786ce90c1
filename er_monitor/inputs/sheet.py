"""Read back the sheet that `er-monitor sample` writes."""

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import InputError, quoted
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.values import booleans
from er_monitor.model import NO_MATCH_GIVEN


def unescaped(ids: pa.StringArray) -> pa.StringArray:
    """Drop the apostrophe that kept a spreadsheet from reading an id as a formula or a number."""
    return pc.replace_substring_regex(ids, "^'", "")


def confirmed_rows(name: str, sheet: pa.Table, reading: Reading) -> pa.Table:
    """The `record` and `entity` of the rows marked as the same. Draws that share a record are one entity."""
    from networkx.utils import UnionFind

    marks = sheet["same"].combine_chunks()
    same, unknown = booleans(pc.utf8_rtrim(marks, "?"))
    if (unclear := unknown | (same == NO_MATCH_GIVEN)).any():
        row = int(unclear.argmax())
        raise InputError(
            f"{name}: `same` must be yes or no for {quoted(sheet['record'][row])}, not {quoted(marks[row])}"
        )
    if guesses := pc.sum(pc.ends_with(marks, "?")).as_py():
        reading.notices.add(
            "unchecked_labels",
            f"{name}: {guesses:,} rows still end in a question mark. They are the pipeline's own guesses, "
            "and will flatter it until someone has checked them",
        )
    kept = sheet.filter(same == 1)
    records, draws = kept["record"].to_pylist(), kept["entity"].to_pylist()
    entities, first_draw = UnionFind(), dict[str, str]()
    for record, draw in zip(records, draws, strict=True):
        entities.union(first_draw.setdefault(record, draw), draw)
    names = {draw: min(group) for group in entities.to_sets() for draw in group}
    return pa.table({"record": kept["record"], "entity": pa.array([names[draw] for draw in draws], pa.string())})
