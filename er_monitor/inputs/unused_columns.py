"""Warn of a column that is not read, but whose name or values suggest that it decides which rows count."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import quoted
from er_monitor.inputs.column_names import VERDICTS, normalised, stem_and_side, suggested_role, without_separators
from er_monitor.inputs.layout_matching import Layout
from er_monitor.inputs.value_parsing import booleans, is_missing_word, lengths, texts
from er_monitor.notices import NoticeCode, Notices

SAMPLE_ROWS = 1000  # of a typed table, from which it is decided which unused columns are read along
MOST_VALUES = 3
MOST_COLUMNS = 1000  # JSON objects can bring new names without end

_WORD = re.compile(r"[^\W\d_][^\W\d]*([ /'-][^\W\d]+){0,3}|-?[012]([.,]0)?|[^\w\s]")
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d{4}|1\d{9}(\d{3})?(\.\d+)?$)"
_DELETION = re.compile(
    r"delet|remov|retract|revok|revert|archiv|expir|supersed|tombston|cancel|withdr|unmerg|unlink|obsolet"
    r"|(^|_)(del|void(ed)?|undone|valid_?(to|until)|(end|ended)_?(at|date|time))($|_)"
)


@dataclass
class ColumnProfile:
    """What the rows so far have shown of one unused column.

    Attributes:
        name: The column's name as written.
        only_known_words: Whether it may describe a record, so that any two or three words are no reason to warn.
        values: Its distinct values in lower case; None once they are too many, or are no words.
        only_dates: Whether every value that is not blank is a date or a time.
    """

    name: str
    only_known_words: bool
    values: set[str] | None = field(default_factory=set)
    only_dates: bool = True
    has_blank: bool = False
    has_value: bool = False

    @property
    def is_cleared(self) -> bool:
        """Whether no later row can make its values suspect."""
        return self.values is None and not self.only_dates and not self._named_deletion

    @property
    def _named_deletion(self) -> bool:
        return bool(_DELETION.search(normalised(self.name)))

    def add(self, column: pa.Array) -> None:
        """Take in more rows."""
        if pa.types.is_nested(column.type):
            self.values, self.only_dates = None, False
        elif len(column) > SAMPLE_ROWS:  # most columns are cleared by their first rows
            self._add_distinct(column[:SAMPLE_ROWS])
            if not self.is_cleared:
                self._add_distinct(column)
        else:
            self._add_distinct(column)

    def _add_distinct(self, column: pa.Array) -> None:
        self.has_blank |= column.null_count > 0
        if pa.types.is_temporal(column.type):
            self.has_value |= column.null_count < len(column)
            self.values = None if self.has_value else self.values
            return
        distinct = texts(pc.unique(column) if pa.types.is_primitive(column.type) else pc.unique(texts(column)[0]))[0]
        filled = distinct.filter(~is_missing_word(distinct) & (lengths(distinct) > 0))
        self.has_blank |= len(filled) < len(distinct)
        self.has_value |= len(filled) > 0
        self.only_dates = self.only_dates and pc.all(pc.match_substring_regex(filled, _DATE), min_count=0).as_py()
        if self.values is not None:
            self.values |= {value.lower() for value in filled[: 10 * MOST_VALUES].to_pylist()}
            if len(self.values) > MOST_VALUES or not all(len(v) < 40 and _WORD.fullmatch(v) for v in self.values):
                self.values = None

    def _match_values(self, words: Mapping[str, int]) -> set[int] | None:
        """Return the meanings of the values if every one is a known word for a match value; otherwise None."""
        meanings, unknown = booleans(pa.array(sorted(self.values or ()), pa.string()), words)
        return None if self.values is None or unknown.any() else set(meanings.tolist())

    def marks_deletions(self, words: Mapping[str, int]) -> bool:
        """Whether it is named like a deletion mark and is set, or holds a time in some rows and nothing in others."""
        if self._named_deletion:
            return self.has_value and self._match_values(words) != {0}
        return self.only_dates and self.has_value and self.has_blank and not self.only_known_words

    def decides(self, words: Mapping[str, int]) -> bool:
        """Whether its values look like match values that are not all the same yes."""
        if not self.values or self._named_deletion:
            return False
        if (meanings := self._match_values(words)) and 0 in meanings:
            return not self.only_known_words or 1 in meanings
        if all(value[-1].isdecimal() for value in self.values) and not any(v[0] in "0-" for v in self.values):
            return self.has_blank and meanings == {1} and not self.only_known_words  # 1 and 2 are likelier a count
        is_tick = self.has_blank and (meanings == {1} or self.values == {"x"})
        return not self.only_known_words and (len(self.values) > 1 or is_tick)

    def likelihood(self, words: Mapping[str, int]) -> tuple[bool, ...]:
        """Rank it among several suspects. A name such as `city_match` is likelier one field's comparison."""
        name = normalised(self.name)
        return (
            without_separators(name) in map(without_separators, VERDICTS.split("|")),
            suggested_role(self.name) == "match" and "_" not in name.removeprefix("is_"),
            self.decides(words),
            not re.search(r"._(match|matches|eq|equal|same|exact|agree|sim)$|^(same|eq|cmp)_", name),
            bool(self._match_values(words)),
        )


class UnusedColumnCheck:
    """Keeps at most two notices up to date for one input: on its likeliest match column, and on deletion marks.

    Args:
        name: The input, for messages.
        flag: The option that names its columns.
        chosen: The columns that the user has named. A role that is among them gets no notice.
        words: The meanings that --match-words gives.
    """

    def __init__(self, name: str, flag: str, chosen: Mapping[str, str], words: Mapping[str, int]) -> None:
        self._name = name
        self._flag = flag
        self._chosen = chosen
        self._words = words
        self._profiles: dict[str, ColumnProfile] = {}
        self._suspect_names: set[str] = set()
        self._pairs = False
        self._match_column = ""

    def is_cleared(self, column: str) -> bool:
        """Whether a column's further values need not be looked at."""
        profile = self._profiles.get(column)
        return profile.is_cleared if profile else len(self._profiles) >= MOST_COLUMNS

    def add_layout(self, layout: Layout, suspect_names: Iterable[str], notices: Notices) -> None:
        """Start to watch a layout's unused columns, of which some are suspect by their names alone."""
        pairs = "left" in layout.columns or "pair" in layout.columns
        self._pairs |= pairs
        if "match" in layout.columns:
            self._match_column = layout.header[layout.columns["match"]].strip()
        self._suspect_names.update(suspect_names := list(suspect_names))
        sides = Counter(stem for stem, side in map(stem_and_side, map(normalised, layout.header)) if side is not None)
        for column in (*layout.watched, *suspect_names):
            if not self.is_cleared(column):
                of_a_record = not pairs or sides[stem_and_side(normalised(column))[0]] > 1
                self._profiles.setdefault(column, ColumnProfile(column, of_a_record))
        self.check({}, notices)

    def check(self, columns: Mapping[str, pa.Array], notices: Notices) -> None:
        """Take in more rows of the unused columns, and add, revise or withdraw the notices."""
        for column, values in columns.items():
            if (profile := self._profiles.get(column)) and not profile.is_cleared:
                profile.add(values)
        profiles = list(reversed(self._profiles.values()))  # a tool's result tends to follow its comparisons
        deciding = [each for each in profiles if each.name in self._suspect_names or each.decides(self._words)]
        likeliest = max(deciding, key=lambda each: each.likelihood(self._words), default=None)
        marks = [each for each in profiles if each.marks_deletions(self._words)]
        mark = max(marks, key=lambda each: bool(_DELETION.search(normalised(each.name))), default=None)
        for role, found, message in (("match", likeliest, self._on_match), ("deleted", mark, self._on_deleted)):
            if found and role not in self._chosen:
                notices.add(NoticeCode.UNUSED_COLUMN, message(quoted(found.name)), about=f"{role} in {self._name}")
            else:
                notices.withdraw(NoticeCode.UNUSED_COLUMN, f"{role} in {self._name}")

    def _on_match(self, column: str) -> str:
        use = f"{self._flag} match=NAME uses it"
        if not self._pairs:
            use = "Every row is read as a record in a cluster, whatever that says"
        elif self._flag == "--gold-columns" and not self._match_column:
            use = f"So every pair is taken as a match. {use}"
        return (
            f"{self._name}: the column {column} looks like a match decision, but is not used. {use}. "
            f"If it does not matter, add {self._flag} match={self._match_column} to end this notice"
        )

    def _on_deleted(self, column: str) -> str:
        return (
            f"{self._name}: the column {column} seems to mark rows as deleted, but they all count. "
            f"{self._flag} deleted=NAME skips the marked rows. "
            f"If they should count, add {self._flag} deleted= to end this notice"
        )
