"""Save an engine as a checkpoint, and restore it. The format is logical: it holds none of the engine's arrays.

These are the tables. They refer to a record by its row in `records`, which keeps the order in which ids first appeared.

| Table | A row is |
|---|---|
| `records` | An id that is seen, or that something else here refers to; with its digests, if limits are declared |
| `pairs` | The latest decision on a pair, or a record's assignment to a cluster label |
| `gold`, `gold_entities`, `gold_pairs` | The gold in force, if any |
| `scores`, `recent_scores` | The true and false weight at one distinct score; a judged decision in the rolling window |
| `segments` | A judged decision that the stability measures keep |
| `alerts` | An alert, open or lately resolved |

The rest is JSON, in `facts`. Clusters, evidence and norms are left out, as they follow from the pairs.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, fields

import numpy as np
import pyarrow as pa

from er_monitor.core.auc import AucSnapshot, JudgedScores, ScoreWeights
from er_monitor.core.compiled.apply_events import EventRows
from er_monitor.core.detector.alerts import Alert
from er_monitor.core.detector.loss_causes import LossCause
from er_monitor.core.detector.match_rate import history_of
from er_monitor.core.detector.suspect_answers import entry_from_json
from er_monitor.core.detector.tracked_alert import TrackedAlert
from er_monitor.core.engine import Engine, EventCounts
from er_monitor.core.gold_judge import PairJudge, pair_ends, pair_keys
from er_monitor.core.graph_checkpoint import GraphCopy, load_graph
from er_monitor.core.segment_scores import JUDGED_ROW, SegmentRows, SegmentScores
from er_monitor.errors import InputError
from er_monitor.json_conversion import Json
from er_monitor.model import Array, EntityBound, EntityBounds, Gold, KeptApart, PairGold
from er_monitor.options import Settings

VERSION = 1

Tables = dict[str, pa.Table]


@dataclass(frozen=True)
class Checkpoint:
    """Everything that an engine's later results depend on. It does not change when the engine does."""

    facts: Json
    tables: Tables

    @property
    def position(self) -> int:
        """How many valid events it covers."""
        return int(self.facts["position"])

    @property
    def settings(self) -> Settings:
        """The settings of the engine that it was taken from."""
        return Settings(**self.facts["settings"])


def save(engine: Engine) -> Checkpoint:
    """Take a checkpoint of an engine."""
    return freeze(engine)()


def freeze(engine: Engine) -> Callable[[], Checkpoint]:
    """Quickly copy an engine's state, and return a function that builds the checkpoint from the copy.

    That function may run in another thread while the engine applies more entries.
    """
    graph = GraphCopy(engine.graph)
    gold = engine.gold
    curves = engine.judged.curves()
    ids, gold_records = engine.graph.ids, engine.graph.gold_records
    ends = engine.judge.listed if isinstance(engine.judge, PairJudge) else np.zeros((2, 0), np.int32)
    kept = engine.segments.kept() if engine.segments else []
    alerts, cases = engine.ledger.in_order(), engine.black_holes.export_alerts()
    lost = engine.lost_matches.to_json()
    facts = {
        "version": VERSION,
        "position": engine.position,
        "settings": {each.name: _plain(getattr(engine.settings, each.name)) for each in fields(Settings)},
        "counts": asdict(engine.counts),
        "judged": curves.judged,
        "drift": engine.drift.to_json(),
        "findings": [{name: _plain(value) for name, value in vars(each).items()} for each in engine.findings.all],
        "suspect_answers": engine.checks.to_json(),
        "kept_apart": [list(engine.kept_apart.left), list(engine.kept_apart.right)],
        "exhaustive": isinstance(gold, PairGold) and gold.exhaustive,
        "from_answers": isinstance(gold, PairGold) and gold.from_answers,
        "segments": [{"name": each.name, "rows": len(each.rows), "total": each.total} for each in kept],
        "left_out_of_segments": engine.segments.left_out if engine.segments else 0,
    }

    def finish() -> Checkpoint:
        judged = np.concatenate([np.zeros(0, JUDGED_ROW), *(each.rows for each in kept)])
        anchors = np.array([case.anchor for _, case in cases], np.int32)
        tables, row_of = graph.tables([gold_records, *ends, *pair_ends(judged["pair"]), anchors])
        left, right = (row_of[end] for end in pair_ends(judged["pair"]))
        scores, signed_weights = (np.ascontiguousarray(judged[column]) for column in ("score", "verdict"))
        tables["segments"] = pa.table({"left": left, "right": right, "score": scores, "verdict": signed_weights})
        tables["alerts"] = pa.Table.from_pylist([asdict(alert) for alert in alerts])
        tables |= _gold_tables(gold, row_of[gold_records], row_of[ends]) | _score_tables(curves)
        remembered = [
            case.to_json() | {"anchor": ids.name(case.anchor), "hub": None if hub is None else ids.name(hub)}
            for hub, case in cases
        ]
        latest = [int(row_of[record]) if record >= 0 else record for record in lost["latest"]]
        return Checkpoint(facts | {"cases": remembered, "lost_matches": lost | {"latest": latest}}, tables)

    return finish


def restore(checkpoint: Checkpoint, settings: Settings, segments: SegmentScores | None = None) -> Engine:
    """Build an engine from a checkpoint.

    Args:
        checkpoint: What `save` returned, in this release or an earlier one.
        settings: The new engine's settings. If they differ from the checkpoint's, every pair and cluster is evaluated
            again, and the next `apply` returns the alert changes. Event counts and the AUC are not recomputed.
        segments: An empty store to fill with the saved judged decisions, if they are wanted.

    Raises:
        InputError: The checkpoint is from a later release.
    """
    facts, tables = checkpoint.facts, checkpoint.tables
    if facts["version"] > VERSION:
        raise InputError(
            f"the checkpoint has version {facts['version']}, and this release reads up to {VERSION}; upgrade er-monitor"
        )
    engine = Engine(settings, segments)
    with engine.black_holes.suspended():
        history = load_graph(engine.graph, tables, checkpoint.position, keep="lost_matches" not in facts)
        if gold := _gold_in(checkpoint):
            engine.apply(gold)
        findings = (EntityBound(tuple(each["records"]), each["entities"], each["reason"]) for each in facts["findings"])
        engine.apply(EntityBounds(tuple(findings)))
        for saved in facts.get("suspect_answers", ()):
            engine.apply(entry_from_json(saved))
        engine.apply(KeptApart(*map(tuple, facts.get("kept_apart", ()))))
    engine.counts = EventCounts(**facts["counts"])
    tally, recent = ScoreWeights(*_columns(tables["scores"])), _columns(tables["recent_scores"])
    engine.judged = JudgedScores.resumed(settings.window, tally, recent[0], recent[1], facts["judged"])
    if segments:
        segments.resume(_segments_in(checkpoint), facts["left_out_of_segments"])
    for alert in tables["alerts"].to_pylist():
        causes = tuple(LossCause(**cause) for cause in alert.get("causes", ()))
        engine.ledger.write(checkpoint.position, None, Alert(**alert), reasons=tuple(alert["reasons"]), causes=causes)
    engine.drift.resume(facts["drift"])
    if not engine.seeks("score-drift"):
        engine.drift.resolve(checkpoint.position)
    _resume_lost_matches(engine, checkpoint, history)
    number, alerts = engine.graph.ids.number, engine.ledger.alerts
    cases = [
        (
            each["hub"] and number(each["hub"]),
            TrackedAlert.from_json(each, alerts[each["alert"]], number(each["anchor"])),
        )
        for each in facts["cases"]
    ]
    engine.black_holes.restore_alerts(cases, same_threshold=settings.cutoff == checkpoint.settings.cutoff)
    return engine


def _resume_lost_matches(engine: Engine, checkpoint: Checkpoint, history: list[EventRows]) -> None:
    """Restore the match rate. A checkpoint of version 0.2.0 holds none, so it is learnt from the `history` of pairs."""
    detector, tracker = engine.lost_matches, engine.lost_matches.tracker
    if saved := checkpoint.facts.get("lost_matches"):
        detector.resume(saved)
        if engine.settings.cutoff != checkpoint.settings.cutoff:  # another threshold rightly gives another rate
            tracker.forget_norms(fallen_too=False)
    else:
        tracker.records = int(engine.graph.totals["records"])
        tracker.merges = tracker.records - int(engine.graph.totals["clusters"])
        if history and engine.seeks("lost-matches"):
            detector.learn(history_of(history), checkpoint.position)
    if not engine.seeks("lost-matches"):
        tracker.forget_norms(fallen_too=True)
        detector.resolve(checkpoint.position)


def _plain(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value


def _columns(table: pa.Table) -> list[Array]:
    return [column.to_numpy() for column in table.columns]


def _score_tables(curves: AucSnapshot) -> Tables:
    recent = {"score": curves.scores[-curves.window :], "verdict": curves.signed_weights[-curves.window :]}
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
        flags = checkpoint.facts["exhaustive"], checkpoint.facts.get("from_answers", False)
        return PairGold(named(left), named(right), match.to_numpy(), *flags)
    return None


def _segments_in(checkpoint: Checkpoint) -> list[SegmentRows]:
    left, right, scores, signed_weights = _columns(checkpoint.tables["segments"])
    segments = checkpoint.facts["segments"]
    rows = np.empty(len(left), JUDGED_ROW)
    rows["pair"], rows["score"], rows["verdict"] = pair_keys(left, right), scores, signed_weights
    parts = np.split(rows, np.cumsum([each["rows"] for each in segments], dtype=int))
    return [SegmentRows(each["name"], part, each["total"]) for each, part in zip(segments, parts, strict=False)]
