"""Turn rows into events: decide what kind of event each row is, and whether it is valid."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import quoted
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.data_warnings import warn_unscored
from er_monitor.inputs.event_fields import carried_fields, check_encoding
from er_monitor.inputs.field_agreement_and_order import agreement_levels, unordered_rows
from er_monitor.inputs.known_layouts import EQUIVALENCE
from er_monitor.inputs.member_lists import expand_members
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.row_parser import MAX_ID_BYTES, RowParser
from er_monitor.inputs.value_parsing import UNDECIDED, empty_to_null, is_missing_word, lengths, mask, texts
from er_monitor.model import ASSIGNMENT, DECISION, DELETE, LABEL_PREFIX, NO_MATCH_GIVEN, RECORD, Array, Batch, Events
from er_monitor.notices import NoticeCode

_NO_RECORD = r"[:/](NoTermFound|NoMapping)$"


def to_batch(chunk: Chunk, context: ReadContext) -> Batch:
    """Validate a chunk of a log. Warnings go to the context's notices.

    Returns:
        The valid events, with the invalid rows and the count of skipped ones.

    Raises:
        InputError: A whole column has a type that cannot be read.
    """
    chunk = expand_members(chunk, "cluster")
    rows = RowParser(chunk, context)
    events, skipped = read_events(rows)
    _check(rows, events, ~skipped)
    check_encoding(rows, ~skipped)
    skipped |= events.match == UNDECIDED
    blank, scored = _check_blank_scores(rows, events, ~skipped)
    history = context.history
    name = context.source or chunk.name
    if chunk.reparse and (rows.invalid.any() or (blank is not None and not history.first_blank_score)):
        return to_batch(chunk.reparse(), context)

    history.scored |= scored
    if blank is not None and not history.first_blank_score:
        history.first_blank_score = chunk.origin(blank)
    kept = ~(rows.invalid | skipped)
    _warn_missing_words(rows, events, kept, name)
    context.check_unused(chunk)
    if "cluster" in rows.columns and "left" not in context.columns:
        assigned = kept & (events.kind == ASSIGNMENT)
        labels = rows.text("cluster").filter(assigned)
        heading = chunk.headings.get("cluster") or context.columns.get("cluster", "cluster")
        history.chains[name].check(events.left.filter(assigned), labels, heading, name, context.notices)
    if (alone := (events.kind == RECORD) | (events.kind == DELETE)).any():
        events = replace(events, right=pc.if_else(alone, "", events.right))
    if not kept.all():
        events = Events.from_arrow(events.to_arrow().filter(kept))
    _warn_about_events(events, np.broadcast_to(chunk.lists_once, len(chunk))[kept], name, context)
    fields = carried_fields(chunk, events, kept, context)
    return Batch(events, rows.errors(kept), chunk.skipped + int((skipped & ~rows.invalid).sum()), fields=fields)


def read_events(rows: RowParser) -> tuple[Events, Array]:
    """Parse every row as an event, unchecked. Also return a bool mask of the rows that hold no event."""
    left, right = _side_ids(rows, "left"), _side_ids(rows, "right")
    no_left, no_right = rows.null_ids("left"), rows.null_ids("right")
    if (unpaired := no_left | no_right).any():  # as an outer join lists a record that has no match
        left = pc.if_else(no_left, right, left)
        right = pc.if_else(unpaired, left, right)
    kind = np.where((lengths(right) > 0) & mask(pc.not_equal(left, right)), DECISION, RECORD).astype(np.uint8)
    if "record" in rows.columns:
        assigned = (lengths(left) == 0) & (lengths(right) == 0)
        record = rows.ids("record", "source")
        kind[assigned] = ASSIGNMENT
        left, right = pc.if_else(assigned, record, left), pc.if_else(assigned, _labels(rows, record), right)
    if "op" in rows.columns:
        op = pc.utf8_lower(rows.text("op"))
        deleted = mask(pc.equal(op, "delete"))
        rows.refuse((lengths(op) > 0) & ~deleted, "op {} is unknown: the only one is delete", "op")
        kind[deleted] = DELETE
    mapping = rows.has("predicate")
    match = rows.booleans("match")
    match[(match == UNDECIDED) & (kind != DECISION)] = NO_MATCH_GIVEN
    score = rows.numbers("score", optional=(match != NO_MATCH_GIVEN) | (kind != DECISION) | mapping)
    skipped = excluded_rows(rows) | (no_left & no_right)
    if unpaired.any():
        match[unpaired] = NO_MATCH_GIVEN
        score = np.where(unpaired, np.nan, score)
    if mapping.any():
        skipped |= mapping & _other_relations(rows, left, right)
        score = np.where(mapping & np.isnan(score), 1.0, score)
        if not rows.context.any_score:  # the matcher has applied its own threshold
            match[mapping & (match == NO_MATCH_GIVEN)] = 1
        match[mask(pc.equal(pc.utf8_lower(rows.text("modifier")), "not"))] = 0
    segment = empty_to_null(rows.text("segment")) if "segment" in rows.columns else None
    rule = None
    if "rule" in rows.columns:
        rule = texts(rows.columns["rule"])[0]
        rule = empty_to_null(pc.if_else(lengths(rule) > MAX_ID_BYTES, "", rule))
    position = rows.positions()
    events = Events(kind, left, right, score, match, rows.times(), segment, rule, position=position)
    unordered = unordered_rows(rows.chunk, events.time, rows.context)
    return replace(events, levels=agreement_levels(rows.chunk), unordered=unordered), skipped


def _side_ids(rows: RowParser, role: str) -> pa.StringArray:
    """Parse the `left` or `right` ids. With --sides, prefix those that have neither a source nor a side's prefix."""
    ids = rows.ids(role, f"{role}_source")
    if not (sides := rows.context.sides):
        return ids
    bare = (lengths(ids) > 0) & (lengths(rows.text(f"{role}_source")) == 0)
    for side in sides:
        bare &= ~mask(pc.starts_with(ids, f"{side}:"))
    return pc.if_else(bare, pc.binary_join_element_wise(sides[role == "right"], ids, ":"), ids)


def _labels(rows: RowParser, records: pa.StringArray) -> pa.StringArray:
    """Parse cluster labels. A record with none gets its own, which begins with a space so that it cannot clash."""
    labels = rows.text("cluster")
    if (none := (lengths(labels) == 0) | is_missing_word(labels) | rows.null_ids("cluster")).any():
        labels = pc.if_else(none, pc.binary_join_element_wise(" ", records, ""), labels)
    return pc.binary_join_element_wise(LABEL_PREFIX, labels, "")


def excluded_rows(rows: RowParser) -> Array:
    """Return a bool mask of the rows that do not count.

    They are marked as deleted, or name no record, or are those in which Senzing lists the records of a related entity.
    """
    excluded = rows.deleted() | rows.null_ids("record")
    if "related" in rows.columns:
        related = rows.text("related")
        excluded |= ~(mask(pc.match_substring_regex(related, r"^(0([.,]0)?)?$")) | is_missing_word(related))
    return excluded


def _other_relations(rows: RowParser, left: pa.StringArray, right: pa.StringArray) -> Array:
    """Return a bool mask of the ontology mappings that do not state that two records are the same."""
    predicate = rows.text("predicate")
    other = ~mask(pc.match_substring_regex(predicate, EQUIVALENCE, ignore_case=True))
    for ids, kind in ((left, "left_type"), (right, "right_type")):
        other |= mask(pc.match_substring_regex(ids, _NO_RECORD))
        other |= mask(pc.match_substring(rows.text(kind), "literal", ignore_case=True))
    return other & (lengths(predicate) + lengths(left) > 0)


def _check(rows: RowParser, events: Events, used: Array) -> None:
    """Refuse the `used` rows that lack an id, or whose score the default threshold cannot judge."""
    kind, score = events.kind, events.score
    unmatched = events.match == NO_MATCH_GIVEN
    no_id = used & (lengths(events.left) == 0)
    if no_id.any():
        labelled = lengths(rows.text("cluster")) > 0
        rows.refuse(
            no_id & (kind == ASSIGNMENT) & (rows.has("record") & ~rows.has("left") | labelled),
            "record is missing or empty",
        )
        rows.refuse(no_id, "left is missing or empty")
    if "cluster" not in rows.columns and rows.chunk.fixed:
        rows.refuse(kind == ASSIGNMENT, "cluster is missing")
    is_judged = ~(unmatched & np.isnan(score))
    rows.refuse(used & (kind == RECORD) & (lengths(events.right) == 0) & is_judged, "right is missing or empty")
    if not rows.context.any_score:
        rows.refuse(
            used & (kind == DECISION) & unmatched & ((score < 0) | (score > 1)),
            "score {} is outside [0, 1], where the default threshold of 0.5 means nothing; give --threshold",
            "score",
        )


def _check_blank_scores(rows: RowParser, events: Events, used: Array) -> tuple[int | None, bool]:
    """Refuse the blank scores that come after a score.

    Only earlier rows count, so a growing log is read as a finished one is, and a column that is blank throughout counts
    as absent. If the first invalid event ends the run, a first score that follows a blank is refused too.

    Returns:
        The first row with a blank score before any score, or None; and whether any row has a score.
    """
    history = rows.context.history
    decided = used & (events.kind == DECISION) & ~rows.invalid
    unscored = np.isnan(events.score)
    scored = decided & ~unscored
    blank = decided & unscored & (events.match == NO_MATCH_GIVEN) & rows.has("score")
    first = 0 if history.scored else int(scored.argmax()) if scored.any() else len(scored)
    early = int(blank.argmax()) if blank[:first].any() else None
    blank[:first] = False
    rows.refuse(blank, "score is empty, though other decisions have one; give this one a score or a match")
    if (
        rows.context.stop_on_invalid
        and not history.scored
        and scored.any()
        and (history.first_blank_score or early is not None)
    ):
        where = history.first_blank_score or rows.chunk.origin(early or 0)
        rows.refuse(np.arange(len(scored)) == first, f"this decision has a score, but the score is empty in {where}")
    return early, bool(scored.any())


def _warn_missing_words(rows: RowParser, events: Events, kept: Array, name: str) -> None:
    """Add notices that say how words such as NA and -1 were read as cluster labels and match values."""

    def warn(code: NoticeCode, role: str, found: Array, meaning: str) -> None:
        if found.any():
            word = quoted(rows.text(role)[int(found.argmax())])
            rows.context.notices.add(code, f"{name}: the {role} {word} {meaning}", about=name, revise=False)

    if "cluster" in rows.columns:
        labels = rows.text("cluster")
        assigned = kept & (events.kind == ASSIGNMENT)
        meaning = "is read as no cluster: each such record is alone"
        warn(NoticeCode.NO_CLUSTER, "cluster", assigned & is_missing_word(labels) & ~rows.null_ids("cluster"), meaning)
        meaning = "is read as one cluster. If it marks records with no match, as in DBSCAN, add --null-ids=-1"
        warn(
            NoticeCode.NOISE_CLUSTER,
            "cluster",
            assigned & mask(pc.equal(labels, "-1")) & ~rows.null_ids("cluster"),
            meaning,
        )
    if (undecided := (events.match == UNDECIDED) & ~rows.invalid).any():
        meaning = "is read as undecided: such rows are skipped. Leave it empty for the score to decide"
        if (missing := undecided & is_missing_word(rows.text("match"))).any():
            explained = pc.is_in(pc.utf8_lower(rows.text("match")), pa.array(rows.context.match_words, pa.string()))
            warn(NoticeCode.NO_VERDICT, "match", missing & ~mask(explained), meaning)


def _warn_about_events(events: Events, lists_once: Array, name: str, context: ReadContext) -> None:
    """Run the checks that depend on earlier rows."""
    history, notices = context.history, context.notices
    if not context.is_unscored:
        warn_unscored(events, name, notices)
    history.cases[name].check(events, name, notices)
    if "left_source" not in context.columns:
        history.two_tables[name].check(events, name, notices)
    if events.segment is not None:
        history.check_segments(events.segment, notices)
    if events.position is not None:
        history.check_positions(events.position, name, notices)
    if lists_once.any():
        listed = lists_once & (events.kind == ASSIGNMENT)
        history.repeated_records[name].check(events.left.filter(listed), events.right.filter(listed), name, notices)
