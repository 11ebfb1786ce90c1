"""Say why a later run lost merges, by following each link of the earlier run to its fate in the later one.

A link is lost if its two records are now in different clusters. It was then either no longer compared, or rejected by
a higher threshold, or given a lower score. Behind that there may be one field, source, segment or rule. Rules are known
by their names in the earlier run, as Splink renumbers its `match_key` when one is dropped.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.analysis.comparison.cluster_overlap import ClusterOverlap
from er_monitor.analysis.comparison.compared_run import LEVEL_PREFIX, ComparedRun
from er_monitor.core.detector.loss_causes import LossCause
from er_monitor.core.gold_judge import pair_keys
from er_monitor.core.view import View
from er_monitor.errors import quoted
from er_monitor.json_conversion import not_in_json
from er_monitor.model import Array

SAMPLE_SIZE = 20_000  # of the lost links, and as many of the kept ones
LISTED = 8
LEAST_SHARE = 0.1  # a cause is listed if it accounts for this share of the lost links
GROUP_CONTRAST = 3  # a source, segment or rule must lose this many times the share of links that others lose

# Of the causes that each account for most of the loss, the one that is furthest upstream goes first.
_KINDS = ("field", "source", "segment", "rule", "threshold", "candidates", "scores")


@dataclass(frozen=True)
class LostMergeCause(LossCause):
    """One reason why merges were lost. docs/releases.md says what `before` and `after` are for each kind.

    Attributes:
        share: The share of the lost links that it accounts for, among those for which that can be told.
    """

    share: float = not_in_json(default=0.0)

    def describe(self, per: str = "link") -> str:
        """Return the cause as a clause for a reader. Its figures count the links of BEFORE, and are no rates."""
        before, after = self.before or 0.0, self.after
        subject = f"the {self.kind} {quoted(self.name)}"
        if self.kind == "field":
            change = "is empty" if self.detail == "empty" else "no longer agrees"
            return f"{subject} {change}: it agrees on {after:.0%} of the lost links, down from {before:.0%}"
        if self.kind == "rule":
            return f"{subject} compares fewer pairs: of its {before:,.0f} {per}s, {after:,.0f} are still compared"
        if self.kind in ("source", "segment"):
            return f"{subject} matches less: of its {before:,.0f} {per}s, {after:,.0f} still hold"
        if self.kind == "candidates":
            return f"pairs are no longer compared: of {before:,.0f} {per}s, {after:,.0f} are still in the output"
        if self.kind == "threshold":
            return f"the threshold rose from {before:g} to {after:g}"
        return f"pairs score lower: the mean of the lost links is {after:.3g}, down from {before:.3g}"


def _links(view: View) -> tuple[Array, Array, Array]:
    """Return the rows of a run's links, and their two ends. A table of clusters ties each record to one member."""
    pairs = view.pairs()
    rows = np.flatnonzero(pairs.since > 0)
    left, right = pairs.left[rows], pairs.right[rows]
    assigned = view.is_label(right)
    if not assigned.all():
        return (rows[~assigned], left[~assigned], right[~assigned]) if assigned.any() else (rows, left, right)
    member = np.zeros(len(view.clusters().size), np.int32)
    member[right] = left
    return rows, left, member[right]


def _find_pairs(view: View, left: Array, right: Array) -> Array:
    """Return the row of the standing decision on each pair of record numbers, or -1."""
    pairs = view.pairs()
    wanted = np.zeros(len(view.clusters().size), bool)
    wanted[left] = wanted[right] = True
    rows = np.flatnonzero(wanted[pairs.left] & wanted[pairs.right] & (pairs.since != 0))
    index = pc.index_in(pair_keys(left, right), pa.array(pair_keys(pairs.left[rows], pairs.right[rows])))
    return np.append(rows, -1)[index.fill_null(-1).to_numpy()]


@dataclass(frozen=True)
class _LinkSample:
    """Links of BEFORE between records of both runs, outside its black holes. Arrays have shape (links,).

    Attributes:
        ids: The ids of all left ends, followed by those of all right ends.
        uncompared: Whether AFTER names one of its ends nowhere.
        lost: Whether its ends are in different clusters of AFTER.
        weight: The number of links that it stands for.
        compared: Whether AFTER has a decision on the pair.
        scores: Its score in each run, or NaN.
        attributes: The attributes of its decision in each run.
    """

    ids: pa.Array
    uncompared: Array
    lost: Array
    weight: Array
    compared: Array
    scores: tuple[Array, Array]
    attributes: tuple[dict[str, pa.Array], dict[str, pa.Array]]

    @classmethod
    def draw(cls, before: ComparedRun, after: ComparedRun, overlap: ClusterOverlap) -> Self:
        old, new = before.view, after.view
        record_after = np.full(len(old.clusters().size), -1, np.int32)
        record_after[overlap.records_before] = overlap.records_after
        cluster_after = np.where(record_after >= 0, new.cluster_of(record_after), -1)
        cluster_after[np.isin(old.cluster_of(np.arange(len(cluster_after))), old.suspects())] = -1
        rows, left, right = _links(old)
        left_cluster, right_cluster = cluster_after[left], cluster_after[right]
        counted = (left_cluster >= 0) & (right_cluster >= 0) & (left != right)
        lost = left_cluster != right_cluster
        strata = np.flatnonzero(counted & lost), np.flatnonzero(counted & ~lost)
        random = np.random.default_rng(0)
        drawn = [random.choice(each, min(len(each), SAMPLE_SIZE), replace=False) for each in strata]
        weights = [np.full(len(some), len(each) / max(1, len(some))) for each, some in zip(strata, drawn, strict=True)]
        chosen = np.concatenate(drawn)
        left, right = left[chosen], right[chosen]

        was = old.pairs(rows[chosen])
        rows_after = _find_pairs(new, record_after[left], record_after[right])
        compared = rows_after >= 0
        now = new.pairs(rows_after[compared])
        score_after, position_after = np.full(len(chosen), np.nan), np.full(len(chosen), -1)
        score_after[compared] = now.score
        position_after[compared] = np.abs(now.since)
        return cls(
            ids=old.names(np.append(left, right)),
            uncompared=after.is_uncompared(record_after[left]) | after.is_uncompared(record_after[right]),
            lost=lost[chosen],
            weight=np.concatenate(weights),
            compared=compared,
            scores=(was.score, score_after),
            attributes=(before.attributes.at(was.since), after.attributes.at(position_after)),
        )

    def count(self, chosen: Array) -> float:
        """Estimate the number of all links that a mask stands for."""
        return float(round(self.weight[chosen].sum()))

    def share_of_lost(self, chosen: Array) -> float:
        return float(chosen[self.lost].mean())

    def ends(self, values: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Split a column that lies beside `ids` into its left and its right ends."""
        return values[: len(self.lost)], values[len(self.lost) :]


def _group_causes(kind: str, ends: list[pa.Array], links: _LinkSample, hit: Array) -> Iterator[LostMergeCause]:
    """Yield the groups that were `hit` far more than others. A link is in the group that any of its `ends` names."""
    coded = pa.concat_arrays([end.cast(pa.string()) for end in ends]).dictionary_encode()
    codes = coded.indices.fill_null(-1).to_numpy().reshape(len(ends), -1)
    named = codes >= 0

    def totals(weights: Array) -> Array:
        return np.bincount(codes[named], np.broadcast_to(weights, codes.shape)[named], len(coded.dictionary))

    def rate(among: Array) -> float:
        return links.weight[among & hit].sum() / links.weight[among].sum() if among.any() else np.inf

    # Other groups may be hit too, so the one that fared best sets the norm, unless it is small.
    large = np.flatnonzero(totals(links.weight) >= LEAST_SHARE / 2 * links.weight.sum())
    norm = min((rate((codes == code).any(axis=0)) for code in large), default=np.inf)
    for code in np.flatnonzero(totals(hit) >= LEAST_SHARE * links.lost.sum()):
        inside = (codes == code).any(axis=0)
        if rate(inside) > GROUP_CONTRAST * min(norm, rate(~inside)):
            unharmed = links.compared if kind == "rule" else ~links.lost
            counts = links.count(inside), links.count(inside & unharmed)
            yield LostMergeCause(kind, coded.dictionary[code].as_py(), *counts, share=links.share_of_lost(inside & hit))


class _Agreement(NamedTuple):
    """How one field compares on each link in one run. All have shape (links,)."""

    level: Array  # float: -1 where a value is empty, 0 where they differ, more as they agree more; NaN if not known
    full: Array  # bool: whether the two values agree fully

    @classmethod
    def of_values(cls, left: pa.Array, right: pa.Array) -> Self:
        empty = np.asarray(pc.or_(pc.equal(left, ""), pc.equal(right, "")))
        level = np.where(empty, -1.0, np.asarray(pc.equal(left, right)))
        return cls(level, level == 1)

    @classmethod
    def of_levels(cls, levels: pa.Array, top: float) -> Self:
        level = np.asarray(levels.cast(pa.float64()))
        return cls(level, level == top)

    def filled_from(self, other: "_Agreement", where: Array) -> "_Agreement":
        """Return a copy that has the other's figures on these links."""
        return _Agreement(np.where(where, other.level, self.level), np.where(where, other.full, self.full))


def _agreement_by_values(links: _LinkSample, run: ComparedRun) -> dict[str, _Agreement]:
    fields = run.fields.fields_of(links.ids)
    return {name: _Agreement.of_values(*links.ends(fields[name].combine_chunks())) for name in fields.column_names}


def _agreement_by_levels(links: _LinkSample) -> tuple[dict[str, _Agreement], dict[str, _Agreement]]:
    """Return the matcher's own levels in each run. Full agreement is the highest level among BEFORE's links."""
    old, new = {}, {}
    for column, levels in links.attributes[0].items():
        if column.startswith(LEVEL_PREFIX):
            name, top = column.removeprefix(LEVEL_PREFIX), max(1, pc.max(levels).as_py() or 1)
            old[name] = _Agreement.of_levels(levels, top)
            new[name] = _Agreement.of_levels(links.attributes[1].get(column, pa.nulls(len(levels))), top)
    return old, new


def _field_cause(name: str, links: _LinkSample, was: _Agreement, now: _Agreement) -> Iterator[LostMergeCause]:
    known = links.lost & ~np.isnan(was.level + now.level)
    fell = known & (now.level < was.level) & ((was.level > 0) | (now.level < 0))
    if fell.sum() >= LEAST_SHARE / 2 * links.lost.sum():
        detail = "empty" if (now.level[fell] < 0).mean() > 0.5 else ""
        agreement = float(was.full[known].mean()), float(now.full[known].mean())
        yield LostMergeCause("field", name, *agreement, detail, share=float(fell.sum() / known.sum()))


def _field_causes(
    links: _LinkSample, before: ComparedRun, after: ComparedRun, may_guess: bool
) -> Iterator[LostMergeCause]:
    """Yield the fields that agree less on the lost links, by the matcher's levels and by the records' values.

    With `may_guess`, a field of which only today's values are known is named if nearly all lost links lack it.
    """
    old_levels, new_levels = _agreement_by_levels(links)
    old_values, new_values = _agreement_by_values(links, before), _agreement_by_values(links, after)
    unknown = _Agreement(np.full(len(links.lost), np.nan), np.zeros(len(links.lost), bool))
    for name in {**old_levels, **new_values}:
        was, now = old_values.get(name, unknown), new_values.get(name, unknown)
        empty = now.level < 0
        if name not in old_levels and np.array_equal(was.level, now.level):
            kept = ~links.lost
            # Weak links often lack fields, so it takes strong evidence for the kept links to stand in for the past.
            if may_guess and kept.any() and links.share_of_lost(empty) >= max(1 - LEAST_SHARE, 2 * empty[kept].mean()):
                agreement = float(now.full[kept].mean()), links.share_of_lost(now.full)
                yield LostMergeCause("field", name, *agreement, "empty", share=links.share_of_lost(empty))
            continue
        # For a record that AFTER never names, the value comes from --records, which may spell it in another way.
        by_values = ~np.isnan(was.level + now.level) & (empty | ~links.uncompared)
        if name not in old_levels:
            yield from _field_cause(name, links, was, unknown.filled_from(now, by_values))
            continue
        by_values &= ~links.compared & (now.level != was.level)
        was = old_levels[name].filled_from(was, by_values)
        yield from _field_cause(
            name, links, was, new_levels[name].filled_from(now, by_values | (empty & ~links.compared))
        )


def _causes(links: _LinkSample, before: ComparedRun, after: ComparedRun) -> Iterator[LostMergeCause]:
    thresholds = before.view.settings.cutoff, after.view.settings.cutoff
    score_before, score_after = links.scores
    by_threshold = links.lost & (score_after >= thresholds[0]) & (score_after < thresholds[1])
    yield LostMergeCause("threshold", None, *thresholds, share=links.share_of_lost(by_threshold))

    rest = links.lost & ~by_threshold
    sources = pc.struct_field(pc.extract_regex(links.ids, "^(?P<source>[^:]+):"), "source")
    yield from _group_causes("source", list(links.ends(sources)), links, rest)
    if (segments := links.attributes[0].get("segment")) is not None:
        yield from _group_causes("segment", [segments], links, rest)

    # A table of clusters does not say what was compared.
    has_pairs = before.view.snapshot().decisions and after.view.snapshot().decisions
    dropped = links.lost & ~links.compared
    rules = links.attributes[0].get("rule")
    by_rule = list(_group_causes("rule", [rules], links, dropped)) if has_pairs and rules is not None else []
    yield from by_rule
    yield from _field_causes(links, before, after, may_guess=not by_rule and links.share_of_lost(rest) > 0.5)
    if not has_pairs:
        return
    counts = links.count(links.weight > 0), links.count(links.compared)
    yield LostMergeCause("candidates", None, *counts, share=links.share_of_lost(dropped))
    if (lower := rest & (score_after < score_before)).any():
        means = float(score_before[lower].mean()), float(score_after[lower].mean())
        yield LostMergeCause("scores", None, *means, share=links.share_of_lost(lower))


def lost_merge_causes(before: ComparedRun, after: ComparedRun, overlap: ClusterOverlap) -> list[LostMergeCause]:
    """List the causes of the merges that AFTER lost, the likeliest first."""
    links = _LinkSample.draw(before, after, overlap)
    if not links.lost.any():
        return []
    causes = [cause for cause in _causes(links, before, after) if cause.share >= LEAST_SHARE]
    by_rules = sum(cause.share for cause in causes if cause.kind == "rule")  # several may have stopped at once

    def order(cause: LostMergeCause) -> tuple[float, int, float, str]:
        share = by_rules if cause.kind == "rule" else cause.share
        return -min(share, 0.5), _KINDS.index(cause.kind), -cause.share, cause.name or ""

    causes.sort(key=order)
    return causes[:LISTED]
