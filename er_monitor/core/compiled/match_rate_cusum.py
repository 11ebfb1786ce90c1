"""Count merges in blocks of new records, and test each series of counts for a fall with a Poisson CUSUM.

A *series* is the whole stream, or one rule, segment or source. Its *norm* is a weighted mean of its earlier blocks.
A *lump* is one run of a batch matcher, such as a day's. Its rows are in no useful order, so it makes one block, and is
tested only cautiously before it ends. A rule's *turn* is a run of its rows, and a *pass* is a run of turns in the order
of the rules, as in a lump that is sorted by rule. docs/detection-methods.md has the method,
and
tests/reference_match_rate.py a plain form of this code.
"""

import math
from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled.jit import as_int64, by_reference, helper, kernel, outlined_helper
from er_monitor.core.compiled.state import MERGED, NEW_LEFT, NEW_PAIR, NEW_RIGHT, row_dtype
from er_monitor.model import Array

# What a row of the tables stands for. Row 0 is the whole stream, and row 1 takes the events that are in no group.
STREAM, UNGROUPED, RULE, SEGMENT, SOURCE, FIELD = range(6)

# The columns of a block's counts. PAIRS are those decided for the first time, and LINKS are the accepted ones among
# them. A field uses only PAIRS, AGREED and EMPTY. The last two are the stream's alone; IN_RUNS counts the new records
# that came deep inside a run of rows of one rule.
RECORDS, MERGES, PAIRS, LINKS, SCORED, IN_RUNS = range(6)
COLUMNS = 6
AGREED, EMPTY = RECORDS, MERGES

NOT_COMPARED = -2  # in place of a field's level of agreement; -1 is Splink's level for a null

SERIES_ROW = row_dtype(
    kind="i8",
    key="i8",  # of a rule: its name as a number, as Splink's are; or -1
    top_level="i8",  # of a field: the highest level seen, which is full agreement
    seen="i8",  # whether any event has been in it
    down="i8",  # whether its rate has fallen, and is not back
    awaited="i8",  # of a rule: whether it cannot be judged yet, as its turn in the open lump may be still to come
    # The norm, as sums in which older blocks weigh less:
    records="f8",
    merges="f8",
    pairs="f8",
    links="f8",
    squares="f8",  # of the Pearson residuals of shortfalls, doubled
    weight="f8",
    blocks="f8",  # how many blocks it has learnt from; one with few of its records counts for less
    # The evidence for a fall, or for a recovery if it is down; and the blocks held back while there is some:
    cusum="f8",
    held_records="f8",
    held_merges="f8",
    held_pairs="f8",
    held_links="f8",
    held_squares="f8",
    held_weight="f8",
    since_block="i8",
    since_position="i8",
    since_time="f8",
    lump_low="f8",  # the lowest rate so far within the open lump
    lump_dip="f8",  # how low that usually goes, as a share of the lump's final rate; -1 until a lump has been seen
)

STREAM_ROW = row_dtype(
    # Constants:
    block_records="f8",
    fall="f8",
    rule_fall="f8",
    limit="f8",
    least_dispersion="f8",
    memory="f8",
    # The open block:
    blocks="i8",  # how many have closed
    start_position="i8",
    start_time="f8",
    times="i8",  # how often the time has changed in it
    switches="i8",  # how often the rule has
    descents="i8",  # how often that was not to a higher key
    last_descents="i8",  # the same, in the block before
    is_jumbled="i8",  # whether rules have ever taken turns out of order in a lump with a time
    checked_at="f8",  # its records and a share of its pairs, when it was last tested as an open lump; or 0
    # To find the lumps that no time marks out, the stream is cut into parts of one block's records:
    part_records="f8",
    part_pairs="f8",
    last_candidates="f8",  # pairs for each record, in the part before
    lump_records="f8",  # the records of the last lump that was found so
    since_lump="f8",  # and the records since
    pairs_since_lump="f8",
    all_pairs="f8",
    scattered_pairs="f8",  # those that name neither record of the latest event that had a new one
    # Lumps that have no time, and are sorted by rule, end where a pass does:
    sorted_records="f8",  # the records of the last such lump, if the open block began at its end; or 0
    pass_records="f8",
    pass_turns="i8",
    lone_turns="i8",  # of the pass: those of one row, as most are when rows are shuffled
    turn_rows="i8",
    # The latest events:
    time="f8",
    left="i8",  # with `right`, the records of the latest that had a new one; or -1
    right="i8",
    rule="i8",
    run_records="f8",  # new records since the rule last changed
    source="i8",  # of the latest new record
    # All that the stream's norm has learnt from:
    healthy_records="f8",
    healthy_merges="f8",
    healthy_in_runs="f8",
    pause_at_block="i8",  # while a series is down, the kernel pauses here, so that the causes are brought up to date
)

LEAST_BLOCKS = 3  # of history, before a series is tested
LONGEST_MEMORY = 64  # in blocks
LEAST_SHARE = 0.05  # a series is tested if its rate is at least this share of the stream's
RECOVERY = 0.7  # recovery is a test of the norm against this share of it, so it takes about 0.84 of the norm
ACCEPTING = 0.85  # a series recovers in full if it accepts this share of what it used to, of its pairs
BURST = 1.5  # a block counts for at most this many times its expected merges, plus noise
LONG_RUN = 16  # new records, in rows of one rule
LONGEST_PASS = 4  # a sorted lump is waited for until it has this many times the records of the last
LUMP_GAP = 60  # seconds: a shorter step in time may fall inside a lump


class Series(NamedTuple):
    """The detector's state."""

    stream: Array  # one STREAM_ROW
    rows: Array  # SERIES_ROW
    block: Array  # float64 (rows, COLUMNS): the counts of the open block
    past: Array  # float64 (kept, rows, COLUMNS): those of the latest closed blocks, at [block number % kept]


class Observations(NamedTuple):
    """Events, as the detector sees them. The arrays from `time` on may be empty."""

    outcome: Array  # uint8: what each did, in bits
    left: Array  # int32 record numbers
    right: Array
    accepted: Array  # bool
    score: Array  # float64
    time: Array  # float64
    unordered: Array = np.zeros(0, bool)  # whether to pass over it
    rule: Array = np.zeros(0, np.uint8)  # rows of `Series.rows`
    segment: Array = np.zeros(0, np.uint8)
    sources: Array = np.zeros(0, np.uint8)  # by record number
    levels: Array = np.zeros((0, 0), np.int8)  # by event and field
    field_rows: Array = np.zeros(0, np.uint8)  # by field


@helper
def _has_rate(row: np.record) -> bool:
    return row.seen > 0 and row.kind != UNGROUPED and row.kind != FIELD


@helper
def _is_tested(state: Series, row: np.record) -> bool:
    """Whether a series has a norm, and matters."""
    whole = state.rows[0]
    if row.blocks < LEAST_BLOCKS or row.merges < 1:
        return False
    return row.merges * whole.records >= LEAST_SHARE * whole.merges * row.records


@helper
def _records(state: Series, at: int) -> float:
    """Return the open block's new records, over which a series' merges are counted."""
    return state.block[0 if state.rows[at].kind == RULE else at, RECORDS]


@helper
def _merges(state: Series, at: int) -> float:
    """Return the merges that a series is credited with in the open block.

    Which of a record's links is the merge depends on the order of the rows, which a batch matcher may change. So a rule
    gets its usual share of its links, if that is more. And as a collection fills, even a broken matcher's rate climbs.
    So a series that is down gets fewer while it accepts a much smaller share of its pairs than it used to.
    """
    row, merges = state.rows[at], state.block[at, MERGES]
    links, pairs = state.block[at, LINKS], state.block[at, PAIRS]
    if row.kind == RULE and row.links:
        merges = max(merges, links * row.merges / row.links)
    if row.down and pairs and row.links:
        accepts = links / pairs * row.pairs / row.links
        merges = min(merges, accepts / ACCEPTING * _records(state, at) * row.merges / row.records)
    return merges


@helper
def _progress(state: Series) -> float:
    """Return the open block's pairs for each record, as a share of the usual, and at most 1."""
    usual = state.rows[0].pairs * state.block[0, RECORDS]
    return min(1.0, state.block[0, PAIRS] * state.rows[0].records / usual) if usual else 1.0


@helper
def _is_scattered(stream: np.record) -> bool:
    """Whether a record's decisions do not come together, as they do from a matcher that takes one record at a time."""
    return 4 * stream.scattered_pairs > stream.all_pairs


@helper
def _rules_take_turns(state: Series) -> bool:
    """Whether the open block's rows come rule by rule, so that a rule with none may have them yet to come."""
    stream, records = state.stream[0], state.block[0, RECORDS]
    return stream.rule > 0 and (8 * stream.switches < records or 4 * state.block[0, IN_RUNS] > records)


@helper
def _is_dated(state: Series) -> bool:
    """Whether the open block has times, and only a few, as a batch matcher's runs do."""
    return 0 < 4 * state.stream[0].times <= state.block[0, RECORDS]


@helper
def _has_ends(state: Series) -> bool:
    """Whether it is known where the open lump began, and will be known where it ends."""
    return _is_dated(state) or state.stream[0].sorted_records > 0


@helper
def _comes_before(state: Series, one: int, other: int) -> bool:
    """Whether a rule's turn is before another's: by their numbers, or else by which was seen first."""
    key, other_key = state.rows[one].key, state.rows[other].key
    return key < other_key or (key == other_key and one < other)


@helper
def _turn_is_over(state: Series, at: int) -> bool:
    """Whether a series is a rule that has had its turn in the open lump."""
    stream, row = state.stream[0], state.rows[at]
    if row.kind != RULE or not _has_ends(state) or stream.is_jumbled:
        return False
    if stream.sorted_records or (row.key >= 0 and not stream.descents):
        return _comes_before(state, at, stream.rule)
    return row.key >= 0 and stream.descents == stream.last_descents == 1  # new with known records, then with new


@helper
def _evidence(stream: np.record, row: np.record, merges: float, expected: float) -> float:
    """Return the log likelihood ratio for a fall or, if the series is down, for a recovery.

    It is divided by the dispersion of the series' counts, which is at least a binomial's, with an allowance for the
    error of the norm itself. That error is the same in every block of a fall, so the allowance grows as the fall lasts.
    """
    fall = stream.rule_fall if row.kind == RULE else RECOVERY if row.down else stream.fall
    rate = row.merges / row.records
    dispersion = max(stream.least_dispersion, 1 - rate, row.squares / row.weight)
    dispersion *= 1 + (expected + (0.0 if row.down else row.held_records * rate)) / row.merges
    ratio = (min(merges, BURST * expected) if row.down else merges) * math.log(fall) + expected * (1 - fall)
    return (-ratio if row.down else ratio) / dispersion


@helper
def _drop_held(row: np.record) -> None:
    row.held_records = row.held_merges = row.held_pairs = row.held_links = row.held_squares = row.held_weight = 0.0


@helper
def _flip(row: np.record) -> None:
    row.down, row.cusum = 1 - row.down, 0.0
    _drop_held(row)


@helper
def _mark_start(stream: np.record, row: np.record) -> None:
    if not row.cusum:
        row.since_block, row.since_position, row.since_time = stream.blocks, stream.start_position, stream.start_time


@outlined_helper
def _check_lump(state: Series) -> bool:
    """Test the open lump, as far as its rows so far allow. Return whether to pause."""
    stream, progress, in_turns, changed = state.stream[0], _progress(state), _rules_take_turns(state), False
    stream.checked_at = state.block[0, RECORDS] + state.block[0, PAIRS] / 8
    for at in range(len(state.rows)):
        row, records, merges = state.rows[at], _records(state, at), _merges(state, at)
        if not _has_rate(row) or not records:
            continue
        is_over = _turn_is_over(state, at)
        is_unheard = _comes_before(state, stream.rule, at) if stream.sorted_records else not state.block[at, PAIRS]
        row.awaited = in_turns and row.kind == RULE and at != stream.rule and is_unheard and not is_over
        row.awaited &= _is_tested(state, row)
        if not in_turns and progress:
            row.lump_low = min(row.lump_low, (merges + math.sqrt(merges)) / (records * progress))
        if row.down:  # it must do well enough for a whole lump
            last = state.past[(stream.blocks - 1) % len(state.past), 0 if row.kind == RULE else at, RECORDS]
            records = max(records, last) * _has_ends(state)
        elif not _is_tested(state, row):
            continue
        elif in_turns:  # only a rule whose turn is over can be judged
            records *= is_over
        else:
            records *= progress * max(0.0, row.lump_dip)
        if records and row.cusum + _evidence(stream, row, merges, records * row.merges / row.records) >= stream.limit:
            if not row.down:
                _mark_start(stream, row)
            _flip(row)
            changed = True
    return changed


@helper
def _test(state: Series, at: int, is_whole: bool) -> None:
    """Add the open block's evidence to a series' CUSUM, and hold the block back for its norm."""
    stream, row, records, merges = state.stream[0], state.rows[at], _records(state, at), _merges(state, at)
    rate = row.merges / row.records if row.records else 0.0
    if row.kind == STREAM and stream.healthy_records and is_whole:  # or a slow decline would become the norm
        rate = max(rate, stream.healthy_merges / stream.healthy_records)
    # Within a lump, records are seen early and merged late, so few pairs for each explain a dip.
    expected = records * rate * (1.0 if is_whole or row.down else _progress(state))
    if not row.down:
        _mark_start(stream, row)
    is_tested = row.down > 0 or _is_tested(state, row)
    row.cusum = max(0.0, row.cusum + _evidence(stream, row, merges, expected)) if is_tested else 0.0
    weight = min(1.0, records / stream.block_records)
    most = BURST * records * rate + 2 * math.sqrt(records * rate) + 1 if row.blocks >= LEAST_BLOCKS else records
    share = min(1.0, most / state.block[at, MERGES]) if state.block[at, MERGES] else 1.0
    row.held_records += records
    row.held_merges += share * state.block[at, MERGES]
    row.held_pairs += share * state.block[at, PAIRS]
    row.held_links += share * state.block[at, LINKS]
    row.held_squares += 2 * weight * (expected - merges) ** 2 / expected if merges < expected else 0.0
    row.held_weight += weight


@helper
def _learn(state: Series, at: int) -> None:
    """Add the blocks that were held back to a series' norm, and note how low its rate went within a lump."""
    stream, row = state.stream[0], state.rows[at]
    merges = _merges(state, at)
    if row.lump_low < np.inf and merges:
        dip = min(1.0, row.lump_low * _records(state, at) / merges)
        row.lump_dip = dip if row.lump_dip < 0 else min(dip, (dip + row.lump_dip) / 2)
    if row.kind == STREAM:
        stream.healthy_in_runs += state.block[0, IN_RUNS]
        stream.healthy_records += row.held_records
        stream.healthy_merges += row.held_merges
    kept = 1 - row.held_weight / (row.held_weight + min(max(stream.memory, row.blocks / 8), LONGEST_MEMORY))
    row.records = kept * row.records + row.held_records
    row.merges = kept * row.merges + row.held_merges
    row.pairs = kept * row.pairs + row.held_pairs
    row.links = kept * row.links + row.held_links
    row.squares = kept * row.squares + row.held_squares
    row.weight = kept * row.weight + row.held_weight
    row.blocks += row.held_weight


@outlined_helper
def _close_block(state: Series, is_whole: bool) -> bool:
    """Test every series on the open block, learn from it if all is well, and clear it. Return whether to pause.

    A block `is_whole` unless it may be a piece of a lump.
    """
    stream, any_down, pause = state.stream[0], False, False
    # Rules that take turns can be compared only over a lump whose ends are certain. In a stream that takes one record
    # at a time, though, a long run of one rule where there used to be none means that the others have stopped.
    is_usual = _is_scattered(stream) or 4 * stream.healthy_in_runs > stream.healthy_records
    skips_rules = _rules_take_turns(state) and is_usual and not (is_whole and _has_ends(state))
    for at in range(len(state.rows)):
        row = state.rows[at]
        if _has_rate(row):
            if row.kind != RULE or not skips_rules:
                _test(state, at, is_whole)
            row.awaited = row.kind == RULE and skips_rules and _is_tested(state, row) and not state.block[at, PAIRS]
            any_down |= row.down > 0
            pause |= row.down > 0 and not row.cusum and stream.blocks >= stream.pause_at_block
            if row.cusum >= stream.limit:
                _flip(row)
                any_down = pause = True
    for at in range(len(state.rows)):
        row = state.rows[at]
        if _has_rate(row) and not row.cusum:
            if not any_down:  # while one rule is dead, others take over some of its pairs, which is no norm either
                _learn(state, at)
            _drop_held(row)
        row.lump_low = np.inf
    for at in range(len(state.rows)):
        for column in range(COLUMNS):
            state.past[stream.blocks % len(state.past), at, column] = state.block[at, column]
            state.block[at, column] = 0.0
    stream.blocks += 1
    stream.last_descents = stream.descents
    stream.times = stream.switches = stream.descents = 0
    stream.checked_at = stream.sorted_records = 0.0
    return pause


@outlined_helper
def _end_part(state: Series, gap: float) -> bool:
    """Close the open block, unless it seems to be inside a lump. `gap` is the time until the next event, or NaN.

    Where no time marks a lump out, its start shows as a sudden drop in the pairs for each new record, to under
    the mean of the lump before it.
    """
    stream = state.stream[0]
    candidates = stream.part_pairs / stream.part_records
    has_dropped = 2 * candidates < stream.last_candidates and candidates * stream.since_lump < stream.pairs_since_lump
    has_dropped &= stream.since_lump > 2 * stream.block_records  # or it is the rest of the last drop
    stream.pairs_since_lump += stream.part_pairs
    stream.since_lump += stream.part_records
    stream.last_candidates, stream.part_records, stream.part_pairs = candidates, 0.0, 0.0
    if _rules_take_turns(state) and state.block[0, RECORDS] < LONGEST_PASS * stream.sorted_records:
        return _check_lump(state)
    stream.sorted_records = 0.0
    is_whole = not _is_scattered(stream) or (gap >= LUMP_GAP and _is_dated(state))
    if has_dropped and not is_whole:
        is_whole = stream.checked_at > 0
        stream.lump_records = stream.since_lump
        stream.since_lump = stream.pairs_since_lump = 0.0
    elif not is_whole and stream.since_lump < 2 * stream.lump_records:
        return _check_lump(state)
    return _close_block(state, is_whole)


@helper
def _end_pass(state: Series) -> bool:
    """Close the open block, if the pass that has ended was a lump's that is sorted by rule. Return whether to pause."""
    stream, records = state.stream[0], state.block[0, RECORDS]
    is_sorted = 3 * stream.lone_turns < stream.pass_turns and 8 * stream.pass_turns < stream.pass_records
    if not (is_sorted and _is_scattered(stream) and stream.pass_records >= stream.block_records):
        return False
    if 2 * records < stream.sorted_records:  # too small for a lump: the pairs among the last one's own records, say
        stream.sorted_records /= 2
        return False
    pause = _close_block(state, stream.sorted_records > 0)
    for at in range(len(state.rows)):
        state.rows[at].awaited = 0
    stream.lump_records = stream.sorted_records = max(records, stream.pass_records)
    stream.part_records = stream.part_pairs = stream.last_candidates = stream.since_lump = stream.pairs_since_lump = 0.0
    return pause


@outlined_helper
def _begin_turn(state: Series, rule: int, is_timed: bool) -> bool:
    """Note that the next row is of another rule, and test a sorted lump. Return whether to pause."""
    stream, pause = state.stream[0], False
    stream.lone_turns += stream.turn_rows == 1
    if _comes_before(state, rule, stream.rule):
        pause = not is_timed and _end_pass(state)
        if is_timed and stream.run_records > LONG_RUN and state.block[0, PAIRS] and not state.block[rule, PAIRS]:
            stream.is_jumbled = 1
        stream.pass_records, stream.pass_turns, stream.lone_turns = 0.0, 0, 0
    stream.descents += state.block[0, PAIRS] > 0 and state.rows[rule].key <= state.rows[stream.rule].key
    stream.switches += 1
    stream.pass_turns += 1
    stream.rule, stream.run_records, stream.turn_rows = rule, 0.0, 0
    if stream.checked_at and _has_ends(state) and _rules_take_turns(state):
        pause = _check_lump(state)
        for at in range(len(state.rows)):
            pause |= state.rows[at].down > 0  # each turn tells more of the causes
    return pause


@outlined_helper
def _count_groups(state: Series, events: Observations, at: int) -> None:
    """Count an event under its rule, segment, sources and fields."""
    stream, rows, block, outcome = state.stream[0], state.rows, state.block, events.outcome[at]
    new_left, new_right = as_int64(outcome & NEW_LEFT > 0), as_int64(outcome & NEW_RIGHT > 0)
    merged, new_pair = outcome & MERGED > 0, outcome & NEW_PAIR > 0
    rule = as_int64(events.rule[at] if len(events.rule) else UNGROUPED)
    stream.turn_rows += 1
    stream.pass_records += new_left + new_right
    stream.run_records += (new_left + new_right) * (rule != UNGROUPED)
    block[0, IN_RUNS] += (new_left + new_right) * (stream.run_records > LONG_RUN)
    segment = as_int64(events.segment[at] if len(events.segment) else UNGROUPED)
    block[segment, RECORDS] += new_left + new_right
    left = right = as_int64(events.sources[events.left[at]] if len(events.sources) else UNGROUPED)
    if len(events.sources) and events.right[at] >= 0:
        right = as_int64(events.sources[events.right[at]])
    block[left, RECORDS] += new_left
    block[right, RECORDS] += new_right
    if new_left or new_right:
        rows[left].seen = rows[right].seen = 1
        stream.source = left if new_left else right
    # A merge counts for the end whose source is arriving, and not for the older record that it was matched with.
    for group in (rule, segment, right if right == stream.source else left):
        rows[group].seen = 1
        block[group, MERGES] += merged
        block[group, PAIRS] += new_pair
        block[group, LINKS] += new_pair & events.accepted[at]
    for column in range(len(events.field_rows) if new_pair else 0):
        field, level = events.field_rows[column], events.levels[at, column]
        rows[field].top_level = max(rows[field].top_level, level)
        block[field, PAIRS] += level != NOT_COMPARED
        block[field, AGREED] += level > 0 and level == rows[field].top_level
        block[field, EMPTY] += level == -1


@kernel
def observe(state: Series, events: Observations, start: int, position: int, resumes: bool, ends: Array) -> int:
    """Count the events from `start` on, and pause before any at which the alert may have to change.

    Args:
        state: The detector's state.
        events: The events.
        start: The first to count.
        position: The engine's position before `events[0]`.
        resumes: Whether the last call paused at `start`.
        ends: bool, by event. It is set where a lump is found to have ended just before the event.

    Returns:
        The index of the next event to count.
    """
    grouped = len(events.rule) + len(events.segment) + len(events.sources) + len(events.field_rows) > 0
    stream, counts = state.stream[0], state.block[0]
    tables, columns = by_reference(state), by_reference(events)
    for at in range(start, len(events.outcome)):
        if len(events.unordered) and events.unordered[at]:
            continue
        outcome, time = events.outcome[at], events.time[at] if len(events.time) else np.nan
        new = as_int64(outcome & NEW_LEFT > 0) + as_int64(outcome & NEW_RIGHT > 0)
        is_timed = time == time
        pause = False
        if stream.part_records >= stream.block_records and not (resumes and at == start):
            if (time != stream.time) if is_timed else new > 0:
                ends[at] = stream.checked_at > 0 and _is_scattered(stream)
                pause = _end_part(tables, abs(time - stream.time))
                ends[at] &= not stream.checked_at
            elif is_timed and 25 * stream.times <= counts[RECORDS]:
                is_due = counts[RECORDS] + counts[PAIRS] / 8 >= stream.checked_at + stream.block_records
                pause = is_due and _check_lump(tables)
        if len(events.rule) and events.rule[at] != stream.rule and events.rule[at] != UNGROUPED:
            blocks = stream.blocks
            pause |= _begin_turn(tables, as_int64(events.rule[at]), is_timed)
            ends[at] |= stream.blocks > blocks
        if pause:
            return at
        if not counts[RECORDS]:
            stream.start_position, stream.start_time = position + at + 1, time
        if is_timed and time != stream.time:
            stream.time = time
            stream.times += 1
        new_pair = outcome & NEW_PAIR > 0
        counts[RECORDS] += new
        counts[MERGES] += outcome & MERGED > 0
        counts[PAIRS] += new_pair
        counts[LINKS] += new_pair & events.accepted[at]
        counts[SCORED] += new_pair & (events.score[at] == events.score[at])
        stream.part_records += new
        stream.part_pairs += new_pair
        stream.all_pairs += new_pair
        left, right = as_int64(events.left[at]), as_int64(events.right[at])
        follows = (left == stream.left) | (left == stream.right) | (right == stream.left) | (right == stream.right)
        stream.scattered_pairs += new_pair & (new == 0) & ~follows
        stream.left = left if new else stream.left if outcome else -1  # an event with no outcome may be their delete
        stream.right = right if new else stream.right if outcome else -1
        if grouped:
            _count_groups(tables, columns, at)
    return len(events.outcome)
