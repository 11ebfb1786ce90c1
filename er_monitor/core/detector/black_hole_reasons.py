"""Names and reasons of the black-hole rules. The rules are in `compiled/black_hole_rules.py`."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled import black_hole_rules
from er_monitor.core.compiled.state import NEVER, ONE_GROUP
from er_monitor.core.detector.joining_path import joining_path
from er_monitor.core.graph import Graph
from er_monitor.errors import quoted
from er_monitor.model import LABEL_PREFIX
from er_monitor.options import Settings

SUSPECTED, CONFIRMED = "suspected", "confirmed"

# The bit (the *sign*) of each rule, by the name that --disable-rule or its own option has. Checkpoints store names.
SIGNS = {
    "many-entities": black_hole_rules.MANY_ENTITIES,
    "answers": black_hole_rules.ANSWERED,
    "max-size": black_hole_rules.OVER_MAX_SIZE,
    "duplicate-free": black_hole_rules.REPEATED_SOURCE,
    "one-per-entity": black_hole_rules.OVER_LIMIT,
    "keep-apart": black_hole_rules.KEPT_APART,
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

# Only the reasons that begin with these words hold ids, each as `quoted` writes it.
_HUB = "the hub "
_KEPT_APART = "it joins records that must be kept apart: "

PATH_NAMED = 12  # a reason names at most this many records of a path
_USUAL_SIZE = re.compile(r"it holds .+ times the usual size \(9 in 10 (.+) clusters hold at most ([\d,]+)\)")


class ReasonDetails(NamedTuple):
    """What a cluster's reasons mention, other than the counts in its evidence row."""

    hub: str
    hub_links: int
    repeated_source: str = ""
    broken_fields: Sequence[tuple[str, int]] = ()  # each with its number of distinct values
    answers_reason: str = ""
    apart_reason: str = ""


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
        answers_reason=graph.findings[evidence["answer_set"] - 1].reason if evidence["answer_set"] > 0 else "",
        apart_reason=_apart_reason(graph, cluster) if evidence["joined_apart"] else "",
    )
    return describe_reasons(evidence, graph.norms, graph.settings, details)


def _apart_reason(graph: Graph, cluster: int) -> str:
    """Name the first pair, by id, that must be kept apart and is in this cluster, and the links that join it."""
    pairs = graph.declared.joined_pairs(graph.state.records, cluster)
    left, right = min(map(sorted, zip(*(graph.ids.names().take(end).to_pylist() for end in pairs), strict=True)))
    path = joining_path(graph, left, right)
    if not path or len(path) > PATH_NAMED:
        how = "by a path that `explain` shows"
    elif path[1].startswith(LABEL_PREFIX) and len(path) == 3:
        how = "under one cluster label"
    else:
        steps = ("a cluster label" if name.startswith(LABEL_PREFIX) else quoted(name) for name in path)
        how = "by the path " + " - ".join(steps) if len(path) > 2 else "by a direct link"
    more = f" ({pairs.shape[1]:,} such pairs in all)" if pairs.shape[1] > 1 else ""
    return f"{_KEPT_APART}{quoted(left)} and {quoted(right)}, {how}{more}"


def without_ids(reasons: Iterable[str], erased: Collection[str]) -> list[str]:
    """Return an alert's reasons with these ids taken out."""
    cleaned = []
    for reason in reasons:
        if reason.startswith((_KEPT_APART, _HUB)):
            for name in map(quoted, erased):
                reason = reason.replace(_HUB + name, "an erased hub").replace(name, "an erased record")
        cleaned.append(reason)
    return cleaned


def with_size(reasons: Sequence[str], old: int, new: int) -> tuple[str, ...]:
    """Return the reasons of a cluster of `old` records as they read at `new`. This is cheaper than `reasons_for`."""

    def resized(reason: str) -> str:
        if usual := _USUAL_SIZE.fullmatch(reason):
            return _size_comparison(new, int(usual[2].replace(",", "")), usual[1])
        return re.sub(rf"(^it holds|\d of its) {old:,} records", rf"\1 {new:,} records", reason)

    return tuple(reasons if old == new else map(resized, reasons))


def describe_reasons(
    evidence: np.record, norms: np.record, settings: Settings, details: ReasonDetails
) -> tuple[str, ...]:
    """Put an evidence row's `margin_rules` into words, most certain first. No reason holds a field's value."""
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
    if signs & black_hole_rules.KEPT_APART:
        yield details.apart_reason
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
        yield f"{_HUB}{quoted(details.hub)} is linked to {details.hub_links:,} of its records"
    if signs & (black_hole_rules.NEVER_COMPARED | black_hole_rules.CONTRADICTED):
        groups = evidence["groups"] / ONE_GROUP
        yield f"it chains about {groups:,.0f} or more groups of records that were never compared with each other"
    if signs & black_hole_rules.CONTRADICTED:
        rejected, links = int(evidence["rejected"]), int(evidence["links"])
        yield f"the matcher itself rejected {rejected:,} of the {rejected + links:,} pairs that it compared inside it"
    if signs & black_hole_rules.FOREIGN:
        yield f"{size - evidence['labelled']:,} of its records belong to none of the gold entities in it"
    if signs & black_hole_rules.OFF_TAIL and norms["tail_end"]:
        yield "it is far larger than the sizes of this run's other large clusters would predict"


def _size_comparison(size: int, usual: int, kind: str) -> str:
    return (
        f"it holds {size:,} records, {size / usual:,.1f} times the usual size "
        f"(9 in 10 {kind} clusters hold at most {usual:,})"
    )
