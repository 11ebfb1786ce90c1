"""Find the record ids that are nearest to a text that matches none."""

from contextlib import AbstractContextManager
from difflib import SequenceMatcher
from string import ascii_letters, digits

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.core.view import View

SUGGESTIONS = 8
LONGEST_TEXT = 200
IDS_SCANNED = 1_000_000  # the latest ones. A typing error is found among any number of ids, as it is looked up


def _one_edit_away(text: str) -> list[str]:
    """List the texts that one deletion, swap, replacement or insertion of a character gives."""
    alphabet = {*ascii_letters, *digits, *"-_:. ", *text}
    splits = [(text[:at], text[at:]) for at in range(len(text) + 1)]
    edits = {head + tail[1:] for head, tail in splits}
    edits |= {head + tail[1::-1] + tail[2:] for head, tail in splits}
    edits |= {head + new + rest for head, tail in splits for new in alphabet for rest in (tail, tail[1:])}
    return sorted((edits | {text.lower(), text.upper()}) - {""})


def _containing(text: str, ids: pa.Array) -> list[str]:
    """Return the shortest of the ids that contain the text, in any case.

    >>> _containing("A17", pa.array(["crm:a17", "a17", "b2"]))
    ['a17', 'crm:a17']
    """
    lowered = pc.ascii_lower(ids) if text.isascii() else pc.utf8_lower(ids)  # the first is 15 times as fast
    found = ids.filter(pc.match_substring(lowered, text.lower())) if text else ids[:0]
    return found.take(pc.sort_indices(pc.utf8_length(found))[:200]).to_pylist()


def similar_ids(text: str, view: View, lock: AbstractContextManager[object]) -> list[str]:
    """Return the ids of records that are one typing error from the text, or contain it, the most alike first.

    `lock` guards the view, and is not held while ids are scanned.
    """
    text = text[:LONGEST_TEXT]
    candidates = pa.array({*_one_edit_away(text), *_containing(text, view.latest_ids(IDS_SCANNED))}, pa.string())
    with lock:
        is_live = view.find(candidates) >= 0

    def rank(name: str) -> tuple[bool, float, str]:
        lacks_only_its_source = name.lower().rpartition(":")[2] == text.lower()
        return not lacks_only_its_source, -SequenceMatcher(None, text.lower(), name.lower()).ratio(), name

    return sorted(candidates.filter(is_live).to_pylist(), key=rank)[:SUGGESTIONS]
