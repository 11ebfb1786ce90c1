"""Read gold that consists of pairs: labelled pairs, Zingg's labelled groups, or a list of all true pairs."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa

from er_monitor.errors import InputError, quoted
from er_monitor.inputs.data_warnings import TwoTableCheck
from er_monitor.inputs.event_validation import read_events
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.row_parser import RowParser
from er_monitor.inputs.value_parsing import UNDECIDED, booleans, is_missing_word, lengths, numbers
from er_monitor.model import DECISION, NO_MATCH_GIVEN, Events, PairGold
from er_monitor.notices import NoticeCode

_ZINGG_UNDECIDED = (2, -1)  # "not sure", and not labelled yet
_MAX_GROUP = 1000


def pair_gold(name: str, parts: list[RowParser], context: ReadContext) -> PairGold:
    """Build pair gold. Labelled pairs say nothing of other pairs; a list without labels is taken as all true pairs."""
    grouped = any("pair" in rows.columns for rows in parts)
    labelled = any(rows.columns.keys() & {"match", "grade"} for rows in parts)
    kinds = {
        ("pair" in rows.columns, bool(rows.columns.keys() & {"match", "grade"})) for rows in parts if rows.chunk.fixed
    }
    if len(kinds) > 1:
        raise InputError(f"{name}: these files differ in whether or how their pairs are labelled; give them one layout")
    events = _zingg_pairs(name, parts) if grouped else Events.concatenate([_pairs(rows) for rows in parts])
    if not labelled and not any("predicate" in rows.columns for rows in parts):
        labelled = bool(np.isin(events.score, (0, 1)).all() and (events.score == 0).any())
        if labelled:
            events = replace(events, match=events.score.astype(np.int8))
        else:
            _warn_low_scores(name, events, context)
    if not labelled:
        events = replace(events, match=(events.match != 0).astype(np.int8))
    if "left_source" not in context.columns:
        TwoTableCheck().check(events, name, context.notices, "--gold-sides")
    pairs = events.kind == DECISION
    if blank := int((pairs & (events.match == NO_MATCH_GIVEN)).sum()):
        context.notices.add(
            NoticeCode.UNLABELLED_GOLD, f"{name}: {blank:,} of the pairs have no label, and are left out"
        )
    events = Events.from_arrow(events.to_arrow().filter(pairs & (events.match >= 0)))
    if labelled and not len(events):
        raise InputError(f"{name}: the gold holds no labels")
    return PairGold(events.left, events.right, events.match == 1, not labelled)


def _pairs(rows: RowParser) -> Events:
    events, skipped = read_events(rows)
    if "grade" in rows.columns:
        grade = rows.numbers("grade", optional=~skipped)
        events = replace(events, match=np.where(np.isnan(grade), NO_MATCH_GIVEN, grade >= 0.5).astype(np.int8))
    events.match[is_missing_word(rows.text("match"))] = NO_MATCH_GIVEN
    rows.refuse(~skipped & (lengths(events.left) == 0), "left is missing or empty")
    lone = lengths(events.right) == 0
    rows.refuse(~skipped & lone & (events.match != NO_MATCH_GIVEN), "right is missing or empty")
    rows.raise_if_invalid()
    return Events.from_arrow(events.to_arrow().filter(~(skipped | lone)))


def _zingg_pairs(name: str, parts: list[RowParser]) -> Events:
    """Expand Zingg's labels into pairs. It lists each record of a labelled pair in its own row, under one z_cluster."""
    groups: dict[str, tuple[set[int], dict[str, None]]] = {}
    for rows in parts:
        records, keys = rows.ids("record", "source"), rows.text("pair")
        marks, unknown = booleans(rows.columns["match"], rows.context.match_words)
        undecided = np.isin(numbers(rows.text("match"))[0], _ZINGG_UNDECIDED)
        rows.refuse(unknown & ~undecided, "match {} is not 1, 0 or 2", "match")
        rows.refuse((lengths(records) == 0) | (lengths(keys) == 0), "the record or its z_cluster is missing")
        rows.raise_if_invalid()
        marks[undecided] = UNDECIDED
        for record, key, mark in zip(records.to_pylist(), keys.to_pylist(), marks.tolist(), strict=True):
            labels, members = groups.setdefault(key, (set(), {}))
            labels.add(mark)
            members[record] = None
            if len(labels) > 1 or len(members) > _MAX_GROUP:
                fault = "different labels" if len(labels) > 1 else f"over {_MAX_GROUP:,} records"
                raise InputError(f"{name}: the z_cluster {quoted(key)} has {fault}")
    pairs = [(*pair, *labels) for labels, members in groups.values() for pair in combinations(members, 2)]
    left, right = (pa.array([pair[end] for pair in pairs], pa.string()) for end in (0, 1))
    match = np.array([pair[2] for pair in pairs], np.int8)
    return Events(np.full(len(pairs), DECISION, np.uint8), left, right, np.full(len(pairs), np.nan), match)


def _warn_low_scores(name: str, events: Events, context: ReadContext) -> None:
    """Add a notice if the scores of a list of true pairs suggest that some pairs are not matches."""
    if (events.score < 0.5).any() and "match" not in context.columns:
        context.notices.add(
            NoticeCode.UNUSED_COLUMN,
            f"{name}: every pair is taken as a match, but the values of 'score' suggest that some are not. "
            "--gold-columns match=NAME reads labels from a column. "
            "If every pair is a match, add --gold-columns match= to end this notice",
        )
