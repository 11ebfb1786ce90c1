"""Remember which rule made each decision, by position in the log. The engine knows each link's position."""

from threading import Lock

import numpy as np
import pyarrow as pa

from er_monitor.model import Array

# An event takes two bytes. Past this many, the oldest are forgotten.
EVENTS_KEPT = 2**27
PAGE = 2**16
# A column with more names than this holds no rules, but something like ids. The rest count as unknown.
MOST_RULES = 2**16 - 1


class RuleHistory:
    """The rule of each recent event, as uint16 codes in pages. It is thread-safe."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._codes = {"": 0}
        self._pages: dict[int, Array] = {}  # the codes of PAGE positions each, oldest first

    def __bool__(self) -> bool:
        return len(self._codes) > 1

    def add(self, first: int, rules: pa.StringArray) -> None:
        """Store the rules of consecutive events, the first of which has the position `first`."""
        coded = rules.fill_null("").dictionary_encode()
        with self._lock:
            for name in (names := coded.dictionary.to_pylist()):
                if len(self._codes) <= MOST_RULES:
                    self._codes.setdefault(name, len(self._codes))
            codes = np.array([self._codes.get(name, 0) for name in names], np.uint16)[coded.indices.to_numpy()]
            while len(codes):
                page, start = divmod(first, PAGE)
                if page not in self._pages:
                    self._pages[page] = np.zeros(PAGE, np.uint16)
                count = min(len(codes), PAGE - start)
                self._pages[page][start : start + count] = codes[:count]
                first, codes = first + count, codes[count:]
            while len(self._pages) * PAGE > EVENTS_KEPT:
                del self._pages[next(iter(self._pages))]

    def at(self, positions: Array) -> pa.DictionaryArray:
        """Return the rule of the event at each position, or "" where none is known."""
        codes, order = np.zeros(len(positions), np.int32), np.argsort(positions)
        pages, starts = np.unique(positions[order] // PAGE, return_index=True)
        with self._lock:
            for page, rows in zip(pages.tolist(), np.split(order, starts)[1:], strict=True):
                if page in self._pages:
                    codes[rows] = self._pages[page][positions[rows] % PAGE]
            return pa.DictionaryArray.from_arrays(codes, list(self._codes))
