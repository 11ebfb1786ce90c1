"""The terminal output of `replay` and of the demo."""

from rich.console import Group
from rich.text import Text

from er_monitor.analysis.measures.gold_overlap import FragmentedEntity
from er_monitor.analysis.overview.cluster_lists import ListedCluster
from er_monitor.analysis.overview.summary import Summary
from er_monitor.core.snapshot import Snapshot
from er_monitor.outputs.formatting import share
from er_monitor.outputs.pages import accuracy_page, causes_page, groups_page, notices_and_inputs, suspects_page
from er_monitor.outputs.pages import summary_page as page
from er_monitor.outputs.pages.summary_page import ec_caveat
from er_monitor.outputs.terminal import histogram, sentences, sparkline, table


def _composition(snapshot: Snapshot) -> Group:
    return histogram(
        "Entity Composition (EC): how many real entities each cluster holds",
        snapshot.gold.ec if snapshot.gold else {},
        "blue",
        ("Entities", "Clusters"),
        f"Anything above 1 is a false merge. {ec_caveat(snapshot)}".strip(),
    )


def summary(result: Summary, worst: list[ListedCluster], entities: list[FragmentedEntity]) -> Group:
    """Return everything that `replay` prints, given the summary, the worst clusters and the most fragmented
    entities.
    """
    auc = result.curves.overall.auc()
    scores = (
        f"AUC is {auc:.3f} over {result.curves.judged:,} decisions that the gold can judge, and "
        f"{share(result.curves.rolling_auc)} over the latest {min(result.curves.judged, result.curves.window):,}. "
        "It says how well the scores rank true pairs above false ones: 1 is perfect, and 0.5 is chance."
        if auc is not None
        else ""
    )
    accuracy = accuracy_page.tables(result)
    return Group(
        sentences(
            [page.headline(result, result.context), *page.sentences(result), scores], page.tone(result, result.context)
        ),
        table(notices_and_inputs.notices(result.notices)),
        table(page.alerts(result, 8)),
        *map(table, causes_page.run_tables(page.current_causes(result))),
        _composition(result),
        histogram(
            "Entity Distribution (ED): how many clusters each real entity is spread over",
            result.gold.ed if result.gold else {},
            "magenta",
            ("Clusters", "Entities"),
            "Anything above 1 is a missed match.",
        ),
        Group() if result.gold else histogram("Cluster sizes", result.sizes, "blue", ("Records", "Clusters")),
        *map(table, accuracy),
        Text(accuracy_page.MEASURES_EXPLAINED, "dim") if accuracy else Group(),
        table(groups_page.table(result.groups)),
        table(page.non_matches(result)),
        table(page.clusters("Worst clusters", worst)),
        table(suspects_page.table(result.ranked_suspects)),
        table(page.fragmented(entities[:3])),
        table(notices_and_inputs.inputs(result.inputs)),
    )


def live(snapshot: Snapshot, story: str, largest: list[int]) -> Group:
    """Return one frame of the demo. `story` is its caption, and `largest` the history of the largest cluster's size."""
    figures = (
        f"{snapshot.position:,} events   {snapshot.records:,} records   {snapshot.clusters:,} clusters   rolling AUC "
        f"{share(snapshot.curves.rolling_auc)}"
    )
    return Group(
        sentences([page.headline(snapshot), story, figures], page.tone(snapshot)),
        Text.assemble(
            f"Largest cluster {snapshot.largest_cluster:>5,}  ",
            (sparkline(largest), "red" if snapshot.black_holes else "green"),
        ),
        _composition(snapshot),
    )
