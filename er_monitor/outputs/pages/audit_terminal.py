"""The summary of one monitor in a terminal."""

from rich.console import Group
from rich.text import Text

from er_monitor.analysis.labelled import Fragmented
from er_monitor.analysis.listing import Cluster
from er_monitor.analysis.summary import Summary
from er_monitor.core.snapshot import Snapshot
from er_monitor.outputs.pages import audit_page as page
from er_monitor.outputs.pages.audit_page import ec_caveat
from er_monitor.outputs.terminal import histogram, sentences, sparkline, table
from er_monitor.outputs.words import share


def _style(now: Snapshot) -> str:
    return "bold red" if now.black_holes else "bold yellow" if now.drifting else "bold green"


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
        sentences([page.headline(now), *page.sentences(now), scores], _style(now)),
        table(page.alerts(now, 8)),
        _composition(now),
        histogram(
            "Entity Distribution: entities, by the clusters they are spread over",
            now.gold.ed if now.gold else {},
            "magenta",
        ),
        Group() if now.gold else histogram("Clusters, by their records", now.sizes, "blue"),
        table(page.accuracy(now)),
        table(page.non_matches(now)),
        table(page.clusters("Worst clusters", worst)),
        table(page.fragmented(entities[:3])),
    )


def live(now: Snapshot, story: str, largest: list[int]) -> Group:
    """One frame of the demo."""
    figures = (
        f"{now.position:,} events   {now.records:,} records   {now.clusters:,} clusters   rolling AUC "
        f"{share(now.curves.rolling_auc)}"
    )
    return Group(
        sentences([page.headline(now), story, figures], _style(now)),
        Text.assemble(
            f"Largest cluster {now.largest_cluster:>5,}  ",
            (sparkline(largest), "red" if now.black_holes else "green"),
        ),
        _composition(now),
    )
