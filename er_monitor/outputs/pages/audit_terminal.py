"""The summary of one monitor in a terminal."""

from rich.console import Group
from rich.text import Text

from er_monitor.analysis.labelled import Fragmented
from er_monitor.analysis.listing import Cluster
from er_monitor.analysis.summary import Summary
from er_monitor.core.snapshot import Snapshot
from er_monitor.outputs.pages import audit_page as page
from er_monitor.outputs.pages import causes_page, groups_page, reading_page
from er_monitor.outputs.pages.audit_page import ec_caveat
from er_monitor.outputs.terminal import histogram, sentences, sparkline, table
from er_monitor.outputs.words import share


def _composition(now: Snapshot) -> Group:
    return histogram(
        "Entity Composition: clusters, by the entities in them",
        now.gold.ec if now.gold else {},
        "blue",
        ec_caveat(now),
    )


def summary(now: Summary, worst: list[Cluster], entities: list[Fragmented]) -> Group:
    """All that `replay` prints."""
    auc = now.curves.overall.auc()
    scores = (
        f"AUC is {auc:.3f} over {now.curves.judged:,} judged decisions, and "
        f"{share(now.curves.rolling_auc)} over the latest {min(now.curves.judged, now.curves.window):,}."
        if auc is not None
        else ""
    )
    return Group(
        sentences([page.headline(now, now.context), *page.sentences(now), scores], page.tone(now, now.context)),
        table(reading_page.notices(now.notices)),
        table(page.alerts(now, 8)),
        *map(table, causes_page.run_tables(now.causes)),
        _composition(now),
        histogram(
            "Entity Distribution: entities, by the clusters they are spread over",
            now.gold.ed if now.gold else {},
            "magenta",
        ),
        Group() if now.gold else histogram("Clusters, by their records", now.sizes, "blue"),
        *map(table, page.accuracy_tables(now)),
        table(groups_page.table(now.groups)),
        table(page.non_matches(now)),
        table(page.clusters("Worst clusters", worst)),
        table(page.large(now)),
        table(page.fragmented(entities[:3])),
        table(reading_page.inputs(now.inputs)),
    )


def live(now: Snapshot, story: str, largest: list[int]) -> Group:
    """One frame of the demo."""
    figures = (
        f"{now.position:,} events   {now.records:,} records   {now.clusters:,} clusters   rolling AUC "
        f"{share(now.curves.rolling_auc)}"
    )
    return Group(
        sentences([page.headline(now), story, figures], page.tone(now)),
        Text.assemble(
            f"Largest cluster {now.largest_cluster:>5,}  ",
            (sparkline(largest), "red" if now.black_holes else "green"),
        ),
        _composition(now),
    )
