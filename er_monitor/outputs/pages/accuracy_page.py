"""The sentences and tables about accuracy, shared by the audit report, the live page and the terminal."""

from collections.abc import Sequence

from er_monitor.analysis.intervals import Interval
from er_monitor.analysis.measures.headline_accuracy import (
    ANSWERS,
    ESTIMATE,
    EXACT,
    UPPER_BOUND,
    Figure,
    best_figures,
)
from er_monitor.analysis.overview.summary import Summary
from er_monitor.analysis.questions.recall_estimates import BLOCKING, THRESHOLD
from er_monitor.analysis.questions.run_estimates import AnswerEstimates
from er_monitor.outputs.formatting import MEASURE_NAMES, NOTHING, OBSERVED_NAMES, count, counted, interval, share
from er_monitor.outputs.tables import RecordId, Table, first_rows

MISSED_PAIRS_SHOWN = 10
MEASURES_EXPLAINED = (
    "Precision falls with false merges, and recall with missed matches; F1 balances the two. Pairwise measures count "
    "pairs of records, so large clusters weigh most. B-cubed measures give each record the same weight."
)

_MEANINGS = {
    "pair_precision": ("the pairs of records that share a cluster", "are the same entity"),
    "pair_recall": ("the pairs that are the same entity", "share a cluster"),
}
_LOST_TO = {THRESHOLD: "The threshold: compared and rejected", BLOCKING: "Blocking: never compared"}
_ASK_FOR_RECALL = "`er-monitor questions --about recall --records TABLE`"


def figure_text(figure: Figure | None) -> str:
    """Format a figure for a table cell, with its interval, or as the bound that it is."""
    if not figure:
        return NOTHING
    if figure.kind == UPPER_BOUND:
        return f"at most {share(figure.high)}"
    return share(figure.value) + (f" ({interval(figure.low, figure.high)})" if figure.low != figure.high else "")


def _claim(measure: str, figure: Figure) -> str:
    subject, claim = _MEANINGS[measure]
    if figure.kind == UPPER_BOUND:
        return (
            f"Of {subject}, at most {figure.high:.1%} {claim}. That is only an upper bound, as nothing searched for "
            f"matches that the matcher never compared: {_ASK_FOR_RECALL} does."
        )
    if figure.low == figure.high:
        return f"Of {subject}, {figure.value:.1%} {claim}."
    spread = f"95% interval: {figure.low:.1%} to {figure.high:.1%}"
    return f"Of {subject}, about {figure.value:.1%} {claim} ({spread}, from {figure.source})."


def _losses(audited: AnswerEstimates | None) -> list[str]:
    if not (audited and audited.lost_to_blocking and audited.lost_to_threshold and audited.missed_pairs):
        return []
    if (blocking := audited.lost_to_blocking.value) is None:
        return []
    return [
        f"The threshold lost about {audited.lost_to_threshold.value:.1%} of the true pairs. Blocking lost about "
        f"{blocking:.1%}: those pairs lie in clusters that the matcher never compared."
    ]


def sentences(summary: Summary) -> list[str]:
    """Say how accurate the clusters are, from the best evidence, or else how to find out."""
    figures = {name: each for name, each in best_figures(summary).items() if each.for_all_records}
    if claims := [_claim(measure, figures[measure]) for measure in _MEANINGS if measure in figures]:
        if "pair_recall" not in figures and figures["pair_precision"].source == ANSWERS:
            claims.append(f"Recall is unknown: {_ASK_FOR_RECALL} measures it.")
        return [" ".join(claims), *_losses(summary.audited)]
    if pairs := summary.pair_gold:
        non_matches = counted(pairs.non_matches, "labelled non-match", "labelled non-matches")
        matches = counted(pairs.matches, "labelled match", "labelled matches")
        return [
            f"Of {non_matches}, {pairs.non_matches_together:,} share a cluster. Of {matches}, "
            f"{pairs.matches_together:,} do. Labelled pairs cannot give the accuracy of the whole run, the number of "
            "entities in a cluster (EC), or the number of clusters that an entity is spread over (ED)."
        ]
    if not summary.observed:
        return [
            "There is no gold (records whose real entity is known), so accuracy is unknown. "
            "`er-monitor questions` draws a few pairs that measure it."
        ]
    if summary.gold_unmet or figures:
        return []
    precision = summary.observed["pair_precision"]
    return [
        "" if precision is None else f"Among the labelled records, pairwise precision is {precision:.3f}.",
        "Precision on a partial sample is optimistic, as most false pairs involve an unlabelled record. For an "
        "estimate, use `er-monitor questions`, or list whole entities and give --sampling entities or by-record.",
    ]


def _for_all_records(summary: Summary) -> Table:
    figures = best_figures(summary)
    rows: list[Sequence[str]] = [
        [MEASURE_NAMES[name], figure_text(figure), f"{_KIND_NAMES[figure.kind]}, from {figure.source}"]
        for name, figure in figures.items()
        if figure.for_all_records
    ]
    if _is_exact(summary):
        others = {name: value for name, value in (summary.observed or {}).items() if name not in MEASURE_NAMES}
        rows += [
            [OBSERVED_NAMES[name], share(value), rows[0][2]] for name, value in others.items() if value is not None
        ]
    notes = ["Brackets hold 95% intervals."] if any(each.kind == ESTIMATE for each in figures.values()) else []
    if (audited := summary.audited) and any(each.source == ANSWERS for each in figures.values()):
        notes.append(f"{audited.answered:,} of {counted(audited.asked, 'question')} answered.")
    return Table("Accuracy", ["Measure", "All records", "Evidence"], rows, " ".join(notes))


_KIND_NAMES = {EXACT: "Exact", ESTIMATE: "Estimated", UPPER_BOUND: "An upper bound"}


def _is_exact(summary: Summary) -> bool:
    return {figure.kind for figure in best_figures(summary).values()} == {EXACT}


def _on_labelled(summary: Summary) -> Table:
    observed = {} if _is_exact(summary) else summary.observed or {}
    plain = summary.plain_ratio or {}
    rows: list[Sequence[str]] = [
        [name, share(observed[key]), *([share(plain[key].value) if key in plain else NOTHING] if plain else [])]
        for key, name in OBSERVED_NAMES.items()
        if observed.get(key) is not None
    ]
    header = ["Measure", ">In the sample", *([">Weighted (plain ratio)"] if plain else [])]
    note = "These figures cover only the labelled records, not all records. Precision in a sample is optimistic."
    if plain:
        note += " The weighted figures allow for each entity's chance of being sampled."
    return Table("Among the labelled records", header, rows, note)


def _decisions(summary: Summary) -> Table:
    found = summary.decision_accuracy
    rows: list[Sequence[str]] = []
    if found:
        rows = [[*map(count, (found.tp, found.fp, found.fn)), *map(share, (found.precision, found.recall, found.f1))]]
    header = [">True links", ">False links", ">True pairs not linked", ">Precision", ">Recall", ">F1"]
    note = "" if _is_exact(summary) else "Only the pairs that the gold can judge are counted."
    return Table("The matcher's decisions, pair by pair, before clustering", header, rows, note)


def _missed_pairs(summary: Summary) -> Table:
    rows = (
        [RecordId(pair.left), RecordId(pair.right), _LOST_TO[pair.lost_to], count(pair.stands_for)]
        for pair in (summary.audited.missed_pairs if summary.audited else ())
    )
    header = ["Record", "Record", "Lost to", ">Pairs it stands for"]
    return first_rows("Missed matches that the answers found", header, rows, MISSED_PAIRS_SHOWN)


def tables(summary: Summary) -> list[Table]:
    """Return every table about accuracy that has rows."""
    found = _for_all_records(summary), _missed_pairs(summary), _on_labelled(summary), _decisions(summary)
    return [table for table in found if table.rows]


def answer_figures(estimates: AnswerEstimates) -> tuple[list[tuple[str, Interval]], str]:
    """Return the named figures that answers give, and a note on recall. An upper bound stands in the note."""
    measures = estimates.measures()
    figures = [(MEASURE_NAMES[name], found) for name, found in measures.items() if found.value is not None]
    if not (recall := measures.get("pair_recall")):
        return figures, f"These say nothing of recall. {_ASK_FOR_RECALL} measures it."
    if recall.value is None:
        return figures, _claim("pair_recall", Figure(None, 0.0, recall.high, UPPER_BOUND, ANSWERS))
    return figures, " ".join(_losses(estimates))
