"""What changed between two runs."""

from collections.abc import Sequence

from rich.console import Group

from er_monitor.analysis.diff import Diff
from er_monitor.analysis.partitions import Groups
from er_monitor.analysis.questions.changes import AuditedChange
from er_monitor.analysis.summary import Summary
from er_monitor.analysis.verdict import OK, UNKNOWN
from er_monitor.outputs import terminal
from er_monitor.outputs.figures import Chart, bars
from er_monitor.outputs.pages import reading_page
from er_monitor.outputs.pages.audit_page import clusters, fragmented
from er_monitor.outputs.tables import Table
from er_monitor.outputs.words import MEASURE_NAMES, count, counted, highest, interval, sentence, share, signed, sizes


def _shapes(diff: Diff) -> dict[str, Groups]:
    return {"merged": diff.merged, "split": diff.split, "regrouped": diff.regrouped}


def tone(diff: Diff) -> str:
    """The colour of the verdict. It is green only where we looked, and AFTER has no black hole either."""
    if diff.fails:
        return "bad"
    return "good" if diff.verdict != UNKNOWN and diff.after.verdict == OK else "warn"


def sentences(diff: Diff) -> list[str]:
    """The verdict and its grounds."""
    against = [each.removeprefix("though ") for each in diff.verdict_reasons if each.startswith("though ")]
    grounds = [each for each in diff.verdict_reasons if not each.startswith("though ")]
    lines = [
        f"{diff.verdict.title()}: {'; '.join(grounds)}.",
        *[f"Against that: {'; '.join(against)}."] * bool(against),
    ]
    if all(diff.names):
        lines.append(f"BEFORE is {diff.names[0]}. AFTER is {diff.names[1]}.")
    if diff.after.verdict != OK:
        lines.append(sentence(f"in AFTER, {diff.after.verdict_reasons[0]}"))
    if not diff.changed:
        return lines
    records, shapes = diff.records, ", ".join(f"{groups.count:,} {shape}" for shape, groups in _shapes(diff).items())
    lines += [
        f"{counted(diff.unchanged, 'cluster')} stayed the same. Groups of clusters: {shapes}.",
        f"Both runs hold {counted(records.shared, 'record')}; {records.added:,} came and {records.removed:,} went.",
    ]
    if diff.after.sampled and not diff.after.estimated:
        lines.append("Partial gold misses false merges with unlabelled records, so it flatters a run that merges more.")
    if diff.verdict == UNKNOWN and records.shared and not records.mostly_gone:
        lines.append("To find out, answer the sheet of `questions AFTER --against BEFORE`, and give it as `--answers`.")
    return lines


def _accuracy(diff: Diff) -> Table:
    rows: list[Sequence[str]] = [
        [
            MEASURE_NAMES.get(name, "Labelled pairs that are right"),
            share(moved.before),
            share(moved.after),
            signed(moved.change),
            interval(moved.low, moved.high),
            "loss" if moved.significant_loss else "gain" * moved.significant_gain,
        ]
        for name, moved in (diff.accuracy or {}).items()
    ]
    return Table("Accuracy", ["Measure", ">Before", ">After", ">Change", ">95% interval", ""], rows)


def _audited(audited: AuditedChange | None) -> Table:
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


def _shape(run: Summary) -> dict[str, int | None]:
    figures: dict[str, int | None] = {"Clusters": run.clusters, "Largest cluster": run.largest_cluster}
    if run.gold:
        for measure, things, histogram in (("EC", "Clusters", run.gold.ec), ("ED", "Entities", run.gold.ed)):
            figures[f"Highest {measure}"] = highest(histogram)
            figures[f"{things} with {measure} over 1"] = sum(histogram.values()) - histogram.get(1, 0)
    return figures


def _groups(shape: str, groups: Groups) -> Table:
    rows: list[Sequence[str]] = [
        [
            count(group.records),
            sizes(group.sizes_before, group.clusters_before, 4),
            sizes(group.sizes_after, group.clusters_after, 4),
            ", ".join(group.examples[:3]),
        ]
        for group in groups.largest[:5]
    ]
    return Table(f"Largest {shape}", [">Records", "Sizes before", "Sizes after", "Some members"], rows)


def tables(diff: Diff) -> list[Table]:
    """The black holes, accuracy and clusters that changed."""
    before, after = _shape(diff.before), _shape(diff.after)
    shape: list[Sequence[str]] = [[name, count(before[name]), count(after[name])] for name in before]
    return [
        clusters("New black holes, in AFTER", diff.new_black_holes),
        clusters("Mended black holes, as they were in BEFORE", diff.mended_black_holes),
        _audited(diff.audited),
        _accuracy(diff),
        Table("Shape of the clusters", ["", ">Before", ">After"], shape, "EC is a lower bound." * diff.after.sampled),
        fragmented(diff.shattered_entities, "Entities that shattered"),
        *(_groups(*each) for each in _shapes(diff).items()),
    ]


def charts(diff: Diff) -> list[Chart]:
    """EC and ED in both runs."""
    before, after = diff.before.gold, diff.after.gold
    if not before or not after or not after.ec:
        return []
    return [
        Chart(
            "Entity Composition (EC)",
            "A move to the right means more false merges.",
            bars({"Before": before.ec, "After": after.ec}, "Entities in the cluster", "Clusters"),
        ),
        Chart(
            "Entity Distribution (ED)",
            "A move to the right means more missed matches.",
            bars({"Before": before.ed, "After": after.ed}, "Clusters that the entity is in", "Entities"),
        ),
    ]


def text(diff: Diff) -> Group:
    """All that `diff` prints."""
    shown = [
        reading_page.notices(diff.notices),
        *(tables(diff) if diff.changed else []),
        reading_page.inputs(diff.inputs),
    ]
    return Group(terminal.sentences(sentences(diff), tone(diff)), *map(terminal.table, shown))
