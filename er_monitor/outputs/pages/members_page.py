"""The paged list of a cluster's members."""

from typing import NamedTuple
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.outputs.tables import RecordId

PAGE = 500


class Members(NamedTuple):
    """One page of the members whose ids contain `text`."""

    record: str
    size: int
    text: str
    shown: list[RecordId]
    page: int
    pages: int
    matching: int

    def link(self, page: int) -> str:
        """Return the relative URL of another page of the same list."""
        return f"members?{urlencode({'record': self.record, 'text': self.text, 'page': page})}"


def listing(record: str, names: pa.Array, text: str, page: int) -> Members:
    """Filter, sort and page `names`. A page past the end gives the last one, as the cluster may have shrunk."""
    found = names.filter(pc.match_substring(names, text, ignore_case=True)) if (text := text.strip()) else names
    pages = max(1, -(-len(found) // PAGE))
    page = min(max(1, page), pages)
    shown = found.sort()[(page - 1) * PAGE : page * PAGE].to_pylist()
    return Members(record, len(names), text, list(map(RecordId, shown)), page, pages, len(found))
