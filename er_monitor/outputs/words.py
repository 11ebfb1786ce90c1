"""The sentences and number formats that the terminal and the pages share."""

from datetime import UTC, datetime
from typing import Any

from er_monitor.core.rules import CONFIRMED
from er_monitor.core.snapshot import Snapshot

MEASURE_NAMES = {
    "pair_precision": "Pairwise precision",
    "pair_recall": "Pairwise recall",
    "pair_f1": "Pairwise F1",
    "bcubed_precision": "B-cubed precision",
    "bcubed_recall": "B-cubed recall",
    "bcubed_f1": "B-cubed F1",
}
STABILITY_NAMES = {
    "max_f": "maxF",
    "uni_f": "uniF",
    "com_f": "comF",
    "std_score": "STD score",
    "auc": "ROC-AUC",
}
NOTHING = "\N{EN DASH}"


def count(number: int | None) -> str:
    return NOTHING if number is None else f"{number:,}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def share(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.3f}"


def signed(value: float | None) -> str:
    return NOTHING if value is None else f"{value:+.3f}"


def score(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.12g}"


def interval(estimate: dict[str, Any] | None) -> str:
    if not estimate or estimate["low"] is None:
        return NOTHING
    return f"{estimate['low']:.3f} to {estimate['high']:.3f}"


def moment(seconds: float | None) -> str:
    return NOTHING if seconds is None else datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def sizes(values: list[int], parts: int, shown: int = 6) -> str:
    return ", ".join(map(count, values[:shown])) + (f" and {parts - shown:,} more" if parts > shown else "")


def highest(histogram: dict[str, int] | None) -> int | None:
    return max(map(int, histogram or ()), default=None)


def headline(now: Snapshot) -> str:
    if holes := now.black_holes:
        confirmed = sum(hole.status == CONFIRMED for hole in holes)
        found = counted(len(holes), "black hole" if confirmed else "suspected black hole")
        mixed = f", {confirmed:,} of them confirmed by gold" if 0 < confirmed < len(holes) else ""
        return f"{'At least ' if now.storm else ''}{found}{mixed}."
    if now.drifting:
        return "No black hole, but the scores have drifted."
    return "No black hole found." if now.position else "No events yet."


def verdict(now: Snapshot) -> list[str]:
    """What follows the headline, in plain sentences."""
    lines = []
    if holes := now.black_holes:
        lines.append(
            "A black hole is a cluster that has swallowed many different entities. "
            f"The largest here holds {holes[0].size:,} records, and was first flagged at event {holes[0].opened_at:,}."
        )
    if now.storm:
        lines.append("So many clusters are suspect that not all have an alert. The threshold is probably far too low.")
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


def _accuracy(now: Snapshot) -> list[str]:
    if pairs := now.pair_gold:
        return [
            f"Of {counted(pairs.non_matches, 'labelled non-match', 'labelled non-matches')}, "
            f"{pairs.non_matches_together:,} share a "
            f"cluster. Of {counted(pairs.matches, 'labelled match', 'labelled matches')}, "
            f"{pairs.matches_together:,} do. "
            "Labelled pairs cannot give EC or ED."
        ]
    if not now.gold:
        return ["There is no gold, so accuracy is unknown. `er-monitor sample` writes a sheet to label."]
    if now.sampled and not now.estimated:
        return [
            "Precision on a partial sample is optimistic, as most false pairs involve an unlabelled record. For an "
            "estimate, list whole entities and give --sampling entities or by-record; `er-monitor sample` helps."
        ]
    lines = []
    for measure, subject, claim in (
        ("pair_precision", "the pairs of records that share a cluster", "are the same entity"),
        ("pair_recall", "the pairs that are the same entity", "share a cluster"),
    ):
        found = now.estimated[measure] if now.sampled and now.estimated else {"value": now.gold.observed[measure]}
        if found["value"] is not None:
            spread = f" (95% interval: {found['low']:.1%} to {found['high']:.1%})" if "low" in found else ""
            lines.append(f"Of {subject}, {'about ' if spread else ''}{found['value']:.1%} {claim}{spread}.")
    return [" ".join(lines)] if lines else []


def ec_caveat(now: Snapshot) -> str:
    if not now.gold or not now.sampled:
        return ""
    return f"EC is a lower bound: {now.gold.records - now.gold.unseen:,} of {now.records:,} records are labelled."


def cluster_gold(explanation: dict[str, Any]) -> str:
    if not (gold := explanation["gold"]):
        return ""
    bound = "at least " if gold["ec_is_lower_bound"] else ""
    text = (
        f"EC is {bound}{gold['ec']:,}{' (a lower bound)' if bound else ''}: "
        f"{gold['labelled']:,} of {explanation['size']:,} records are labelled."
    )
    return text + (
        f" The other {gold['known_foreign']:,} are known to be foreign to those entities."
        if gold["known_foreign"]
        else ""
    )


def cluster_story(explanation: dict[str, Any]) -> str:
    text = f"It holds {counted(explanation['size'], 'record')}, joined by {counted(explanation['links'], 'link')}."
    if runaway := explanation["runaway"]:
        when = f" ({moment(runaway['time'])})" if runaway["time"] is not None else ""
        text += (
            f" It began to run away at event {runaway['position']:,}{when}, on reaching {runaway['size']:,} records."
        )
    return text


def sweep_verdict(sweep: dict[str, Any]) -> list[str]:
    lines = []
    if (best := sweep["recommended"]) is None:
        lines.append("Without gold, no threshold can be recommended.")
    else:
        f1 = next(entry["closure_f1"] for entry in sweep["thresholds"] if entry["threshold"] == best)
        basis = {"labelled pairs": "on the labelled pairs"}.get(sweep["recommended_by"], sweep["recommended_by"])
        lines.append(f"Recommended threshold: {score(best)}, with a pairwise F1 after closure of {f1:.3f} ({basis}).")
        if sweep["recommended_by"] == "observed" and sweep["thresholds"][0]["ec_is_lower_bound"]:
            lines.append(
                "Partial gold hides false matches, so this is probably too low. "
                "Prefer --sampling entities or by-record."
            )
        if holes := next(entry["black_holes"] for entry in sweep["thresholds"] if entry["threshold"] == best):
            lines.append(f"It still leaves {counted(holes, 'suspect cluster')}, which a repair can mend one by one.")
    onset = sweep["black_holes_from"]
    return [
        *lines,
        "No threshold here builds a black hole."
        if onset is None
        else f"Black holes set in at {score(onset)} and below.",
    ]


def diff_verdict(diff: dict[str, Any]) -> list[str]:
    if not diff["changed"]:
        return ["No change: the same records are together in both runs."]
    new, mended, records = len(diff["new_black_holes"]), len(diff["mended_black_holes"]), diff["records"]
    causes = [counted(new, "new black hole")] * bool(new) + ["a significant loss of F1"] * diff["significant_loss"]
    shapes = ", ".join(f"{diff[shape]['count']:,} {shape}" for shape in ("merged", "split", "regrouped"))
    return [
        f"Worse: {' and '.join(causes)}." if causes else "Changed, with no new black hole and no significant loss.",
        f"{counted(diff['unchanged'], 'cluster')} stayed as they were. Groups of clusters: {shapes}.",
        f"{counted(records['shared'], 'record')} are in both runs; "
        f"{records['added']:,} came and {records['removed']:,} went.",
        *[f"{counted(mended, 'black hole')} mended."] * bool(mended),
    ]


def stability_verdict(units: dict[str, Any]) -> list[str]:
    name, best = max(units.items(), key=lambda item: item[1]["com_f"] or 0)
    return [
        f"{name} does best, with a comF of {share(best['com_f'])}."
        if len(units) > 1
        else f"{name} has a comF of {share(best['com_f'])}.",
        f"With its own best threshold for each data set, its F averages {share(best['max_f'])}. "
        f"With one threshold for all ({score(best['mean_ct'] and round(best['mean_ct'], 6))}), "
        f"it averages {share(best['uni_f'])}.",
    ]
