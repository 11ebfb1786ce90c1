"""Erase ids from a checkpoint, for `forget`.

An erased record that the gold or an AUC window refers to keeps its row under a placeholder name, so that every figure
is the same as after a plain delete.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.checkpoint import Checkpoint
from er_monitor.core.compiled.state import LIVE
from er_monitor.core.detector.black_hole_reasons import without_ids
from er_monitor.core.detector.suspect_answers import entry_from_json
from er_monitor.core.engine import Engine
from er_monitor.json_conversion import Json
from er_monitor.model import LABEL_PREFIX

# Ids are trimmed and labels start with at most two spaces, so no event can give a name like this.
ERASED_PREFIX = "   erased "


def replacement_ids(engine: Engine, ids: Iterable[str]) -> dict[str, str]:
    """Choose the id that alerts will name in place of each erased id. Call this before the records are deleted.

    Returns:
        For each id, the smallest id in its cluster that is not being erased, or "" if there is none.
    """
    graph, new_ids = engine.graph, dict.fromkeys(ids, "")
    numbers = graph.ids.find(pa.array(list(new_ids), pa.string()))
    known = {name: number for name, number in zip(new_ids, numbers.tolist(), strict=True) if 0 <= number < graph.rows}
    records, erased = graph.state.records[: graph.rows], list(known.values())
    staying = (records["status"] == LIVE) & np.isin(records["cluster"], records["cluster"][erased])
    staying[erased] = False
    mates = pa.table({"cluster": records["cluster"][staying], "id": graph.ids.names().take(np.flatnonzero(staying))})
    first = {row["cluster"]: row["id_min"] for row in mates.group_by("cluster").aggregate([("id", "min")]).to_pylist()}
    return new_ids | {name: first.get(graph.cluster_of(number), "") for name, number in known.items()}


def erase(checkpoint: Checkpoint, new_ids: Mapping[str, str]) -> Checkpoint:
    """Return the checkpoint without the ids that are keys of `new_ids`. Their records must be deleted already.

    Alerts that named one now name its replacement. A cluster label or gold entity spelled like one is renamed too.
    """
    facts, tables = dict(checkpoint.facts), dict(checkpoint.tables)
    records, renamed = _renamed(tables["records"], "id", [each for name in new_ids for each in _id_and_labels(name)])
    tables["records"] = _without_values(records, [renamed[name] for name in new_ids if name in renamed])
    if "gold_entities" in tables:
        tables["gold_entities"], _ = _renamed(tables["gold_entities"], "name", list(new_ids))
    alerts = [_erase_from_alert(alert, new_ids) for alert in tables["alerts"].to_pylist()]
    tables["alerts"] = pa.Table.from_pylist(alerts)
    facts["findings"] = [each for each in facts["findings"] if new_ids.keys().isdisjoint(each["records"])]
    answers = facts.get("suspect_answers", ())
    facts["suspect_answers"] = [asdict(entry_from_json(each, new_ids.keys())) for each in answers]
    apart = (pair for pair in zip(*facts.get("kept_apart", ()), strict=True) if new_ids.keys().isdisjoint(pair))
    facts["kept_apart"] = list(map(list, zip(*apart, strict=True)))
    cases = (case | {"reasons": without_ids(case["reasons"], new_ids)} for case in facts["cases"])
    facts["cases"] = [case | {"anchor": renamed.get(case["anchor"], case["anchor"])} for case in cases]
    return Checkpoint(facts, tables)


def _id_and_labels(name: str) -> tuple[str, ...]:
    """Return an id and the cluster labels made from it: the plain one, a singleton's, and Splink's with a source."""
    return name, LABEL_PREFIX + name, f"{LABEL_PREFIX} {name}", LABEL_PREFIX + name.replace(":", "-__-", 1)


def _renamed(table: pa.Table, column: str, erased: list[str]) -> tuple[pa.Table, dict[str, str]]:
    """Replace these names in a column with unused placeholders. Return the table, and the mapping of names."""
    names = table[column].combine_chunks()
    hit = pc.is_in(names, pa.array(erased, names.type))
    taken = names.filter(pc.starts_with(names, ERASED_PREFIX))
    last = max((int(name.removeprefix(ERASED_PREFIX)) for name in taken.to_pylist()), default=0)
    renamed = {name: f"{ERASED_PREFIX}{number}" for number, name in enumerate(names.filter(hit).to_pylist(), last + 1)}
    names = pc.replace_with_mask(names, hit, pa.array(list(renamed.values()), names.type))
    return table.set_column(table.column_names.index(column), column, names), renamed


def _without_values(records: pa.Table, names: list[str]) -> pa.Table:
    hit = pc.is_in(records["id"], pa.array(names, records["id"].type))
    for column in {"values", "table_values"}.intersection(records.column_names):
        records = records.set_column(records.column_names.index(column), column, pc.if_else(hit, None, records[column]))
    return records


def _erase_from_alert(alert: Json, new_ids: Mapping[str, str]) -> Json:
    record, member = (new_ids.get(alert[key], alert[key]) for key in ("record", "member"))
    reasons = without_ids(alert["reasons"], new_ids)
    return alert | {"record": record or member, "member": member or record, "reasons": reasons}
