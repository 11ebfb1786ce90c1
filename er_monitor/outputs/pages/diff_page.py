"""The sentences, tables and charts of `diff`, for its report and for the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap
from string import ascii_uppercase
from typing import Self

from rich.console import Group

from er_monitor.analysis.causes.results import Cause
from er_monitor.analysis.comparison.cluster_ids import IdChanges
from er_monitor.analysis.comparison.cluster_overlap import ChangedGroups
from er_monitor.analysis.comparison.diff import Diff
from er_monitor.analysis.comparison.split_examples import SplitMember
from er_monitor.analysis.overview.summary import Summary
from er_monitor.analysis.overview.verdict import OK, UNKNOWN
from er_monitor.analysis.questions.change_estimates import ChangeEstimates
from er_monitor.json_conversion import Json
from er_monitor.notices import Notice
from er_monitor.outputs import terminal
from er_monitor.outputs.charts import Chart, bars
from er_monitor.outputs.formatting import (
    EC_MEANING,
    ED_MEANING,
    MEASURE_NAMES,
    NOTHING,
    count,
    counted,
    highest,
    interval,
    sentence,
    share,
    signed,
    sizes,
)
from er_monitor.outputs.pages import causes_page, notices_and_inputs
from er_monitor.outputs.pages.summary_page import clusters, fragmented
from er_monitor.outputs.tables import Table

FIELDS_SHOWN = 6
FIELD_WIDTH = 40


def _groups_by_shape(diff: Diff) -> dict[str, ChangedGroups]:
    return {"merged": diff.merged, "split": diff.split, "regrouped": diff.regrouped}


def tone(diff: Diff) -> str:
    """Choose the headline's colour. Green needs a known release verdict, lasting ids, and an AFTER that is `ok`."""
    if diff.regression:
        return "bad"
    ids_scrambled = diff.ids and (diff.ids.reused or (diff.ids.moved_records and not diff.changed))
    return "good" if diff.verdict != UNKNOWN and diff.after.verdict == OK and not ids_scrambled else "warn"


def _cause_of_new_black_holes(diff: Diff) -> Cause | None:
    by_alert = diff.after.causes.by_alert
    return next((by_alert[str(hole.alert)] for hole in diff.new_black_holes if hole.alert in by_alert), None)


def _id_sentence(ids: IdChanges) -> str:
    counts = f"{ids.created:,} created, {ids.retired:,} retired, {ids.reused:,} reused for other records"
    return f"Cluster ids: {counted(ids.moved_records, 'record')} moved to another; {counts}."


def sentences(diff: Diff) -> list[str]:
    """Word the release verdict, its reasons and causes, and the size of the change."""
    against = [each.removeprefix("though ") for each in diff.verdict_reasons if each.startswith("though ")]
    grounds = [each for each in diff.verdict_reasons if not each.startswith("though ")]
    headline = "Regression" if diff.regression and diff.verdict == UNKNOWN else diff.verdict.title()
    lines = [f"{headline}: {'; '.join(grounds)}."]
    if against:
        lines.append(f"Against that: {'; '.join(against)}.")
    if cause := _cause_of_new_black_holes(diff):
        lines.append(causes_page.headline([cause], ", for the largest new black hole that has one"))
    if diff.causes:
        lines.append(f"The likeliest cause of the lost merges is that {diff.causes[0].describe()}.")
    if diff.ids and (diff.changed or diff.ids.moved_records):
        lines.append(_id_sentence(diff.ids))
    if all(diff.names):
        lines.append(f"BEFORE is {diff.names[0]}. AFTER is {diff.names[1]}.")
    if diff.after.verdict != OK:
        lines.append(sentence(f"in AFTER, {diff.after.verdict_reasons[0]}"))
    return lines + _size_sentences(diff) if diff.changed else lines


def _size_sentences(diff: Diff) -> list[str]:
    records, merges = diff.records, diff.merges
    shapes = ", ".join(f"{groups.count:,} {shape}" for shape, groups in _groups_by_shape(diff).items())
    lines = [
        f"Merges: {merges.lost_count:,} lost ({percent(merges.lost)} of BEFORE's), and {merges.gained_count:,} gained "
        f"({percent(merges.gained)}).",
        f"{counted(diff.unchanged, 'cluster')} stayed the same. Groups of clusters: {shapes}.",
        f"Both runs hold {counted(records.shared, 'record')}; {records.added:,} were added and "
        f"{records.removed:,} removed.",
    ]
    if records.uncompared:
        lines[-1] += f" AFTER never names {records.uncompared:,} that are in --records, so each is a cluster of one."
    if diff.after.sampled and not diff.after.estimated:
        lines.append(
            "More merging may look better than it is, as the gold misses false merges with unlabelled records."
        )
    if diff.verdict == UNKNOWN and not diff.audited and (merges.lost_count or merges.gained_count):
        lines.append("To judge it, answer the sheet of `questions AFTER --against BEFORE`, and give it as `--answers`.")
    return lines


def percent(value: float | None) -> str:
    """Format a share of the merges or of the records."""
    return NOTHING if value is None else f"{value:.1%}"


def _causes_table(diff: Diff) -> Table:
    rows: list[Sequence[str]] = [[sentence(cause.describe()), f"{cause.share:.0%}"] for cause in diff.causes]
    note = "A lost link is an accepted pair of BEFORE whose records are now apart. It may have several causes."
    return Table("Why merges were lost", ["Cause", ">Share of lost links"], rows, note)


def _field_cell(member: SplitMember, name: str) -> str:
    old, new = (fields.get(name, "") for fields in (member.before, member.after))
    changed = old and old != new and any(member.after.values())
    old, new = (text if len(text) <= FIELD_WIDTH else f"{text[:FIELD_WIDTH]}…" for text in (old, new))
    return f"{old} → {new or '(empty)'}" if changed else new or old or NOTHING


def _splits_table(diff: Diff) -> Table:
    members = [member for example in diff.split_examples for member in example]
    filled = [name for member in members for name, value in (*member.before.items(), *member.after.items()) if value]
    blamed = [cause.name for cause in diff.causes if cause.kind == "field" and cause.name in filled]
    names = list(dict.fromkeys([*map(str, blamed), *filled]))[:FIELDS_SHOWN]
    rows: list[Sequence[str]] = [
        [letter, f"{letter}{member.part}", member.record, *(_field_cell(member, name) for name in names)]
        for letter, example in zip(ascii_uppercase, diff.split_examples, strict=False)
        for member in example
    ]
    note = "An arrow shows a value that differs between the runs." if names else ""
    return Table("Some clusters that split", ["Cluster before", "Cluster after", "Record", *names], rows, note)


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
    note = f"{EC_MEANING} {ED_MEANING}" if diff.after.gold else ""
    note += " EC is a lower bound, as not every record is labelled." if diff.after.sampled else ""
    return [
        clusters("New black holes, in AFTER", diff.new_black_holes),
        _causes_table(diff),
        _splits_table(diff),
        clusters("Mended black holes, as they were in BEFORE", diff.mended_black_holes),
        _answers_table(diff.audited),
        _accuracy_table(diff),
        Table("Shape of the clusters", ["", ">Before", ">After"], shape, note),
        fragmented(diff.shattered_entities, "Entities that are now spread over more clusters"),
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
        Chart("Entity Composition (EC)", f"{EC_MEANING} A move to the right means more false merges.", ec),
        Chart("Entity Distribution (ED)", f"{ED_MEANING} A move to the right means more missed matches.", ed),
    ]


@dataclass(frozen=True)
class DiffContent:
    """All that the page of a diff shows, in a form that JSON can hold."""

    sentences: list[str]
    tone: str
    notices: Sequence[Notice]
    charts: list[Chart]
    tables: list[Table]

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """Rebuild it from what `to_json` made of it."""
        notices = [Notice(**notice) for notice in stored["notices"]]
        charts, tables = list(starmap(Chart, stored["charts"])), list(starmap(Table, stored["tables"]))
        return cls(stored["sentences"], stored["tone"], notices, charts, tables)


def content(diff: Diff) -> DiffContent:
    """Build the content of a diff's page."""
    return DiffContent(sentences(diff), tone(diff), diff.notices, charts(diff), tables(diff))


def text(diff: Diff) -> Group:
    """Render what `diff` prints on a terminal."""
    changes = tables(diff) if diff.changed else []
    shown = [notices_and_inputs.notices(diff.notices), *changes, notices_and_inputs.inputs(diff.inputs)]
    return Group(terminal.sentences(sentences(diff), tone(diff)), *map(terminal.table, shown))
