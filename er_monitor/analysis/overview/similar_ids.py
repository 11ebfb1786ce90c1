"""Find the record ids that are nearest to a text that matches none."""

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


def candidate_ids(view: View, text: str) -> tuple[list[str], pa.Array]:
    """Return the ids that are one typing error from the text, and a copy of the latest ids. This needs the lock."""
    edits = pa.array(_one_edit_away(text[:LONGEST_TEXT]), pa.string())
    return edits.filter(view.find(edits) >= 0).to_pylist(), view.names(view.live_records()[-IDS_SCANNED:])


def similar_ids(text: str, mistyped: list[str], ids: pa.Array) -> list[str]:
    """Rank the `mistyped` ids, and those of `ids` that contain the text in any case, by their likeness to it.

    >>> similar_ids("A17", ["A71"], pa.array(["crm:a17", "a17", "b2"]))
    ['a17', 'crm:a17', 'A71']
    """
    text = text[:LONGEST_TEXT].lower()
    containing = ids.filter(pc.match_substring(pc.utf8_lower(ids), text)) if text else ids[:0]
    shortest = containing.take(pc.sort_indices(pc.utf8_length(containing))[:200])

    def rank(name: str) -> tuple[bool, float, str]:
        lacks_only_its_source = name.lower().rpartition(":")[2] == text
        return not lacks_only_its_source, -SequenceMatcher(None, text, name.lower()).ratio(), name

    return sorted({*mistyped, *shortest.to_pylist()}, key=rank)[:SUGGESTIONS]
