"""The sentences and tables of a summary, shared by the audit report, the live page and the terminal."""

from collections.abc import Iterator, Mapping, Sequence

from er_monitor.analysis.causes.results import RunCauses
from er_monitor.analysis.comparison.diff import ShatteredEntity
from er_monitor.analysis.measures.gold_overlap import FragmentedEntity
from er_monitor.analysis.overview.cluster_lists import ListedCluster
from er_monitor.analysis.overview.summary import Summary
from er_monitor.analysis.overview.verdict import (
    ALERT,
    OK,
    UNKNOWN,
    VerdictContext,
    decide_verdict,
    other_alerts,
    reasons_for_unknown,
)
from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.core.detector.alerts import SCORE_DRIFT
from er_monitor.core.detector.black_hole_reasons import CONFIRMED
from er_monitor.core.snapshot import Snapshot
from er_monitor.outputs import alert_text
from er_monitor.outputs.formatting import (
    NOTHING,
    count,
    counted,
    sentence,
)
from er_monitor.outputs.pages import accuracy_page, alerts_page, causes_page
from er_monitor.outputs.tables import AlertId, RecordId, Table, first_rows, not_shown


def tone(snapshot: Snapshot, context: VerdictContext = VerdictContext()) -> str:
    """Return the verdict's colour: "bad", "warn" or "good". Only `ok` is ever "good"."""
    verdict = decide_verdict(snapshot, context).value
    if verdict == ALERT:
        return "bad"
    return "warn" if verdict == UNKNOWN or other_alerts(snapshot) or snapshot.large_clusters else "good"


def headline(snapshot: Snapshot, context: VerdictContext = VerdictContext()) -> str:
    """Return the verdict as one short sentence. For `ok`, it says what was checked."""
    verdict = decide_verdict(snapshot, context)
    consequences = alert_text.consequences(other_alerts(snapshot))
    if verdict.value == ALERT:
        return f"Alert: {'; '.join(filter(None, [_black_hole_count(snapshot), *consequences]))}."
    if verdict.value == UNKNOWN:
        return f"Unknown: {verdict.reasons[0]}."
    acknowledged = any(alert.is_open and not alert.firing for alert in snapshot.alerts)
    beyond = " beyond those acknowledged" if acknowledged else ""
    if consequences:
        return f"No black hole{beyond}, but {consequences[0]}."
    if large := snapshot.large_clusters:
        return f"No alert{beyond}, but {counted(large.count, 'large cluster')} cannot be judged from this log."
    return f"OK: no alert{beyond}." if acknowledged else f"OK: {'; '.join(_checks_passed(snapshot, context))}."


def _black_hole_count(snapshot: Snapshot) -> str:
    """Return the headline's clause on black holes. Like every count of them on a page, it counts firing alerts."""
    holes = snapshot.black_holes
    if not holes:
        return "there are more suspected black holes than can be listed" if snapshot.storm else ""
    at_least = "at least " if snapshot.storm else ""
    if snapshot.over_merging:
        return f"the run is over-merged, with {at_least}{counted(len(holes), 'black hole')}"
    confirmed = sum(hole.status == CONFIRMED for hole in holes)
    found = counted(len(holes), "black hole" if confirmed else "suspected black hole")
    mixed = f", {confirmed:,} of them confirmed" if 0 < confirmed < len(holes) else ""
    return f"{at_least}{found}{mixed}"


def _checks_passed(snapshot: Snapshot, context: VerdictContext) -> Iterator[str]:
    yield "no black hole found" if snapshot.gold else "no cluster stands out"
    if snapshot.match_rate.expected is not None:
        yield "the match rate is holding"
    if context.run and context.run.baseline and context.run.latest.passed:
        yield "the latest run passed"
    if snapshot.settings.minimums or snapshot.settings.max_ed:
        yield "your limits on accuracy are met"


def _checks_not_made(summary: Summary) -> Iterator[str]:
    """Yield a sentence on each thing that a verdict of `ok` does not cover."""
    unchecked = sum(not suspect.state and not suspect.alert for suspect in summary.suspects)
    if unchecked and (not summary.gold or summary.sampled):
        yield (
            "A black hole can look like any large cluster, and the top suspects are unchecked "
            f"({counted(unchecked, 'cluster')}). `er-monitor questions --about suspects` draws a few yes/no questions "
            "that settle each."
        )
    if summary.match_rate.expected is None and not summary.context.run:
        yield (
            "Lost matches were not checked: that needs rows in the order of their arrival, and enough new records to "
            "show the usual match rate. For a whole run, use `er-monitor diff` or `--min`."
        )


def _other_alert_sentences(summary: Summary) -> Iterator[str]:
    """Yield the reasons of each firing alert that is not a black hole, and how the latest score drift ended."""
    for alert in other_alerts(summary):
        yield f"{KINDS[alert.kind].title}: {alert_text.reasons(alert)}."
    drift = next((alert for alert in reversed(summary.alerts) if alert.kind == SCORE_DRIFT), None)
    if drift and not drift.is_open:
        yield alert_text.ending(drift)


def current_causes(summary: Summary) -> RunCauses:
    """Return the summary's causes, without those of black holes that have since changed."""
    return RunCauses(fields=summary.causes.fields) if summary.causes_pending else summary.causes


def _cause_sentences(summary: Summary) -> list[str]:
    if summary.causes_pending:
        return ["The cause is still being worked out."] if summary.black_holes else []
    return causes_page.run_sentences(summary.causes)


def unlisted(snapshot: Snapshot) -> list[str]:
    """Return sentences on what the headline does not count: acknowledged alerts, and suspects with no alert."""
    lines = []
    if known := sum(alert.is_open and not alert.firing for alert in snapshot.alerts):
        lines.append(f"{counted(known, 'alert is', 'alerts are')} acknowledged, and not counted.")
    if snapshot.storm:
        lines.append(f"The list is full, and leaves out {counted(snapshot.unlisted_suspects, 'suspect cluster')}.")
    return lines


def sentences(summary: Summary, opened: Mapping[str, float] | None = None) -> list[str]:
    """Return the sentences that follow the headline. `opened` maps alert ids to the times at which they opened."""
    in_headline = 1 if summary.verdict == UNKNOWN else 0
    unsure = list(reasons_for_unknown(summary, summary.context))[in_headline:]
    lines = [sentence(f"also, {doubt}") for doubt in unsure]
    if summary.context.until:
        lines.append(f"This is the state at --until {summary.context.until}. Later events were not read.")
    if notices := len(summary.notices):
        lines.append(f"Read the {counted(notices, 'notice')} below before you rely on this.")
    lines += _other_alert_sentences(summary)
    if holes := summary.black_holes:
        when = alerts_page.opening_time(holes[0], summary, opened or {})
        lines.append(
            "A black hole is a cluster that has swallowed many different entities. "
            f"The largest here holds {holes[0].size:,} records{when and ', and its alert opened at '}{when}."
        )
    lines += _cause_sentences(summary)
    lines += unlisted(summary)
    if resolved := sum(alert.status != "" and not alert.is_open and not alert.merged_into for alert in summary.alerts):
        lines.append(f"{counted(resolved, 'earlier black-hole alert has', 'earlier black-hole alerts have')} resolved.")
    if summary.verdict == OK:
        lines += _checks_not_made(summary)
    # Under `watch --runs`, the position does not count the events of the latest run alone.
    subject = "The latest run" if summary.context.run else counted(summary.position, "event")
    lines.append(
        f"{subject} put {counted(summary.records, 'record')} into "
        f"{counted(summary.clusters, 'cluster')}; the largest holds {summary.largest_cluster:,}."
    )
    if summary.uncompared:
        lines.append(f"This leaves out {counted(summary.uncompared, 'row')} of --records that the log never names.")
    return lines + accuracy_page.sentences(summary)


def ec_caveat(snapshot: Snapshot) -> str:
    """Return the warning that EC is a lower bound, or nothing if every record is labelled."""
    if not snapshot.gold or not snapshot.sampled:
        return ""
    labelled = snapshot.gold.records - snapshot.gold.unseen
    return f"EC is a lower bound, as only {labelled:,} of the {snapshot.records:,} records are labelled."


def alerts(summary: Summary, most: int) -> Table:
    """Return a table of the first `most` alerts. To fit a terminal, each one's opening shares a cell with its state."""
    rows: list[Sequence[str]] = [
        [name, state if opened == NOTHING else f"opened at {opened}; {state}", size, member, why]
        for name, state, size, opened, member, why in alerts_page.top_alerts(summary, {}, most).rows
    ]
    return Table(
        "Alerts", ["Alert", "State", ">Records", "A member", "Why"], rows, not_shown(len(summary.alerts) - most)
    )


def _ec(ec: int | None, labelled: int, size: int) -> str:
    return NOTHING if ec is None else f"{'at least ' if labelled < size else ''}{ec:,}"


def clusters(title: str, listed: list[ListedCluster], most: int = 10) -> Table:
    """Return a table of clusters, each with its size, EC and alert."""
    rows = (
        [
            RecordId(c.record),
            count(c.size),
            _ec(c.ec, c.labelled, c.size),
            count(c.labelled),
            AlertId(c.alert) if c.alert else NOTHING,
        ]
        for c in listed
    )
    return first_rows(title, ["Cluster of", ">Records", ">Entities (EC)", ">Labelled records", "Alert"], rows, most)


def fragmented(entities: Sequence[FragmentedEntity], title: str = "Most fragmented entities") -> Table:
    """Return a table of gold entities, each with its largest fragments."""
    rows: list[Sequence[str]] = [
        [
            entity.entity,
            (f"{entity.ed_before:,} to " if isinstance(entity, ShatteredEntity) else "") + count(entity.ed),
            count(entity.records),
            ", ".join(f"{part.record} ({part.labelled:,})" for part in entity.fragments[:4])
            + (", ..." if entity.ed > 4 else ""),
        ]
        for entity in entities
    ]
    return Table(
        title, ["Entity", ">Clusters (ED)", ">Records", "Largest pieces (a record of each, and its size)"], rows
    )


def non_matches(summary: Summary) -> Table:
    """Return a table of labelled non-matches that share a cluster."""
    pairs = summary.pair_gold.examples if summary.pair_gold else []
    return Table(
        "Labelled non-matches that share a cluster", ["Record", "Record"], [list(map(RecordId, pair)) for pair in pairs]
    )
