"""Decide what kind of event each row is, and whether it is valid."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.rows import Rows
from er_monitor.inputs.values import lengths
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
_OWN_LAYOUTS = ("pairs", "assignments", "records", "entities", "")


def _mask(column: pa.BooleanArray) -> Array:
    return column.to_numpy(zero_copy_only=False)


def announce(chunk: Chunk, reading: Reading) -> None:
    if chunk.layout not in _OWN_LAYOUTS:
        reading.notices.tell(f"recognised the layout: {chunk.layout}")


def to_batch(chunk: Chunk, reading: Reading) -> Batch:
    announce(chunk, reading)
    rows = Rows(chunk, reading)
    left, right = rows.ids("left", "left_source"), rows.ids("right", "right_source")
    score, match = rows.numbers("score"), rows.booleans("match")
    kind = np.where((lengths(right) > 0) & _mask(pc.not_equal(left, right)), DECISION, RECORD).astype(np.uint8)
    if "record" in rows.columns:
        assigned, label = (lengths(left) == 0) & (lengths(right) == 0), rows.ids("cluster")
        kind[assigned] = ASSIGNMENT
        left = pc.if_else(assigned, rows.ids("record", "source"), left)
        right = pc.if_else(assigned, pc.binary_join_element_wise(LABEL_PREFIX, label, ""), right)
    if "op" in rows.columns:
        op = pc.utf8_lower(rows.text("op"))
        deleted = _mask(pc.equal(op, "delete"))
        rows.refuse((lengths(op) > 0) & ~deleted, "op {} is unknown: the only one is delete", "op")
        kind[deleted] = DELETE
    skipped = np.zeros(len(chunk), bool)
    if "predicate" in rows.columns:
        skipped = ~_mask(pc.match_substring_regex(rows.text("predicate"), _EQUIVALENCE, ignore_case=True))
        for side in (left, right):
            skipped |= _mask(pc.match_substring_regex(side, _NO_RECORD))
        score = np.nan_to_num(score, nan=1.0)
        match[_mask(pc.equal(pc.utf8_lower(rows.text("modifier")), "not"))] = 0

    _check(rows, ~skipped, kind, left, right, score, match)
    time, segment = rows.times(), None
    if "segment" in rows.columns:
        segment = rows.text("segment")
        segment = pc.if_else(lengths(segment) > 0, segment, None)
    if chunk.carefully and rows.invalid.any():
        return to_batch(chunk.carefully(), reading)

    if (alone := (kind == RECORD) | (kind == DELETE)).any():
        right = pc.if_else(alone, "", right)
    events = Events(kind, left, right, score, match, time, segment)
    kept = ~(rows.invalid | skipped)
    if not kept.all():
        events = Events.from_arrow(events.to_arrow().filter(kept))
    return Batch(events, rows.left_out(kept), int((skipped & ~rows.invalid).sum()))


def _check(
    rows: Rows,
    used: Array,
    kind: Array,
    left: pa.StringArray,
    right: pa.StringArray,
    score: Array,
    match: Array,
) -> None:
    unmatched = match == NO_MATCH_GIVEN
    nameless, right_length = used & (lengths(left) == 0), lengths(right)
    rows.refuse(nameless & (kind == ASSIGNMENT) & (right_length > len(LABEL_PREFIX)), "record is missing or empty")
    rows.refuse(nameless, "left is missing or empty")
    rows.refuse((kind == ASSIGNMENT) & (right_length == len(LABEL_PREFIX)), "cluster is missing or empty")
    has_verdict = ~(unmatched & np.isnan(score))
    rows.refuse(used & (kind == RECORD) & (right_length == 0) & has_verdict, "right is missing or empty")
    if not rows.reading.any_score:
        rows.refuse(
            used & (kind == DECISION) & unmatched & ((score < 0) | (score > 1)),
            "score {} is outside [0, 1], where the default threshold of 0.5 means nothing; give --threshold",
            "score",
        )
