"""Engine operations for whole runs, each of which replaces the one before in an engine of its own."""

from copy import copy

import numpy as np
import pyarrow as pa

from er_monitor.core.compiled.apply_events import EventRows
from er_monitor.core.compiled.state import NONE
from er_monitor.core.detector.alerts import AlertChange
from er_monitor.core.detector.storm_limit import StormLimit
from er_monitor.core.detector.tracked_alert import TrackedAlert
from er_monitor.core.engine import Engine
from er_monitor.core.segment_scores import SegmentScores
from er_monitor.core.view import View
from er_monitor.model import RECORD, Array, Entry

# An acknowledgement passes to a cluster only if this share of it was in the cluster that the person saw.
ACKNOWLEDGED_SHARE = 2 / 3


def add_singletons(engine: Engine, ids: pa.StringArray) -> None:
    """Make each of these ids a cluster of one. They are no events, so the position and the match rate stay."""
    graph, count = engine.graph, len(ids)
    position = graph.position
    kind, others = np.full(count, RECORD, np.uint8), np.full(count, NONE, np.int32)
    rows = EventRows(kind, graph.number(ids)[0], others, np.zeros(count, bool), np.zeros(count))
    done = 0
    while done < count:
        done = graph.apply(rows, done, count)
        graph.totals["position"] = position
        engine.black_holes.handle_pause()


def start_next_run(previous: Engine, segments: SegmentScores | None) -> Engine:
    """Create the empty engine of the next run. Positions go on rising, and no alert opens before `inherit_alerts`."""
    engine = Engine(previous.settings, segments)
    engine.graph.totals["position"] = previous.position
    engine.black_holes.storm.close()
    copy_labels(previous, engine)
    return engine


def copy_labels(source: Engine, engine: Engine) -> None:
    """Give an engine the gold, the answers and the kept-apart pairs of another, unless it has them already."""
    if source.gold and source.gold is not engine.gold:
        engine.apply(source.gold)

    def rulings(of: Engine) -> tuple[Entry, ...]:
        return of.findings, of.checks.sheets, of.checks.page, of.kept_apart

    for wanted, held in zip(rulings(source), rulings(engine), strict=True):
        if wanted != held:
            engine.apply(wanted)


def _heir(members: Array, view: View, flagged: Array) -> tuple[int, int] | None:
    """Return the flagged cluster that holds the most of these records and their number, if it is much the same one.

    `members` has -1 for a record that is gone. The clusters must share half of the smaller of the two.
    """
    clusters = view.cluster_of(members[members >= 0])
    clusters, shared = np.unique(clusters[np.isin(clusters, flagged)], return_counts=True)
    same = 2 * shared >= np.minimum(len(members), view.clusters().size[clusters])
    best = np.argmax(shared * same) if same.any() else None
    return None if best is None else (int(clusters[best]), int(shared[best]))


def inherit_alerts(previous: Engine, engine: Engine) -> list[AlertChange]:
    """Move the alerts of one run to the engine from `start_next_run`, once that has read its run.

    A black-hole alert goes on, with its id and its acknowledgement, if much the same cluster is flagged again.
    Otherwise it is resolved. `previous` is not changed.

    Returns:
        The alert changes, all at the new run's last position.
    """
    old, new = View(previous), View(engine)
    position = engine.graph.totals["position"] = max(previous.position, engine.position)
    for alert in previous.ledger.in_order():
        engine.ledger.write(position, None, alert)
    records = old.live_records()
    records = records[np.isin(old.cluster_of(records), list(previous.black_holes.cases))]
    cluster_before, records = old.cluster_of(records), new.find(old.names(records))
    flagged = new.suspects()
    inherited: list[tuple[int | None, TrackedAlert]] = []
    for cluster in old.open_clusters().values():
        case = copy(previous.black_holes.cases[cluster])
        if not (heir := _heir(records[cluster_before == cluster], new, flagged)):
            engine.ledger.write(position, "resolved", case.alert, resolved_at=position)
            continue
        case.anchor, case.relapsed = new.hub_of(heir[0]), False
        if case.seen and heir[1] < ACKNOWLEDGED_SHARE * new.clusters().size[heir[0]]:
            case.seen = None
            case.alert = engine.ledger.write(position, "lost its acknowledgement", case.alert, acknowledged_size=None)
        inherited.append((case.anchor, case))
    engine.black_holes.storm = StormLimit(engine.graph)
    engine.black_holes.restore_alerts(inherited, same_threshold=True)
    return engine.ledger.take_changes()
