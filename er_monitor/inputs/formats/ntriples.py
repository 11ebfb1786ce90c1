"""Read N-Triples and N-Quads: `owl:sameAs` links two records, and `owl:differentFrom` rejects the pair."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial

import pyarrow as pa

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.known_layouts import EQUIVALENCE
from er_monitor.inputs.layout_matching import Catalogue
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import InvalidEvent
from er_monitor.notices import InputInfo

LAYOUT = "N-Triples"
_START = re.compile(rb"(?:\s*+#.*+\n)*+\s*+(?:<[^<>\s]*>|_:\S+\s)\s*<[^<>\s]*>\s*[<_\"]")


def is_ntriples(lines: bytes) -> bool:
    """Whether the first line that is no comment begins like a triple."""
    return bool(_START.match(lines))


@lru_cache(1024)
def _says_same(predicate: str) -> bool | None:
    """Return whether a predicate says that two things are the same or differ; None if it says neither."""
    if predicate.endswith("#differentFrom"):
        return False
    return True if re.match(EQUIVALENCE, predicate, re.IGNORECASE) else None


def _statements(text: bytes) -> Iterator[tuple[str, str, bool] | None]:
    """Yield each triple's two records and whether they are the same, or None for a triple about anything else."""
    from pyoxigraph import BlankNode, NamedNode, RdfFormat, parse

    for quad in parse(text, RdfFormat.N_QUADS, lenient=True):  # real dumps have IRIs that the standard forbids
        same = _says_same(quad.predicate.value)
        if same is not None and isinstance(other := quad.object, NamedNode | BlankNode):
            yield quad.subject.value, other.value, same
        else:
            yield None


class NTriplesParser:
    """Parses blocks of whole lines. Triples with other predicates, or with literals, are skipped."""

    def __init__(self, name: str, catalogue: Catalogue, context: ReadContext) -> None:
        if catalogue.role not in ("log", "gold"):
            raise InputError(f"{name}: expected a table, not N-Triples")
        self._name = name
        self._is_gold = catalogue.role == "gold"
        columns = {"left": "subject", "right": "object", "match": "predicate"}
        context.notices.describe_input(
            InputInfo(context.role or catalogue.role, context.source or name, LAYOUT, columns)
        )
        context.notices.log_once(f"recognised the layout: {LAYOUT}")

    def whole_rows(self, text: bytes) -> int:
        """Count the leading bytes of these whole lines that form whole rows. In N-Triples, all do."""
        return len(text)

    def parse(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        """Parse whole lines. `origin` describes a line of the text, counted from 0."""
        reparse = partial(self._parse_by_line, text, origin)
        try:
            return replace(self._chunk(list(_statements(text)), origin), reparse=reparse)
        except SyntaxError:
            return reparse()

    def _parse_by_line(self, text: bytes, origin: Callable[[int], str]) -> Chunk:
        statements, unreadable = [], []
        lines: list[int] = []
        for number, line in enumerate(text.split(b"\n")):
            try:
                found = list(_statements(line))
            except SyntaxError as error:
                cause = f"the line is not a triple of N-Triples (column {error.offset})"
                if "UTF-8" in error.msg:
                    cause = "the line is not valid UTF-8; another encoding needs --encoding"
                unreadable.append(InvalidEvent(origin(number), cause, after=len(lines)))
            else:
                statements += found
                lines += [number for each in found if each]
        return replace(self._chunk(statements, lambda row: origin(lines[row])), unreadable=unreadable)

    def _chunk(self, statements: list[tuple[str, str, bool] | None], origin: Callable[[int], str]) -> Chunk:
        pairs = list(filter(None, statements))
        columns = {
            role: pa.array([pair[at] for pair in pairs], pa.string()) for at, role in enumerate(("left", "right"))
        }
        if self._is_gold:  # as in a reference alignment, the links are taken to be all the true pairs
            columns["predicate"] = pa.repeat("=", len(pairs))
            columns["modifier"] = pa.array(["" if pair[2] else "not" for pair in pairs], pa.string())
        else:
            columns["match"] = pa.array([pair[2] for pair in pairs], pa.bool_())
        return Chunk(self._name, columns, origin, skipped=len(statements) - len(pairs))
