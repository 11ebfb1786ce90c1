"""The sentences, tables and charts of `diff`, for its report and for the terminal."""

from collections.abc import Sequence

from rich.console import Group

from er_monitor.analysis.comparison.cluster_overlap import ChangedGroups
from er_monitor.analysis.comparison.diff import Diff
from er_monitor.analysis.overview.summary import Summary
from er_monitor.analysis.overview.verdict import OK, UNKNOWN
from er_monitor.analysis.questions.change_estimates import ChangeEstimates
from er_monitor.outputs import terminal
from er_monitor.outputs.charts import Chart, bars
from er_monitor.outputs.formatting import (
    MEASURE_NAMES,
    count,
    counted,
    highest,
    interval,
    sentence,
    share,
    signed,
    sizes,
)
from er_monitor.outputs.pages import notices_and_inputs
from er_monitor.outputs.pages.summary_page import clusters, fragmented
from er_monitor.outputs.tables import Table


def _groups_by_shape(diff: Diff) -> dict[str, ChangedGroups]:
    return {"merged": diff.merged, "split": diff.split, "regrouped": diff.regrouped}


def tone(diff: Diff) -> str:
    """Choose the headline's colour. Green needs a known release verdict, and an AFTER whose own verdict is `ok`."""
    if diff.fails:
        return "bad"
    return "good" if diff.verdict != UNKNOWN and diff.after.verdict == OK else "warn"


def sentences(diff: Diff) -> list[str]:
    """Word the release verdict, its reasons and the size of the change."""
    against = [each.removeprefix("though ") for each in diff.verdict_reasons if each.startswith("though ")]
    grounds = [each for each in diff.verdict_reasons if not each.startswith("though ")]
    lines = [f"{diff.verdict.title()}: {'; '.join(grounds)}."]
    if against:
        lines.append(f"Against that: {'; '.join(against)}.")
    if all(diff.names):
        lines.append(f"BEFORE is {diff.names[0]}. AFTER is {diff.names[1]}.")
    if diff.after.verdict != OK:
        lines.append(sentence(f"in AFTER, {diff.after.verdict_reasons[0]}"))
    if not diff.changed:
        return lines
    records = diff.records
    shapes = ", ".join(f"{groups.count:,} {shape}" for shape, groups in _groups_by_shape(diff).items())
    lines += [
        f"{counted(diff.unchanged, 'cluster')} stayed the same. Groups of clusters: {shapes}.",
        f"Both runs hold {counted(records.shared, 'record')}; {records.added:,} came and {records.removed:,} went.",
    ]
    if diff.after.sampled and not diff.after.estimated:
        lines.append("Partial gold misses false merges with unlabelled records, so it flatters a run that merges more.")
    if diff.verdict == UNKNOWN and records.shared and not records.mostly_gone:
        lines.append("To find out, answer the sheet of `questions AFTER --against BEFORE`, and give it as `--answers`.")
    return lines


def _accuracy_table(diff: Diff) -> Table:
    rows: list[Sequence[str]] = []
    for name, moved in (diff.accuracy or {}).items():
        figures = share(moved.before), share(moved.after), signed(moved.change), interval(moved.low, moved.high)
        significant = "loss" if moved.significant_loss else "gain" if moved.significant_gain else ""
        rows.append([MEASURE_NAMES.get(name, "Labelled pairs that are right"), *figures, significant])
    return Table("Accuracy", ["Measure", ">Before", ">After", ">Change", ">95% interval", ""], rows)


def _answers_table(audited: ChangeEstimates | None) -> Table:
    if not audited:
        return Table("", [], [])
    found = {
        f"Of {counted(audited.joined, 'newly joined pair')}, the share that is true": audited.good_merges,
        f"Of {counted(audited.parted, 'parted pair')}, the share that is false": audited.good_splits,
        "The change in pairwise precision": audited.pair_precision_change,
    }
    rows: list[Sequence[str]] = [[name, share(x.value), interval(x.low, x.high)] for name, x in found.items() if x]
    note = f"{audited.answered:,} of {counted(audited.asked, 'question')} answered."
    if not audited.unchanged_pairs_audited:
        note += " A sheet about either run alone would narrow the last interval."
    return Table("From the answers", ["", ">Estimate", ">95% interval"], rows, note)


def _size_figures(run: Summary) -> dict[str, int | None]:
    figures: dict[str, int | None] = {"Clusters": run.clusters, "Largest cluster": run.largest_cluster}
    if run.gold:
        for measure, things, histogram in (("EC", "Clusters", run.gold.ec), ("ED", "Entities", run.gold.ed)):
            figures[f"Highest {measure}"] = highest(histogram)
            figures[f"{things} with {measure} over 1"] = sum(histogram.values()) - histogram.get(1, 0)
    return figures


def _groups_table(shape: str, groups: ChangedGroups) -> Table:
    rows: list[Sequence[str]] = []
    for group in groups.largest[:5]:
        before = sizes(group.sizes_before, group.clusters_before, 4)
        after = sizes(group.sizes_after, group.clusters_after, 4)
        rows.append([count(group.records), before, after, ", ".join(group.examples[:3])])
    return Table(f"Largest {shape}", [">Records", "Sizes before", "Sizes after", "Some members"], rows)


def tables(diff: Diff) -> list[Table]:
    """Build the tables of the black holes, accuracy and clusters that changed."""
    before, after = _size_figures(diff.before), _size_figures(diff.after)
    shape: list[Sequence[str]] = [[name, count(before[name]), count(after[name])] for name in before]
    note = "EC is a lower bound." if diff.after.sampled else ""
    return [
        clusters("New black holes, in AFTER", diff.new_black_holes),
        clusters("Mended black holes, as they were in BEFORE", diff.mended_black_holes),
        _answers_table(diff.audited),
        _accuracy_table(diff),
        Table("Shape of the clusters", ["", ">Before", ">After"], shape, note),
        fragmented(diff.shattered_entities, "Entities that shattered"),
        *(_groups_table(*each) for each in _groups_by_shape(diff).items()),
    ]


def charts(diff: Diff) -> list[Chart]:
    """Build the histograms of EC and ED in both runs."""
    before, after = diff.before.gold, diff.after.gold
    if not before or not after or not after.ec:
        return []
    ec = bars({"Before": before.ec, "After": after.ec}, "Entities in the cluster", "Clusters")
    ed = bars({"Before": before.ed, "After": after.ed}, "Clusters that the entity is in", "Entities")
    return [
        Chart("Entity Composition (EC)", "A move to the right means more false merges.", ec),
        Chart("Entity Distribution (ED)", "A move to the right means more missed matches.", ed),
    ]


def text(diff: Diff) -> Group:
    """Render what `diff` prints on a terminal."""
    changes = tables(diff) if diff.changed else []
    shown = [notices_and_inputs.notices(diff.notices), *changes, notices_and_inputs.inputs(diff.inputs)]
    return Group(terminal.sentences(sentences(diff), tone(diff)), *map(terminal.table, shown))
