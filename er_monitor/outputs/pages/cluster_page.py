"""Present the explanation of one cluster, on a page or in the terminal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Group

from er_monitor.analysis.explanation.explain import Contradiction, Drawing, Explanation, JoinedPair, Step
from er_monitor.analysis.explanation.repairs import Preview
from er_monitor.core.detector.alerts import Alert, moment
from er_monitor.outputs.charts import PALETTE, RED, Chart, escape_label, figure, line
from er_monitor.outputs.formatting import NOTHING, count, counted, highest, pair_score, sizes, timestamp
from er_monitor.outputs.pages import causes_page
from er_monitor.outputs.tables import RecordId, Table
from er_monitor.outputs.terminal import sentences, sparkline, table


@dataclass(frozen=True)
class RepairInstruction:
    """Tells a user how to add a repair to one of a live monitor's sources."""

    source: str
    query: str  # what to add to the address of the download
    advice: str
    command: str


def story(explanation: Explanation) -> str:
    """Describe the cluster's size and links, and when it became outsized."""
    records = counted(explanation.size, "record")
    links = explanation.links - explanation.assigned
    if not explanation.assigned or explanation.size == 1:
        text = f"It holds {records}, joined by {counted(links, 'link')}."
    elif links:
        text = f"It holds {records}, joined by {counted(links, 'link')} and by cluster labels."
    else:
        text = f"It holds {records} under one label. A table of clusters has no links to show how they came together."
    runaway, alert = explanation.runaway, explanation.alert
    if runaway and alert and alert.opened_at:  # so that no page gives two answers to "when"
        runaway = Step(alert.opened_at, explanation.opened_time, alert.opened_size)
    if runaway:
        when = moment(runaway.position, runaway.time)
        text += f" It became suspect at {when}, on reaching {runaway.size:,} records."
    return text


def gold(explanation: Explanation) -> str:
    """Describe the cluster's EC. Empty if none of its records is labelled."""
    if not (gold := explanation.gold):
        return ""
    bound = "at least " if gold.ec_is_lower_bound else ""
    text = (
        f"Its Entity Composition (EC), the number of real entities in it, is {bound}{gold.ec:,}: "
        f"{gold.labelled:,} of {explanation.size:,} records are labelled in the gold."
    )
    return text + (f" The other {gold.known_foreign:,} belong to none of those entities." if gold.known_foreign else "")


def summary(found: Explanation) -> list[str]:
    """Return the heading and the lines under it. Some lines may be empty."""
    unlisted = found.suspected and not found.alert
    return [
        f"The cluster of {found.record}",
        story(found),
        "It is a suspected black hole, but so many are that it has no alert." if unlisted else "",
        causes_page.headline(found.causes),
        gold(found),
        found.limit or "",
    ]


def pipeline_change(found: Explanation) -> list[str]:
    """Say what to change in the pipeline so that the fault does not come back. Empty if the cluster shows none."""
    lines = []
    if found.kept_apart:
        lines.append(
            "Make the pipeline honour the pairs to keep apart when it clusters, and not only when it compares."
        )
    if found.causes:
        return [*lines, causes_page.remedy(found.causes[0])]
    if not found.suspected or lines:
        return lines
    if found.lacks_fields:
        return [causes_page.NO_FIELDS_MATCH]
    if found.hubs and 2 * found.hubs[0].degree >= found.size > 10 and found.links < 2 * found.size:
        hub = found.hubs[0]
        lines.append(f"The record {hub.record} is linked to {hub.degree:,} others. If it is a placeholder, exclude it.")
    if not found.parts:
        looked = "No one rule holds it together. " if found.searched else ""
        return [*lines, f"{looked}With `--records`, the value that holds it together would be named here, if one does."]
    loose = "No one value or rule holds it together, so the threshold may be too loose: `sweep` compares others."
    return lines or [loose]


def tone(found: Explanation) -> str:
    """Return the CSS class of the summary. It is "good" only if links or labels were examined, and show no fault."""
    if found.suspected:
        return "bad"
    if (
        found.causes
        or found.ec > 1
        or _is_fragment(found)
        or (found.gold and found.gold.known_foreign)
        or found.notices
    ):
        return "warn"
    looked = found.links > found.assigned or (found.gold and not found.gold.ec_is_lower_bound)
    return "good" if looked and not (found.alert or found.outsized or found.contradictions) else "plain"


def _is_fragment(found: Explanation) -> bool:
    return any(neighbour.same_entity for neighbour in found.neighbours)


def status(alert: Alert) -> str:
    """Return "suspected", "confirmed" or "acknowledged"."""
    return alert.status if alert.firing else "acknowledged"


def _outcome(repair: Preview) -> str:
    outcome = NOTHING if repair.resolves is None else "resolves" if repair.resolves else "stays open"
    more = (repair.suspect_parts or 1) - 1
    return f"{outcome}, and up to {more:,} more open" if more else outcome


def advice(found: Explanation) -> str:
    """Say what the recommended repair would do to the alert."""
    repair = next((each for each in found.repairs if each.recommended), None)
    if not repair:
        return "None is recommended: the cluster does not fall into clear groups, and no label shows a fault."
    if repair.resolves is None:
        effect = "Whether repair 1 resolves the alert is unknown, as only a part was studied. " if found.alert else ""
    elif repair.resolves:
        effect = "Repair 1 leaves no suspect part, so it resolves the alert. "
    else:
        effect = "Repair 1 will not resolve the alert: one part stays suspect. Look at that part again afterwards. "
    if repair.true_links_cut is not None and found.gold and not found.gold.ec_is_lower_bound:
        return effect.strip()
    return effect + "Black holes seldom have one culprit. Any repair may cut some true links too."


def repairs(found: Explanation) -> Table:
    """Tabulate the repairs with their previews."""
    with_gold = found.gold is not None
    labelled = any(repair.true_links_cut is not None for repair in found.repairs)
    judged = any(repair.resolves is not None for repair in found.repairs)
    rows: list[Sequence[str]] = [
        [
            f"{r.number}. {r.description}{' (recommended)' if r.recommended else ''}",
            count(r.links_cut),
            *([count(r.true_links_cut)] if labelled else []),
            sizes(r.sizes, r.parts),
            *([count(highest(r.ec)), count(highest(r.ed))] if with_gold else []),
            *([_outcome(r)] if judged else []),
        ]
        for r in found.repairs
    ]
    header = ["Repair", ">Links cut", *([">Known true"] if labelled else []), "Sizes left"]
    header += ([">Top EC", ">Top ED"] if with_gold else []) + (["The alert"] if judged else [])
    return Table("Repairs", header, rows, advice(found))


def earlier(alert: Alert) -> str:
    """Say what became of an alert that is no longer open."""
    end = f"merged into {alert.merged_into}" if alert.merged_into else "resolved"
    return (
        f"It opened at {moment(alert.opened_at, alert.opened_time)}, "
        f"and {end} at {moment(alert.resolved_at or 0, alert.resolved_time)}. "
        f"The largest size recorded for it was {counted(alert.size, 'record')}, which is what the list of alerts shows."
    )


def _path(joined: Contradiction | JoinedPair) -> str:
    return " \N{RIGHTWARDS ARROW} ".join(joined.path) + (" ..." if joined.path_links >= len(joined.path) else "")


def kept_apart(found: Explanation) -> Table:
    """Tabulate the pairs of --keep-apart that the cluster joins, each with its path."""
    rows: list[Sequence[str]] = [[pair.left, pair.right, _path(pair)] for pair in found.kept_apart]
    return Table("Records that must be kept apart", ["Record", "Record", "The path that joins them"], rows)


def neighbours(found: Explanation) -> list[Table]:
    """Tabulate the nearest other clusters, and the rejected decisions that keep this one apart from them."""
    with_gold = any(each.same_entity is not None for each in found.neighbours)
    clusters: list[Sequence[str]] = [
        [
            RecordId(each.record),
            count(each.size),
            *([count(each.same_entity)] if with_gold else []),
            count(each.rejected_pairs),
            pair_score(each.decisions[0].score) if each.decisions else "never compared",
        ]
        for each in found.neighbours
    ]
    header = ["Cluster of", ">Records", *([">Of the same entity"] if with_gold else []), ">Rejected", ">Best score"]
    decisions: list[Sequence[str]] = [
        [decision.left, RecordId(decision.right), each.record, pair_score(decision.score), count(decision.position)]
        for each in found.neighbours[:5]
        for decision in each.decisions[:3]
    ]
    return [
        Table(
            "The nearest other clusters", header, clusters, "If this cluster is a fragment, the rest is likely here."
        ),
        Table(
            "Rejected decisions between them", ["Member", "Record", "In the cluster of", ">Score", ">Event"], decisions
        ),
    ]


def evidence(found: Explanation, most: int = 5) -> list[Table]:
    """Tabulate the largest merges, hubs, gold entities and contradictions, with up to `most` rows each."""
    timed = any(merge.time is not None for merge in found.merges)
    merges: list[Sequence[str]] = [
        [
            count(m.position),
            *([timestamp(m.time)] if timed else []),
            m.left,
            m.right,
            pair_score(m.score),
            f"{m.left_size:,} + {m.right_size:,}",
        ]
        for m in found.merges[:most]
    ]
    when = [">Event", "Time"] if timed else [">Event"]
    entities = found.gold.entities if found.gold else []
    paths: list[Sequence[str]] = [[pair_score(c.score), _path(c)] for c in found.contradictions[:most]]
    return [
        Table("Largest merges", [*when, "Record", "Record", ">Score", ">Sizes"], merges),
        Table("Hubs", ["Record", ">Links"], [[hub.record, count(hub.degree)] for hub in found.hubs[:most]]),
        Table(
            "Gold entities inside",
            ["Entity", ">Records", ">ED"],
            [[e.entity, count(e.records), count(e.ed)] for e in entities[:most]],
            "ED is the number of clusters that an entity is spread over.",
        ),
        Table(
            "Contradictions",
            [">Score", "The two ends were rejected, yet this path joins them"],
            paths,
            f"Rejected pairs inside: {found.rejected_pairs:,}.",
        ),
    ]


def charts(found: Explanation) -> list[Chart]:
    """Return the chart of growth, if that is known, and the drawing of links, if there is one."""
    growth = [_growth(found)] if found.growth else []
    return [*growth, _links(found.drawing, found.size)] if found.drawing else growth


def _growth(found: Explanation) -> Chart:
    growth = [*found.growth, Step(found.position, None, found.size)]
    steps = line([step.position for step in growth], [step.size for step in growth], RED, shape="hv")
    return Chart(
        "Growth",
        "Its largest part, as the links that still stand were made.",
        figure([steps], "Events", "Records", yaxis={"rangemode": "tozero"}),
    )


def _links(drawing: Drawing, size: int) -> Chart:
    points = drawing.points
    common = [group for group, _ in Counter(drawing.groups).most_common() if group >= 0]
    colours = dict(zip(common, PALETTE, strict=False))
    x, y = (
        [value for one, other in drawing.edges for value in (points[one][axis], points[other][axis], None)]
        for axis in (0, 1)
    )
    members = {
        "x": [point[0] for point in points],
        "y": [point[1] for point in points],
        "text": list(map(escape_label, drawing.names)),
        "hoverinfo": "text",
        "mode": "markers",
        "marker": {
            "size": 7,
            "color": [colours.get(group, "#b9c0c9") for group in drawing.groups],
            "line": {"color": "white", "width": 0.5},
        },
    }
    hidden = {"visible": False}
    part = f"The {len(points):,} nearest of its records" if len(points) < size else "Its records"
    return Chart(
        "Links",
        f"{part}, coloured by {drawing.by}. All but the {len(PALETTE)} largest groups are grey.",
        figure([line(x, y, "#c3cad3", width=0.6) | {"hoverinfo": "skip"}, members], "", "", xaxis=hidden, yaxis=hidden),
    )


def text(found: Explanation) -> Group:
    """Render the explanation for the terminal."""
    alert = found.alert
    change = " ".join(pipeline_change(found))
    growth = [point.size for point in found.growth]
    return Group(
        sentences(
            [
                *summary(found),
                f"In the pipeline: {change}" if change else "",
                f"Alert {alert.id}, {status(alert)}: {'; '.join(alert.reasons)}." if alert else "",
                f"Growth, merge by merge: {sparkline(growth[:: -(-len(growth) // 50)])}" if len(growth) > 1 else "",
            ],
            tone(found),
        ),
        table(kept_apart(found)),
        table(causes_page.causes(found.causes)),
        *map(table, neighbours(found)),
        table(causes_page.conflicts(found.conflicts)),
        table(causes_page.members(found.parts, found.size, most=12, most_fields=5, width=30)),
        table(causes_page.rates(found.fields)),
        *map(table, evidence(found)),
        table(repairs(found)),
    )
