"""Decide what kind of event each row is, and whether it is valid."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import quoted
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.doubts import mind_unscored
from er_monitor.inputs.event_fields import carried_fields
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.rows import MAX_ID_BYTES, Rows
from er_monitor.inputs.values import UNDECIDED, lengths, mask, says_none, texts
from er_monitor.model import (
    ASSIGNMENT,
    DECISION,
    DELETE,
    LABEL_PREFIX,
    NO_MATCH_GIVEN,
    RECORD,
    Array,
    Batch,
    Events,
)

_EQUIVALENCE = r"^(=|(.*[:#/])?(exactMatch|equivalentClass|equivalentProperty|sameAs|Equiv(alence|Relation)))$"
_NO_RECORD = r"[:/](NoTermFound|NoMapping)$"


def to_batch(chunk: Chunk, reading: Reading) -> Batch:
    """The valid events among the rows, with what was left out. Doubts go to the reading's notices."""
    rows = Rows(chunk, reading)
    events, skipped = read_events(rows)
    _check(rows, events, ~skipped)
    undecided = events.match == UNDECIDED
    skipped |= undecided
    blank, scored = _mind_blank_scores(rows, events, ~skipped)
    memory, name = reading.memory, reading.source or chunk.name
    if chunk.carefully and (rows.invalid.any() or (blank is not None and not memory.first_blank)):
        return to_batch(chunk.carefully(), reading)

    memory.scored |= scored
    if blank is not None and not memory.first_blank:
        memory.first_blank = chunk.origin(blank)
    kept = ~(rows.invalid | skipped)
    _mind_none_words(rows, events, kept, name)
    if (alone := (events.kind == RECORD) | (events.kind == DELETE)).any():
        events = replace(events, right=pc.if_else(alone, "", events.right))
    if not kept.all():
        events = Events.from_arrow(events.to_arrow().filter(kept))
    _mind_events(events, np.broadcast_to(chunk.once, len(chunk))[kept], name, reading)
    fields = carried_fields(chunk, events, kept, reading)
    return Batch(events, rows.left_out(kept), chunk.skipped + int((skipped & ~rows.invalid).sum()), fields=fields)


def read_events(rows: Rows) -> tuple[Events, Array]:
    """Every row as an event, not yet checked; and the rows that are no events at all."""
    left, right = _end(rows, "left"), _end(rows, "right")
    kind = np.where((lengths(right) > 0) & mask(pc.not_equal(left, right)), DECISION, RECORD).astype(np.uint8)
    if "record" in rows.columns:
        assigned, record = (lengths(left) == 0) & (lengths(right) == 0), rows.ids("record", "source")
        kind[assigned] = ASSIGNMENT
        left, right = pc.if_else(assigned, record, left), pc.if_else(assigned, _labels(rows, record), right)
    if "op" in rows.columns:
        op = pc.utf8_lower(rows.text("op"))
        deleted = mask(pc.equal(op, "delete"))
        rows.refuse((lengths(op) > 0) & ~deleted, "op {} is unknown: the only one is delete", "op")
        kind[deleted] = DELETE
    match, mapping = rows.booleans("match"), rows.has("predicate")
    match[(match == UNDECIDED) & (kind != DECISION)] = NO_MATCH_GIVEN
    score = rows.numbers("score", optional=(match != NO_MATCH_GIVEN) | (kind != DECISION) | mapping)
    skipped = related_rows(rows)
    if mapping.any():
        skipped |= mapping & _other_relations(rows, left, right)
        score = np.where(mapping & np.isnan(score), 1.0, score)
        if not rows.reading.any_score:  # the matcher has applied its own threshold
            match[mapping & (match == NO_MATCH_GIVEN)] = 1
        match[mask(pc.equal(pc.utf8_lower(rows.text("modifier")), "not"))] = 0
    segment = _or_null(rows.text("segment")) if "segment" in rows.columns else None
    rule = None
    if "rule" in rows.columns:
        rule = texts(rows.columns["rule"])[0]
        rule = _or_null(pc.if_else(lengths(rule) > MAX_ID_BYTES, "", rule))
    position = rows.numbers("position") if "position" in rows.columns else None
    return Events(kind, left, right, score, match, rows.times(), segment, rule, position=position), skipped


def _or_null(column: pa.StringArray) -> pa.StringArray:
    return pc.if_else(lengths(column) > 0, column, None)


def _end(rows: Rows, role: str) -> pa.StringArray:
    """The ids at one end. A side is given to those that have no source and name no side already, as repairs do."""
    ids, sides = rows.ids(role, f"{role}_source"), rows.reading.sides
    if not sides:
        return ids
    bare = (lengths(ids) > 0) & (lengths(rows.text(f"{role}_source")) == 0)
    for side in sides:
        bare &= ~mask(pc.starts_with(ids, f"{side}:"))
    return pc.if_else(bare, pc.binary_join_element_wise(sides[role == "right"], ids, ":"), ids)


def _labels(rows: Rows, records: pa.StringArray) -> pa.StringArray:
    """A record with no cluster gets a label of its own. It begins with a space, as no label that was read can."""
    labels = rows.text("cluster")
    if (none := (lengths(labels) == 0) | says_none(labels)).any():
        labels = pc.if_else(none, pc.binary_join_element_wise(" ", records, ""), labels)
    return pc.binary_join_element_wise(LABEL_PREFIX, labels, "")


def related_rows(rows: Rows) -> Array:
    """The rows in which Senzing lists the records of another entity, which is only related to this one."""
    if "related" not in rows.columns:
        return np.zeros(len(rows.chunk), bool)
    related = rows.text("related")
    return ~(mask(pc.match_substring_regex(related, r"^(0([.,]0)?)?$")) | says_none(related))


def _other_relations(rows: Rows, left: pa.StringArray, right: pa.StringArray) -> Array:
    """The mappings that do not say that two records are the same."""
    predicate = rows.text("predicate")
    other = ~mask(pc.match_substring_regex(predicate, _EQUIVALENCE, ignore_case=True))
    for ids, kind in ((left, "left_type"), (right, "right_type")):
        other |= mask(pc.match_substring_regex(ids, _NO_RECORD))
        other |= mask(pc.match_substring(rows.text(kind), "literal", ignore_case=True))
    return other & (lengths(predicate) + lengths(left) > 0)


def _check(rows: Rows, events: Events, used: Array) -> None:
    kind, score, unmatched = events.kind, events.score, events.match == NO_MATCH_GIVEN
    nameless = used & (lengths(events.left) == 0)
    if nameless.any():
        labelled = lengths(rows.text("cluster")) > 0
        rows.refuse(
            nameless & (kind == ASSIGNMENT) & (rows.has("record") & ~rows.has("left") | labelled),
            "record is missing or empty",
        )
        rows.refuse(nameless, "left is missing or empty")
    if "cluster" not in rows.columns and rows.chunk.fixed:
        rows.refuse(kind == ASSIGNMENT, "cluster is missing")
    has_verdict = ~(unmatched & np.isnan(score))
    rows.refuse(used & (kind == RECORD) & (lengths(events.right) == 0) & has_verdict, "right is missing or empty")
    if not rows.reading.any_score:
        rows.refuse(
            used & (kind == DECISION) & unmatched & ((score < 0) | (score > 1)),
            "score {} is outside [0, 1], where the default threshold of 0.5 means nothing; give --threshold",
            "score",
        )


def _mind_blank_scores(rows: Rows, events: Events, used: Array) -> tuple[int | None, bool]:
    """Refuse the blank scores that follow a score. Give the first row with one that does not, and whether any scores.

    Only earlier rows count, so a live log reads as a finished one does. A column that is blank throughout is
    then as good as absent. A run that stops at invalid events also stops at a first score that follows a blank.
    """
    memory, decided = rows.reading.memory, used & (events.kind == DECISION) & ~rows.invalid
    unscored = np.isnan(events.score)
    scored = decided & ~unscored
    blank = decided & unscored & (events.match == NO_MATCH_GIVEN) & rows.has("score")
    first = 0 if memory.scored else int(scored.argmax()) if scored.any() else len(scored)
    early = int(blank.argmax()) if blank[:first].any() else None
    blank[:first] = False
    rows.refuse(blank, "score is empty, though other decisions have one; give this one a score or a match")
    if rows.reading.stops and not memory.scored and scored.any() and (memory.first_blank or early is not None):
        where = memory.first_blank or rows.chunk.origin(early or 0)
        rows.refuse(np.arange(len(scored)) == first, f"this decision has a score, but the score is empty in {where}")
    return early, bool(scored.any())


def _mind_none_words(rows: Rows, events: Events, kept: Array, name: str) -> None:
    def remark(code: str, role: str, found: Array, meaning: str) -> None:
        if found.any():
            word = quoted(rows.text(role)[int(found.argmax())])
            rows.reading.notices.add(code, f"{name}: the {role} {word} {meaning}", about=name, revise=False)

    if "cluster" in rows.columns:
        labels, assigned = rows.text("cluster"), kept & (events.kind == ASSIGNMENT)
        meaning = "is read as no cluster: each such record is alone"
        remark("no_cluster", "cluster", assigned & says_none(labels), meaning)
        meaning = "is read as one cluster. If it marks records with no match, as in DBSCAN, leave it empty"
        remark("noise_cluster", "cluster", assigned & mask(pc.equal(labels, "-1")), meaning)
    if (undecided := (events.match == UNDECIDED) & ~rows.invalid).any():
        meaning = "is read as undecided: such rows are skipped. Leave it empty for the score to decide"
        remark("no_verdict", "match", undecided & says_none(rows.text("match")), meaning)


def _mind_events(events: Events, once: Array, name: str, reading: Reading) -> None:
    memory, notices = reading.memory, reading.notices
    mind_unscored(events, name, notices)
    if "left_source" not in reading.columns:
        memory.numbering[name].mind(events, name, notices)
    if events.segment is not None:
        memory.mind_segments(events.segment, notices)
    if events.position is not None:
        memory.mind_positions(events.position, name, notices)
    if once.any():
        listed = once & (events.kind == ASSIGNMENT)
        memory.listing[name].mind(events.left.filter(listed), events.right.filter(listed), name, notices)
