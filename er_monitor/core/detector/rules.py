"""The black-hole rules. Each takes the evidence on one cluster, and gives its reason or None."""

from collections.abc import Callable
from dataclasses import dataclass

from er_monitor.core.detector.norms import Norms
from er_monitor.errors import quoted
from er_monitor.options import Settings

SUSPECTED, CONFIRMED = "suspected", "confirmed"

STRANGER_GROUPS = 2.0

# A tree has at least a third as many groups as members. Its size is the only sign, and so must be clearer.
TREE_GROUPS = 1 / 3
TREE_TIMES_USUAL = 4

# An open alert holds until its cluster is this far under the limits that opened it.
HYSTERESIS = 0.75


@dataclass(frozen=True)
class Evidence:
    size: int
    norms: Norms
    settings: Settings
    labelled: int = 0
    entities: int = 0  # EC
    groups: float = 1.0  # at least about this many members were never compared with each other
    assigned: bool = False  # whether labels hold it together, so that its comparisons are unknown
    hub: str = ""  # the member with the most links
    hub_number: int = 0
    hub_links: int = 0
    repeated_source: str | None = None
    alerting: bool = False

    @property
    def slack(self) -> float:
        return HYSTERESIS if self.alerting else 1.0

    @property
    def unlabelled(self) -> int:
        return self.size - self.labelled


def many_entities(cluster: Evidence) -> str | None:
    if cluster.entities < cluster.settings.max_ec:
        return None
    return (
        f"gold shows at least {cluster.entities:,} entities in it "
        f"({cluster.labelled:,} of its {cluster.size:,} records are labelled)"
    )


def over_declared_size(cluster: Evidence) -> str | None:
    most = cluster.settings.max_size
    if most is None or cluster.size <= most:
        return None
    return f"it holds {cluster.size:,} records, over the declared maximum of {most:,}"


def duplicate_in_source(cluster: Evidence) -> str | None:
    if cluster.repeated_source is None:
        return None
    return f"it holds two or more records of {quoted(cluster.repeated_source)}, a source declared duplicate-free"


def outsized(cluster: Evidence) -> str | None:
    if cluster.size < cluster.norms.limit * cluster.slack:
        return None
    usual = cluster.norms.usual
    return (
        f"it holds {cluster.size:,} records, {cluster.size / usual:,.1f} times the usual size "
        f"(9 in 10 matched clusters hold at most {usual:,})"
    )


def never_compared(cluster: Evidence) -> str | None:
    """Blocking brings a true entity's records together, however many. A chain joins strangers."""
    if cluster.assigned or cluster.groups < STRANGER_GROUPS * cluster.slack:
        return None
    return f"it chains about {cluster.groups:,.0f} or more groups of records that were never compared with each other"


def has_hub(cluster: Evidence) -> str | None:
    if not never_compared(cluster) or cluster.hub_links < 0.5 * cluster.size or cluster.groups < cluster.size / 4:
        return None
    return f"the hub {quoted(cluster.hub)} is linked to {cluster.hub_links:,} of its records"


def mostly_foreign(cluster: Evidence) -> str | None:
    if not cluster.settings.complete_gold or not 0 < cluster.labelled <= cluster.unlabelled:
        return None
    return f"{cluster.unlabelled:,} of its records are known to be foreign to the gold entities in it"


def ordinary_for_its_kind(cluster: Evidence) -> bool:
    """Whether a matcher that limits its comparisons could have made this of one entity."""
    usual, _, long_tail = cluster.norms
    size = cluster.size / cluster.slack
    if cluster.groups >= TREE_GROUPS * cluster.size:  # best matches only: never being compared means nothing
        return not has_hub(cluster) and size < TREE_TIMES_USUAL * usual
    return long_tail and cluster.size / cluster.groups > 2 * usual / cluster.slack  # a cap on candidates


def cleared_by_gold(cluster: Evidence) -> bool:
    """Even if each unlabelled record were an entity of its own, there would be too few."""
    return cluster.labelled > cluster.unlabelled and cluster.entities + cluster.unlabelled < cluster.settings.max_ec


def verdict(cluster: Evidence) -> tuple[str, tuple[str, ...]] | None:
    """The status and reasons of a black hole, or None for a cluster that gives no cause for alarm."""

    def reasons(*rules: Callable[[Evidence], str | None]) -> tuple[str, ...]:
        return tuple(reason for rule in rules if (reason := rule(cluster)))

    found = reasons(many_entities, over_declared_size, duplicate_in_source)
    # Size alone cries wolf on true giants, so it needs a second sign wherever one can be had.
    if (size := outsized(cluster)) and not cleared_by_gold(cluster) and not ordinary_for_its_kind(cluster):
        signs = reasons(has_hub, never_compared, mostly_foreign)
        if signs or cluster.assigned:
            found += (size, *signs)
    if not found:
        return None
    return CONFIRMED if many_entities(cluster) else SUSPECTED, found
