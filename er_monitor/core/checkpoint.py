"""A monitor at one position, in a logical form from which another can be built.

Tables. A record is named by its row in `records`, which keeps the order in which ids first appeared.

| Table | A row is |
|---|---|
| `records` | An id that is seen, or that something else here refers to; with its digests, if limits are declared |
| `pairs` | The standing verdict on a pair, or a record's tie to its cluster label |
| `gold`, `gold_entities`, `gold_pairs` | The gold in force, if any |
| `scores`, `recent_scores` | The AUC's tally of one distinct score; a judged decision in the rolling window |
| `segments` | A judged decision that the stability measures keep |
| `alerts` | An alert, open or lately resolved |

The rest is small, and is JSON. Clusters, evidence and norms are left out, as they follow from the pairs.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields

import numpy as np
import pyarrow as pa

from er_monitor.core.auc import Curves, JudgedScores, Tally
from er_monitor.core.detector.alerts import Alert
from er_monitor.core.detector.cases import Case
from er_monitor.core.graph_tables import GraphCopy, load_graph
from er_monitor.core.judge import PairJudge, pair_ends, pair_keys
from er_monitor.core.monitor import Counts, Monitor
from er_monitor.core.segments import JUDGED_ROW, Kept, Segments
from er_monitor.errors import InputError
from er_monitor.json_form import Json
from er_monitor.model import Array, Finding, Findings, Gold, PairGold
from er_monitor.options import Settings

VERSION = 1

Tables = dict[str, pa.Table]


@dataclass(frozen=True)
class Checkpoint:
    """All that a monitor's results depend on. It shares nothing with the monitor that can change."""

    facts: Json
    tables: Tables

    @property
    def position(self) -> int:
        """How many valid events it stands for."""
        return int(self.facts["position"])

    @property
    def settings(self) -> Settings:
        """Those of the monitor that it was taken from."""
        return Settings(**self.facts["settings"])


def save(monitor: Monitor) -> Checkpoint:
    """A checkpoint of the monitor as it stands."""
    return freeze(monitor)()


def freeze(monitor: Monitor) -> Callable[[], Checkpoint]:
    """Copy what can change, and return a function that makes the checkpoint while the monitor goes on."""
    graph, gold, curves = GraphCopy(monitor.graph), monitor.gold, monitor.judged.curves()
    ids, gold_records = monitor.graph.ids, monitor.graph.gold_records
    ends = monitor.judge.listed if isinstance(monitor.judge, PairJudge) else np.zeros((2, 0), np.int32)
    kept = monitor.segments.kept() if monitor.segments else []
    alerts, cases = monitor.ledger.in_order(), monitor.black_holes.remembered()
    facts = {
        "version": VERSION,
        "position": monitor.position,
        "settings": {each.name: _plain(getattr(monitor.settings, each.name)) for each in fields(Settings)},
        "counts": asdict(monitor.counts),
        "judged": curves.judged,
        "drift": monitor.drift.to_json(),
        "findings": [{name: _plain(value) for name, value in vars(each).items()} for each in monitor.findings.all],
        "exhaustive": isinstance(gold, PairGold) and gold.exhaustive,
        "segments": [{"name": each.name, "rows": len(each.rows), "total": each.total} for each in kept],
        "left_out_of_segments": monitor.segments.left_out if monitor.segments else 0,
    }

    def finish() -> Checkpoint:
        judged = np.concatenate([np.zeros(0, JUDGED_ROW), *(each.rows for each in kept)])
        anchors = np.array([case.anchor for _, case in cases], np.int32)
        tables, row_of = graph.tables([gold_records, *ends, *pair_ends(judged["pair"]), anchors])
        left, right = (row_of[end] for end in pair_ends(judged["pair"]))
        scores, verdicts = (np.ascontiguousarray(judged[column]) for column in ("score", "verdict"))
        tables["segments"] = pa.table({"left": left, "right": right, "score": scores, "verdict": verdicts})
        tables["alerts"] = pa.Table.from_pylist([vars(alert) for alert in alerts])
        tables |= _gold_tables(gold, row_of[gold_records], row_of[ends]) | _score_tables(curves)
        remembered = [
            case.to_json() | {"anchor": ids.name(case.anchor), "hub": None if hub is None else ids.name(hub)}
            for hub, case in cases
        ]
        return Checkpoint(facts | {"cases": remembered}, tables)

    return finish


def restore(checkpoint: Checkpoint, settings: Settings, segments: Segments | None = None) -> Monitor:
    """The monitor that a checkpoint stands for. `segments`, if given, must be empty.

    Under other settings, each standing verdict and each cluster is judged again, and the next `apply` returns what
    that did to the alerts. Counts of events and the AUC stay as they were when the decisions were made.
    """
    facts, tables = checkpoint.facts, checkpoint.tables
    if facts["version"] > VERSION:
        raise InputError(
            f"the checkpoint has version {facts['version']}, and this release reads up to {VERSION}; upgrade er-monitor"
        )
    monitor = Monitor(settings, segments)
    with monitor.black_holes.suspended():
        load_graph(monitor.graph, tables, checkpoint.position)
        if gold := _gold_in(checkpoint):
            monitor.apply(gold)
        findings = (Finding(tuple(each["records"]), each["entities"], each["reason"]) for each in facts["findings"])
        monitor.apply(Findings(tuple(findings)))
    monitor.counts = Counts(**facts["counts"])
    tally, recent = Tally(*_columns(tables["scores"])), _columns(tables["recent_scores"])
    monitor.judged = JudgedScores.resumed(settings.window, tally, recent[0], recent[1], facts["judged"])
    if segments:
        segments.resume(_segments_in(checkpoint), facts["left_out_of_segments"])
    for alert in tables["alerts"].to_pylist():
        monitor.ledger.write(checkpoint.position, None, Alert(**alert), reasons=tuple(alert["reasons"]))
    monitor.drift.resume(facts["drift"])
    if "score-drift" in settings.disable_rule:
        monitor.drift.resolve(checkpoint.position)
    number, alerts = monitor.graph.ids.number, monitor.ledger.alerts
    cases = [
        (each["hub"] and number(each["hub"]), Case.from_json(each, alerts[each["alert"]], number(each["anchor"])))
        for each in facts["cases"]
    ]
    monitor.black_holes.resume(cases, same_threshold=settings.cutoff == checkpoint.settings.cutoff)
    return monitor


def _plain(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value


def _columns(table: pa.Table) -> list[Array]:
    return [column.to_numpy() for column in table.columns]


def _score_tables(curves: Curves) -> Tables:
    recent = {"score": curves.scores[-curves.window :], "verdict": curves.verdicts[-curves.window :]}
    return {"scores": pa.table(curves.overall._asdict()), "recent_scores": pa.table(recent)}


def _gold_tables(gold: Gold | PairGold | None, records: Array, ends: Array) -> Tables:
    if isinstance(gold, Gold):
        entities = {"name": gold.names} | ({} if gold.weight is None else {"weight": gold.weight})
        return {"gold": pa.table({"record": records, "entity": gold.entity}), "gold_entities": pa.table(entities)}
    return {"gold_pairs": pa.table({"left": ends[0], "right": ends[1], "match": gold.match})} if gold else {}


def _gold_in(checkpoint: Checkpoint) -> Gold | PairGold | None:
    tables = checkpoint.tables

    def named(rows: pa.ChunkedArray) -> pa.StringArray:
        return tables["records"]["id"].take(rows).cast(pa.string()).combine_chunks()

    if "gold" in tables:
        gold, entities = tables["gold"], tables["gold_entities"]
        weight = entities["weight"].to_numpy() if "weight" in entities.column_names else None
        return Gold(named(gold["record"]), gold["entity"].to_numpy(), entities["name"].combine_chunks(), weight)
    if "gold_pairs" in tables:
        left, right, match = tables["gold_pairs"].columns
        return PairGold(named(left), named(right), match.to_numpy(), checkpoint.facts["exhaustive"])
    return None


def _segments_in(checkpoint: Checkpoint) -> list[Kept]:
    left, right, scores, verdicts = _columns(checkpoint.tables["segments"])
    rows, segments = np.empty(len(left), JUDGED_ROW), checkpoint.facts["segments"]
    rows["pair"], rows["score"], rows["verdict"] = pair_keys(left, right), scores, verdicts
    parts = np.split(rows, np.cumsum([each["rows"] for each in segments], dtype=int))
    return [Kept(each["name"], part, each["total"]) for each, part in zip(segments, parts, strict=False)]
