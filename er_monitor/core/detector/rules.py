"""Names and reasons of the black-hole rules. The rules are in `compiled/black_hole_rules.py`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled import black_hole_rules
from er_monitor.core.compiled.state import NEVER, ONE_GROUP
from er_monitor.core.graph import Graph
from er_monitor.errors import quoted
from er_monitor.options import Settings

SUSPECTED, CONFIRMED = "suspected", "confirmed"

# The bit (the *sign*) of each rule, by the name that --disable-rule or its own option has. Checkpoints store names.
SIGNS = {
    "many-entities": black_hole_rules.MANY_ENTITIES,
    "answers": black_hole_rules.ANSWERED,
    "max-size": black_hole_rules.OVER_MAX_SIZE,
    "duplicate-free": black_hole_rules.REPEATED_SOURCE,
    "one-per-entity": black_hole_rules.OVER_LIMIT,
    "hub": black_hole_rules.HUB,
    "never-compared": black_hole_rules.NEVER_COMPARED,
    "known-foreign": black_hole_rules.FOREIGN,
    "far-off-tail": black_hole_rules.OFF_TAIL,
    "contradicted": black_hole_rules.CONTRADICTED,
}

# A cluster is outsized from TIMES_USUAL times the 90th-percentile size of matched clusters. The rule "contradicted"
# applies from TIMES_DENSE times that of densely linked clusters. `benchmarks/detection.py` chooses both.
TIMES_USUAL = 3.5
TIMES_DENSE = 4.0

HUB_NAMED = "the hub {}"  # the only words of a reason that hold an id


class ReasonDetails(NamedTuple):
    """What a cluster's reasons mention, other than the counts in its evidence row."""

    hub: str
    hub_links: int
    repeated_source: str = ""
    broken_fields: Sequence[tuple[str, int]] = ()  # each with its number of distinct values
    answers_reason: str = ""


def names_of(signs: int) -> list[str]:
    """List the names of the rules whose bits are set in `signs`."""
    return [name for name, bit in SIGNS.items() if signs & bit]


def signs_named(names: Iterable[str]) -> int:
    """Return the bit mask of the rules with these names."""
    return sum(SIGNS[name] for name in names)


def fill_rules(rules: np.record, settings: Settings) -> None:
    """Write the settings of the rules into a RULES_ROW, for the kernels to read."""
    rules["enabled"] = signs_named(SIGNS.keys() - settings.disable_rule)
    rules["max_ec"], rules["max_size"] = settings.max_ec, settings.max_size or NEVER
    rules["complete_gold"] = settings.complete_gold
    rules["times_usual"], rules["times_dense"] = TIMES_USUAL, TIMES_DENSE


def status_of(signs: int) -> str:
    """Return CONFIRMED if gold or answers are among the signs, and otherwise SUSPECTED."""
    return CONFIRMED if signs & (black_hole_rules.MANY_ENTITIES | black_hole_rules.ANSWERED) else SUSPECTED


def reasons_for(graph: Graph, cluster: int, hub: int) -> tuple[str, ...]:
    """Return the reasons why a tracked cluster is flagged. `hub` is the number of its best-linked member."""
    evidence = graph.evidence(cluster)
    declared = graph.declared
    details = ReasonDetails(
        hub=graph.ids.name(hub),
        hub_links=int(graph.state.records[hub]["links"]),
        repeated_source=declared.repeated_source(cluster) if evidence["repeats"] else "",
        broken_fields=declared.broken_fields(cluster) if evidence["excess"] else (),
        answers_reason=graph.findings[evidence["answer_set"] - 1].reason if evidence["answer_set"] else "",
    )
    return describe_reasons(evidence, graph.norms, graph.settings, details)


def describe_reasons(
    evidence: np.record, norms: np.record, settings: Settings, details: ReasonDetails
) -> tuple[str, ...]:
    """Put an evidence row's `held_signs` into words, most certain first. No reason holds a field's value."""
    signs = int(evidence["margin_rules"])
    return (*_declared_reasons(evidence, signs, settings, details), *_size_reasons(evidence, signs, norms, details))


def _declared_reasons(evidence: np.record, signs: int, settings: Settings, details: ReasonDetails) -> Iterator[str]:
    size = int(evidence["records"])
    if signs & black_hole_rules.MANY_ENTITIES:
        yield (
            f"gold shows at least {evidence['entities']:,} entities in it "
            f"({evidence['labelled']:,} of its {size:,} records are labelled)"
        )
    if signs & black_hole_rules.ANSWERED:
        yield details.answers_reason
    if signs & black_hole_rules.OVER_MAX_SIZE:
        yield f"it holds {size:,} records, over the declared maximum of {settings.max_size:,}"
    if signs & black_hole_rules.REPEATED_SOURCE:
        yield f"it holds two or more records of {quoted(details.repeated_source)}, a source declared duplicate-free"
    if signs & black_hole_rules.OVER_LIMIT:
        for field, count in details.broken_fields:
            most = settings.limits[field]
            yield f"it holds {count:,} distinct values of {quoted(field)}, over the declared limit of {most:,}"


def _size_reasons(evidence: np.record, signs: int, norms: np.record, details: ReasonDetails) -> Iterator[str]:
    size = int(evidence["records"])
    if signs & (
        black_hole_rules.HUB | black_hole_rules.NEVER_COMPARED | black_hole_rules.FOREIGN | black_hole_rules.OFF_TAIL
    ):
        yield _size_comparison(size, int(norms["usual"]), "matched")
    elif signs & black_hole_rules.CONTRADICTED:
        yield _size_comparison(size, int(norms["dense_usual"]), "densely linked")
    if signs & black_hole_rules.HUB:
        yield f"{HUB_NAMED.format(quoted(details.hub))} is linked to {details.hub_links:,} of its records"
    if signs & (black_hole_rules.NEVER_COMPARED | black_hole_rules.CONTRADICTED):
        groups = evidence["groups"] / ONE_GROUP
        yield f"it chains about {groups:,.0f} or more groups of records that were never compared with each other"
    if signs & black_hole_rules.CONTRADICTED:
        rejected, links = int(evidence["rejected"]), int(evidence["links"])
        yield f"the matcher itself rejected {rejected:,} of the {rejected + links:,} pairs that it compared inside it"
    if signs & black_hole_rules.FOREIGN:
        yield f"{size - evidence['labelled']:,} of its records are known to be foreign to the gold entities in it"
    if signs & black_hole_rules.OFF_TAIL and norms["tail_end"]:
        yield "it lies far off the tail that this run's other large clusters form"


def _size_comparison(size: int, usual: int, kind: str) -> str:
    return (
        f"it holds {size:,} records, {size / usual:,.1f} times the usual size "
        f"(9 in 10 {kind} clusters hold at most {usual:,})"
    )
