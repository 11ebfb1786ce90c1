"""All the members of a cluster, a page at a time."""

from typing import NamedTuple
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.outputs.tables import Record

PAGE = 500


class Members(NamedTuple):
    """One page of the members whose ids hold some text."""

    record: str
    size: int
    text: str
    shown: list[Record]
    page: int
    pages: int
    matching: int

    def link(self, page: int) -> str:
        """The address of another page of the same list."""
        return f"members?{urlencode({'record': self.record, 'text': self.text, 'page': page})}"


def listing(record: str, names: pa.Array, text: str, page: int) -> Members:
    """A page past the end is the last one, as the cluster may have shrunk meanwhile."""
    found = names.filter(pc.match_substring(names, text, ignore_case=True)) if (text := text.strip()) else names
    pages = max(1, -(-len(found) // PAGE))
    page = min(max(1, page), pages)
    shown = found.sort()[(page - 1) * PAGE : page * PAGE].to_pylist()
    return Members(record, len(names), text, list(map(Record, shown)), page, pages, len(found))
