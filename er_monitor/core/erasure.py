"""Take ids out of a checkpoint.

An erased record that gold or an AUC window refers to keeps its row under a name that stands for nobody,
so every figure is that of a plain delete.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.checkpoint import Checkpoint
from er_monitor.core.compiled.state import LIVE
from er_monitor.core.detector.rules import HUB_NAMED
from er_monitor.core.monitor import Monitor
from er_monitor.errors import quoted
from er_monitor.json_form import Json
from er_monitor.model import LABEL_PREFIX

# Ids are trimmed and labels start with at most two spaces, so no event can give a name like this.
NOBODY = "   erased "


def heirs_of(monitor: Monitor, ids: Iterable[str]) -> dict[str, str]:
    """For each id, the smallest id in its cluster that is not one of them, or "". Ask before they are deleted."""
    graph, heirs = monitor.graph, dict.fromkeys(ids, "")
    numbers = graph.ids.find(pa.array(list(heirs), pa.string()))
    known = {name: number for name, number in zip(heirs, numbers.tolist(), strict=True) if 0 <= number < graph.rows}
    records, erased = graph.state.records[: graph.rows], list(known.values())
    staying = (records["status"] == LIVE) & np.isin(records["cluster"], records["cluster"][erased])
    staying[erased] = False
    mates = pa.table({"cluster": records["cluster"][staying], "id": graph.ids.names().take(np.flatnonzero(staying))})
    first = {row["cluster"]: row["id_min"] for row in mates.group_by("cluster").aggregate([("id", "min")]).to_pylist()}
    return heirs | {name: first.get(graph.cluster_of(number), "") for name, number in known.items()}


def erase(checkpoint: Checkpoint, heirs: Mapping[str, str]) -> Checkpoint:
    """The checkpoint with no trace of these ids, which must not be live. Alerts that named one name its heir.

    A cluster label or a gold entity that is spelled like one of them loses its name too.
    """
    facts, tables = dict(checkpoint.facts), dict(checkpoint.tables)
    tables["records"], renamed = _renamed(
        tables["records"], "id", [each for name in heirs for each in _spellings(name)]
    )
    tables["records"] = _without_values(tables["records"], [renamed[name] for name in heirs if name in renamed])
    if "gold_entities" in tables:
        tables["gold_entities"], _ = _renamed(tables["gold_entities"], "name", list(heirs))
    hubs = {HUB_NAMED.format(quoted(name)) for name in heirs}
    alerts = [_naming_others(alert, heirs, hubs) for alert in tables["alerts"].to_pylist()]
    tables["alerts"] = pa.Table.from_pylist(alerts)
    facts["findings"] = [each for each in facts["findings"] if heirs.keys().isdisjoint(each["records"])]
    facts["cases"] = [
        case | {"anchor": renamed.get(case["anchor"], case["anchor"]), "reasons": _unnamed(case["reasons"], hubs)}
        for case in facts["cases"]
    ]
    return Checkpoint(facts, tables)


def _spellings(name: str) -> tuple[str, ...]:
    """An id, and the labels that are made of it: plainly, for a record left alone, and as Splink adds its source."""
    return name, LABEL_PREFIX + name, f"{LABEL_PREFIX} {name}", LABEL_PREFIX + name.replace(":", "-__-", 1)


def _renamed(table: pa.Table, column: str, erased: list[str]) -> tuple[pa.Table, dict[str, str]]:
    """The table with these names replaced by unused ones, and what became of each."""
    names = table[column].combine_chunks()
    hit, taken = pc.is_in(names, pa.array(erased, names.type)), names.filter(pc.starts_with(names, NOBODY))
    last = max((int(name.removeprefix(NOBODY)) for name in taken.to_pylist()), default=0)
    renamed = {name: f"{NOBODY}{number}" for number, name in enumerate(names.filter(hit).to_pylist(), last + 1)}
    names = pc.replace_with_mask(names, hit, pa.array(list(renamed.values()), names.type))
    return table.set_column(table.column_names.index(column), column, names), renamed


def _without_values(records: pa.Table, names: list[str]) -> pa.Table:
    hit = pc.is_in(records["id"], pa.array(names, records["id"].type))
    for column in {"values", "table_values"}.intersection(records.column_names):
        records = records.set_column(records.column_names.index(column), column, pc.if_else(hit, None, records[column]))
    return records


def _naming_others(alert: Json, heirs: Mapping[str, str], hubs: set[str]) -> Json:
    record, member = (heirs.get(alert[key], alert[key]) for key in ("record", "member"))
    return alert | {"record": record or member, "member": member or record, "reasons": _unnamed(alert["reasons"], hubs)}


def _unnamed(reasons: list[str], hubs: set[str]) -> list[str]:
    """The reasons, with no name for a hub that is erased."""
    parts = (reason.rpartition(" is linked to ") for reason in reasons)
    return [f"{'an erased hub' if hub in hubs else hub}{verb}{rest}" for hub, verb, rest in parts]
