"""Notices on ids and cluster labels that are valid text, but probably do not mean what they are read as."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import quoted
from er_monitor.inputs.conflicting_labels import RepeatedRecordCheck, string_hashes
from er_monitor.inputs.value_parsing import is_missing_word, lengths, mask, string_bytes
from er_monitor.model import DECISION, Events
from er_monitor.notices import NoticeCode, Notices

CASE_IDS = 1_000_000  # how many ids of an input, repeats included, are compared for their case
CHAIN_ROWS = 50_000  # how many assignments are searched for chains

_PLACEHOLDER = r"^(-+|\?+|\.|-1|nil|nat|undefined|unknown|missing|(grand )?total:?|"
_PLACEHOLDER += r"[(<\[](null|none|blank|empty)[)>\]]|0{8}(-0+){4})$"
_LIST = r"""^(\[.*\]|\{.*[,"'].*\}|c?\(.*,.*\))$"""
# Nearly all ids are passed over by their first two bytes, in lower case.
_STARTS = np.zeros((256, 256), bool)
_STARTS[list(b"-?.#\\(<[{"), :] = True
for _start in (b"na", b"n/", b"nu", b"no", b"ni", b"un", b"mi", b"er", b"to", b"gr", b"00", b"c("):
    for _spelling in (_start, _start.upper(), _start.title()):
        _STARTS[_spelling[0], _spelling[1]] = True


def odd_ids(ids: pa.StringArray) -> tuple[list[str], list[str]]:
    """Return the distinct ids that look like a missing value, and the first that looks like a list, if any."""
    data, sizes = string_bytes(ids), lengths(ids)
    if not len(data):
        return [], []
    starts = np.cumsum(sizes) - sizes
    first_two = data.take(starts, mode="clip").astype(np.uint16) << 8 | data.take(starts + 1, mode="clip")
    if not (is_rare := _STARTS.take(first_two) & (sizes > 0)).any():
        return [], []
    rare = ids.filter(is_rare)
    missing = is_missing_word(rare) | mask(pc.match_substring_regex(rare, _PLACEHOLDER, ignore_case=True))
    lists = mask(pc.match_substring_regex(rare, _LIST)) & ~missing
    return rare.filter(missing).unique().to_pylist(), rare.filter(lists)[:1].to_pylist()


def joined_ids(records: pa.StringArray, labels: pa.StringArray) -> list[str]:
    """Return the first record that looks like several ids joined by a separator, if every cluster has one row."""
    text = string_bytes(records).tobytes()
    if not any(mark in text for mark in b",;|") or len(labels.unique()) < len(labels):
        return []
    # `source|id` has the same number of separators in every row, and a name has a comma between words.
    counts = pc.count_substring_regex(records, r"[;|]|\d, ?|,\S").to_numpy()
    return [records[int(counts.argmax())].as_py()] if counts.max() > (counts.min() if len(counts) > 1 else 0) else []


class CaseCheck:
    """Detects ids that differ only in case, among the first CASE_IDS of an input."""

    def __init__(self) -> None:
        self._ids_left = CASE_IDS
        self._waiting: list[pa.StringArray] = []  # nothing is hashed until letters of both cases have been seen
        self._has_upper = self._has_lower = False
        self._spellings = RepeatedRecordCheck()

    def check(self, events: Events, name: str, notices: Notices) -> None:
        """Add the events' ids, and add the `ids_differ_by_case` notice at the first that clashes with another."""
        if self._ids_left <= 0 or not len(events):
            return
        ids = pa.concat_arrays([events.left, events.right.filter(events.kind == DECISION)])
        self._waiting.append(ids)
        self._ids_left -= len(ids)
        data = string_bytes(ids)
        beyond_ascii = bool(data.max(initial=0) > 127)
        self._has_upper = self._has_upper or beyond_ascii or bool((data - np.uint8(ord("A")) < 26).any())
        self._has_lower = self._has_lower or beyond_ascii or bool((data - np.uint8(ord("a")) < 26).any())
        if self._has_upper and self._has_lower:
            distinct = pa.concat_arrays(self._waiting).unique()
            self._waiting = []
            folded = string_hashes(pc.utf8_lower(distinct))
            if len(clashes := self._spellings.add(folded, string_hashes(distinct))):
                self._ids_left = 0
                notices.add(
                    NoticeCode.IDS_DIFFER_BY_CASE,
                    f"{name}: ids that differ only by case, such as "
                    f"{quoted(distinct[int((folded == clashes[0]).argmax())])} and another, are read as "
                    "different records. If they are one, as e-mail addresses are, write ids in lower case",
                    about=name,
                )
        elif len(self._waiting) > 256:  # events that come one at a time
            self._waiting = [pa.concat_arrays(self._waiting)]
        if self._ids_left <= 0:
            self._waiting, self._spellings = [], RepeatedRecordCheck()


class ChainCheck:
    """Detects a table of merges that is read as a table of clusters: a label is a record that has another label.

    Whole numbers form such chains by chance when records and clusters are both counted from 1. They count only if the
    column's name suggests merges, or the labels are too far apart to be a count.
    """

    def __init__(self) -> None:
        self._rows_left = CHAIN_ROWS
        self._label_of: dict[str, str] = {}
        self._holders: Counter[str] = Counter()
        self._chained: set[str] = set()
        self._highest = 0  # of the labels that are whole numbers
        self._has_text = False

    def check(self, records: pa.StringArray, labels: pa.StringArray, heading: str, name: str, notices: Notices) -> None:
        """Add assignments, and add or withdraw the `labels_are_records` notice. `heading` names the label column."""
        if not (count := min(self._rows_left, len(records))):
            return
        self._rows_left -= count
        for record, label in zip(records[:count].to_pylist(), labels[:count].to_pylist(), strict=True):
            earlier = self._label_of.get(record, "")
            self._label_of[record] = label
            self._holders[earlier] -= bool(earlier)
            self._holders[label] += bool(label)
            if label.isdecimal():
                self._highest = max(self._highest, int(label))
            else:
                self._has_text |= bool(label)
            for each in (record, label, earlier):
                if self._holders.get(each) and self._label_of.get(each, each) != each:
                    self._chained.add(each)
                else:
                    self._chained.discard(each)
        if re.search(r"merge|into|parent|master|surviv|redirect|replace|dup|same|canonical", heading, re.I):
            suspect = True
        elif re.search(r"cluster|entity|group|component|zingg", heading, re.I):
            suspect = self._has_text
        else:
            suspect = self._has_text or self._highest > 10 * len(self._holders)
        if not (self._chained and suspect):
            notices.withdraw(NoticeCode.LABELS_ARE_RECORDS, name)
            return
        notices.add(
            NoticeCode.LABELS_ARE_RECORDS,
            f"{name}: some cluster labels are the ids of records that are in another cluster, and such clusters are "
            "not joined. If a row says which record another was merged into, read the rows as pairs with --columns "
            "left=NAME,right=NAME. If they are only labels, add --columns left= to end this notice",
            about=name,
        )
