"""The summary of one monitor in words and tables: for the report, the live page and the terminal."""

from collections.abc import Mapping, Sequence

from er_monitor.analysis.diff import Shattered
from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.labelled import Fragmented
from er_monitor.analysis.listing import Cluster
from er_monitor.analysis.summary import Summary
from er_monitor.analysis.verdict import ALERT, UNKNOWN, Context, doubts, judge
from er_monitor.core.detector.rules import CONFIRMED
from er_monitor.core.snapshot import Snapshot
from er_monitor.outputs.pages import alerts_page, causes_page
from er_monitor.outputs.tables import AlertId, Record, Table, first_rows
from er_monitor.outputs.words import MEASURE_NAMES, NOTHING, OBSERVED_NAMES, count, counted, interval, sentence, share


def tone(now: Snapshot, context: Context = Context()) -> str:
    """The colour of the verdict. Only `ok` is ever green."""
    word = judge(now, context).word
    return "bad" if word == ALERT else "warn" if word == UNKNOWN or now.drifting or now.large_clusters else "good"


def headline(now: Snapshot, context: Context = Context()) -> str:
    """The verdict in a few words."""
    verdict = judge(now, context)
    if now.over_merging:
        return f"Alert: the run is over-merged, with {now.over_merging.suspects:,} black holes."
    if holes := now.black_holes:
        confirmed = sum(hole.status == CONFIRMED for hole in holes)
        found = counted(len(holes), "black hole" if confirmed else "suspected black hole")
        mixed = f", {confirmed:,} of them confirmed" if 0 < confirmed < len(holes) else ""
        return f"Alert: {'at least ' if now.storm else ''}{found}{mixed}."
    if verdict.reasons:
        return f"{verdict.word.title()}: {verdict.reasons[0]}."
    but = " beyond those acknowledged" * any(alert.is_open and not alert.firing for alert in now.alerts)
    if now.drifting:
        return f"No black hole{but}, but the scores have drifted."
    if large := now.large_clusters:
        return f"No alert{but}, but {counted(large.count, 'large cluster')} cannot be judged from this log."
    return f"OK: no black hole found{but}."


def unlisted(now: Snapshot) -> list[str]:
    """What the headline's count leaves out: acknowledged black holes, and suspects that have no alert."""
    lines = []
    if known := sum(alert.is_open and not alert.firing for alert in now.alerts):
        lines.append(f"{counted(known, 'alert is', 'alerts are')} acknowledged, and not counted.")
    if now.storm:
        lines.append(f"The list is full, and leaves out {counted(now.unlisted_suspects, 'suspect cluster')}.")
    return lines


def sentences(now: Summary, opened: Mapping[str, float] | None = None) -> list[str]:
    """What follows the headline, in plain sentences. `opened` has the times at which alerts opened, by id."""
    unsure = list(doubts(now, now.context))[now.verdict == UNKNOWN :]
    lines = [sentence(f"also, {doubt}") for doubt in unsure]
    if now.context.until:
        lines.append(f"This is the state at --until {now.context.until}. Later events were not read.")
    if notices := len(now.notices):
        lines.append(f"Read the {counted(notices, 'notice')} below before you rely on this.")
    if holes := now.black_holes:
        when = alerts_page.when(holes[0], opened or {})
        lines.append(
            "A black hole is a cluster that has swallowed many different entities. "
            f"The largest here holds {holes[0].size:,} records{when and ', and its alert opened at '}{when}."
        )
    lines += causes_page.run_sentences(now.causes)
    lines += unlisted(now)
    if mended := sum(alert.status != "" and not alert.is_open and not alert.merged_into for alert in now.alerts):
        lines.append(f"{counted(mended, 'earlier black-hole alert')} resolved.")
    if drift := next((alert for alert in reversed(now.alerts) if not alert.status), None):
        settled = "have not settled" if drift.is_open else f"settled by event {drift.resolved_at:,}"
        lines.append(
            f"The scores had shifted by event {drift.opened_at:,}, and {settled}: the model or its data changed."
        )
    lines.append(
        f"{counted(now.position, 'event')} put {counted(now.records, 'record')} into "
        f"{counted(now.clusters, 'cluster')}; the largest holds {now.largest_cluster:,}."
    )
    return lines + _accuracy(now)


_CLAIMS = {
    "pair_precision": ("the pairs of records that share a cluster", "are the same entity"),
    "pair_recall": ("the pairs that are the same entity", "share a cluster"),
}


def _claim(measure: str, found: Interval) -> str:
    subject, claim = _CLAIMS[measure]
    spread = f" (95% interval: {found.low:.1%} to {found.high:.1%})" if found.low != found.high else ""
    return "" if found.value is None else f"Of {subject}, {'about ' * bool(spread)}{found.value:.1%} {claim}{spread}."


def _accuracy(now: Summary) -> list[str]:
    if now.audited:
        return [_claim("pair_precision", now.audited.pair_precision)]
    if (pairs := now.pair_gold) and (now.observed or {}).get("bcubed_f1") is None:
        return [
            f"Of {counted(pairs.non_matches, 'labelled non-match', 'labelled non-matches')}, "
            f"{pairs.non_matches_together:,} share a "
            f"cluster. Of {counted(pairs.matches, 'labelled match', 'labelled matches')}, "
            f"{pairs.matches_together:,} do. "
            "Labelled pairs cannot give EC or ED."
        ]
    if not now.observed:
        return [
            "There is no gold (records whose real entity is known), so accuracy is unknown. "
            "`er-monitor questions` draws a few pairs that measure it."
        ]
    if now.gold_unmet:
        return []
    if now.sampled and not now.estimated:
        found_true = now.observed["pair_precision"]
        return [
            "" if found_true is None else f"Among the labelled records, pairwise precision is {found_true:.3f}.",
            "Precision on a partial sample is optimistic, as most false pairs involve an unlabelled record. For an "
            "estimate, list whole entities and give --sampling entities or by-record; `er-monitor sample` helps.",
        ]
    exact = {measure: Interval(value, None, None) for measure, value in now.observed.items()}
    found = now.estimated if now.sampled and now.estimated else exact
    return [" ".join(_claim(measure, found[measure]) for measure in _CLAIMS).strip()]


def ec_caveat(now: Snapshot) -> str:
    """What to say beside any EC, where only some records are labelled."""
    if not now.gold or not now.sampled:
        return ""
    return f"EC is a lower bound: {now.gold.records - now.gold.unseen:,} of {now.records:,} records are labelled."


def alerts(now: Summary, most: int) -> Table:
    """The first alerts, for a terminal, which has no room for when each opened."""
    title, header, rows, _ = alerts_page.first(now, {}, most + 1)
    kept = [at for at, name in enumerate(header) if name != "Opened"]
    note = f"{len(now.alerts) - most:,} more are not shown." * (len(rows) > most)
    return Table(title, [header[at] for at in kept], [[row[at] for at in kept] for row in rows[:most]], note)


def accuracy(now: Summary) -> Table:
    """The measures on the labelled records, beside any estimates for all."""
    estimated, observed = (now.estimated if now.sampled else None) or {}, now.observed or {}
    rows: list[Sequence[str]] = []
    for key, name in OBSERVED_NAMES.items():
        if key in estimated or observed.get(key) is not None:
            found = estimated.get(key, Interval(None, None, None))
            plain = (now.plain_ratio or {}).get(key, found).value
            for_all = [share(found.value), interval(found.low, found.high), share(plain)]
            rows.append([name, *(for_all if estimated else []), share(observed[key])])
    header = [
        *([">Estimated", ">95% interval", ">Plain ratio"] if estimated else []),
        ">In the sample" if now.sampled else ">Value",
    ]
    return Table("Accuracy", ["Measure", *header], rows, "Precision in the sample is optimistic." * now.sampled)


def decisions(now: Summary) -> Table:
    """How right the decisions are before they are closed into clusters."""
    found = now.decision_accuracy
    rows: list[Sequence[str]] = []
    if found:
        rows = [[*map(count, (found.tp, found.fp, found.fn)), *map(share, (found.precision, found.recall, found.f1))]]
    header = [">True links", ">False links", ">True pairs not linked", ">Precision", ">Recall", ">F1"]
    return Table("The decisions themselves, with no closure", header, rows)


def audited(now: Summary) -> Table:
    """Precision by the answers to `questions`."""
    if not (found := now.audited):
        return Table("", [], [])
    measures = {"pair_precision": found.pair_precision, "bcubed_precision": found.bcubed_precision}
    rows: list[Sequence[str]] = [
        [MEASURE_NAMES[key], share(each.value), interval(each.low, each.high)] for key, each in measures.items()
    ]
    note = f"{found.answered:,} of {counted(found.asked, 'question')} answered. Questions say nothing of recall."
    return Table("From the answers, for all records", ["Measure", ">Estimate", ">95% interval"], rows, note)


def accuracy_tables(now: Summary) -> list[Table]:
    """All that labels of any kind show."""
    return [each for each in (audited(now), accuracy(now), decisions(now)) if each.rows]


def _ec(ec: int | None, labelled: int, size: int) -> str:
    return NOTHING if ec is None else f"{'at least ' if labelled < size else ''}{ec:,}"


def clusters(title: str, listed: list[Cluster], most: int = 10) -> Table:
    """Some clusters, each with its size and gold."""
    rows = (
        [
            Record(c.record),
            count(c.size),
            _ec(c.ec, c.labelled, c.size),
            count(c.labelled),
            AlertId(c.alert) if c.alert else NOTHING,
        ]
        for c in listed
    )
    return first_rows(title, ["Cluster of", ">Records", ">EC", ">Labelled", "Alert"], rows, most)


def large(now: Snapshot) -> Table:
    """Outsized clusters that this kind of log gives no way to judge."""
    found = now.large_clusters
    rows: list[Sequence[str]] = [[Record(each.record), count(each.size)] for each in (found.largest if found else ())]
    more = found.count - len(rows[:10]) if found else 0
    note = f"{more:,} more are not shown." * bool(more)
    return Table("Large clusters, with no alert", ["Cluster of", ">Records"], rows[:10], note)


def fragmented(entities: Sequence[Fragmented], title: str = "Most fragmented entities") -> Table:
    """Entities, each with the largest of its pieces."""
    rows: list[Sequence[str]] = [
        [
            entity.entity,
            (f"{entity.ed_before:,} to " if isinstance(entity, Shattered) else "") + count(entity.ed),
            count(entity.records),
            ", ".join(f"{part.record} ({part.labelled:,})" for part in entity.fragments[:4])
            + ", ..." * (entity.ed > 4),
        ]
        for entity in entities
    ]
    return Table(title, ["Entity", ">ED", ">Records", "Largest pieces: a record, and how many"], rows)


def non_matches(now: Summary) -> Table:
    """Pairs that the labels keep apart and the clusters do not."""
    pairs = now.pair_gold.examples if now.pair_gold else []
    return Table(
        "Labelled non-matches that share a cluster",
        ["Record", "Record"],
        [list(map(Record, pair)) for pair in pairs],
    )
