"""Parse one Arrow column as text, numbers, match values or times. Each parser also marks the rows it cannot read."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import UsageError
from er_monitor.inputs.chunk import DecimalComma
from er_monitor.model import NO_MATCH_GIVEN, Array

UNDECIDED = -2  # beside 1, 0 and NO_MATCH_GIVEN

# How R, pandas, SQL, Hive and spreadsheets write a missing value, in lower case.
MISSING_WORDS = ("na", "nan", "null", "none", "n/a", "#n/a", "<na>", "\\n")
# A formula that failed, in any language's Excel, Google Sheets or LibreOffice: #REF!, #NAME?, #NV, Err:502.
_SPREADSHEET_ERROR = r"^(#[^\s#]+[!?]|#(N[/.]?[ABDV]|I/T|GETTING_DATA)|#{3,}|Err:\d{3})$"

_MATCH_WORDS = {
    1: "true t yes y wahr vrai ja oui match matched same duplicate accept accepted positive",
    0: "false f no n falsch faux nein non nonmatch nomatch notmatch notamatch unmatched mismatch "
    "different distinct reject rejected negative",
    UNDECIDED: "? possible possiblematch possibleduplicate potentialmatch probablematch maybe unsure notsure uncertain "
    "unknown undecided review needsreview clericalreview pending nojudgement nojudgment " + " ".join(MISSING_WORDS),
}
_BOOLEANS = {word: value for value, words in _MATCH_WORDS.items() for word in words.split()}
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())
# Epoch times from these sizes up are in milli-, micro- and nanoseconds. In the larger unit each is the year 5138.
_FINER_UNITS_FROM = (1e11, 1e14, 1e17)
_LAST_TIME = 253402300799  # the end of the year 9999
_NUMERIC_DATES = ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y")
_DATES = (*_NUMERIC_DATES, "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = (" %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", "")


def string_bytes(column: pa.StringArray) -> Array:
    """Return the bytes of all the strings, end to end, as a uint8 view."""
    if not len(column):
        return np.zeros(0, np.uint8)
    offsets = np.frombuffer(column.buffers()[1], np.int32)
    return np.frombuffer(column.buffers()[2], np.uint8)[offsets[column.offset] : offsets[column.offset + len(column)]]


def lengths(column: pa.StringArray) -> Array:
    """Return the length of each string in bytes, as int32."""
    return pc.binary_length(column).to_numpy()


def mask(column: pa.BooleanArray) -> Array:
    """Convert an Arrow boolean array without nulls to a NumPy bool array."""
    return column.to_numpy(zero_copy_only=False)


def is_missing_word(column: pa.StringArray) -> Array:
    """Return a bool mask of the rows that hold a word for a missing value, such as NA, or a spreadsheet's error."""
    data = string_bytes(column)
    found = np.zeros(len(column), bool)
    if ((data | 0x20) == ord("n")).any():  # a quick test: each such word has an "n"
        found |= mask(pc.is_in(pc.ascii_lower(column), pa.array(MISSING_WORDS)))
    if ((data == ord("#")) | (data == ord("E"))).any():
        found |= mask(pc.match_substring_regex(column, _SPREADSHEET_ERROR))
    return found


def _parse_each(column: pa.Array, read: Callable[[Any], Any], missing: Any) -> tuple[list[Any], Array]:
    """Parse values one by one in Python. Return the results, and a bool mask of the values that failed."""
    values, bad = [], np.zeros(len(column), bool)
    for row, value in enumerate(column.to_pylist()):
        try:
            values.append(read(value) if value else missing)
        except (ValueError, KeyError, OverflowError):
            values.append(missing)
            bad[row] = True
    return values, bad


def texts(column: pa.Array) -> tuple[pa.StringArray, Array]:
    """Return trimmed text, "" where it is missing; and a bool mask of the rows that are not valid UTF-8."""
    bad = np.zeros(len(column), bool)
    if isinstance(column.type, pa.UuidType):
        column = pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if isinstance(column.type, pa.BaseExtensionType):  # such as JSON, or a database's own type
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in _TEXT_TYPES:  # by way of binary, so that the cast to string validates the UTF-8
        column = column.cast(pa.binary())
    try:
        column = column.cast(pa.string())
    except pa.ArrowInvalid:
        values, bad = _parse_each(column, bytes.decode, "")
        column = pa.array(values, pa.string())
    if column.null_count:
        column = column.fill_null("")
    if string_bytes(column).view(np.int8).min(initial=127) <= ord(" "):  # a space, or a byte beyond ASCII
        column = pc.utf8_trim_whitespace(column)
    return column, bad


def empty_to_null(column: pa.StringArray) -> pa.StringArray:
    """Replace empty strings with nulls."""
    empty = lengths(column) == 0
    return pc.if_else(empty, None, column) if empty.any() else column


def widened(column: pa.Array) -> pa.Array:
    """Convert a float32 to the float64 that prints the same. A plain cast would turn 0.9 into 0.8999999762."""
    return column.cast(pa.string()).cast(pa.float64()) if column.type == pa.float32() else column


def _floats(column: pa.Array) -> tuple[Array, Array]:
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    bad = ~np.isfinite(values)
    if not bad.any():
        return values, bad
    return np.where(bad, np.nan, values), bad & column.is_valid().to_numpy(zero_copy_only=False)


def numbers(column: pa.Array, decimal_comma: DecimalComma = "never") -> tuple[Array, Array]:
    """Return finite float64 numbers, NaN where missing; and a bool mask of the rows that hold something else."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return _floats(widened(column))
    column, bad = texts(column)
    if decimal_comma != "never" and b"," in string_bytes(column).tobytes():
        grouped = decimal_comma == "if unambiguous" and pc.match_substring_regex(column, r"^[-+]?[1-9]\d{0,2},\d{3}$")
        column = pc.if_else(grouped, column, pc.replace_substring(column, ",", "."))
    try:
        values, infinite = _floats(empty_to_null(column))
    except pa.ArrowInvalid:
        column = pc.replace_substring(column, "\N{MINUS SIGN}", "-")
        numeric = pc.match_substring_regex(column, r"^([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)?$")
        values, infinite = _floats(empty_to_null(pc.if_else(numeric, column, "nan")))
    return values, bad | infinite


def _spelling(word: str) -> str:
    return re.sub(r"(?<=[a-z])[\s_-]+", "", word.strip().lower())


def match_words(given: Mapping[str, object]) -> dict[str, int]:
    """Check the value of --match-words, and return each word's match value."""
    meanings = {_spelling(str(word)): _BOOLEANS.get(_spelling(str(meaning))) for word, meaning in given.items()}
    if "" in meanings or None in meanings.values():
        raise UsageError("--match-words takes WORD=yes, WORD=no or WORD=unsure, with commas between them")
    return {word: meaning for word, meaning in meanings.items() if meaning is not None}


def _match_value(known: Mapping[str, int], text: str) -> int:
    if (word := _spelling(text)) in known:
        return known[word]
    return UNDECIDED if re.match(_SPREADSHEET_ERROR, text) else (0, 1).index(float(text.replace(",", ".")))


def booleans(column: pa.Array, words: Mapping[str, int] | None = None) -> tuple[Array, Array]:
    """Return int8 match values (1, 0, UNDECIDED or NO_MATCH_GIVEN), and a bool mask of the unknown words.

    `words` adds the user's own, as `match_words` returns them.
    """
    column, bad = texts(column)
    coded = column.dictionary_encode()
    values, unknown = _parse_each(
        coded.dictionary, partial(_match_value, {**_BOOLEANS, **(words or {})}), NO_MATCH_GIVEN
    )
    codes = coded.indices.to_numpy()
    return np.array(values, np.int8)[codes], bad | unknown[codes]


def _punctuation(text: str) -> str:
    return re.sub(r"[%\w]+", "x", text)


@lru_cache
def _formats_with(punctuation: str) -> list[str]:
    """List the time formats that have this punctuation. A failing strptime is slow, so only these are tried."""
    return [date + clock for date in _DATES for clock in _CLOCKS if _punctuation(date + clock) == punctuation]


def _epoch_seconds(ticks: Array) -> Array:
    return ticks / 1000.0 ** np.searchsorted(_FINER_UNITS_FROM, np.abs(ticks), "right")


def parse_time(text: str) -> float:
    """Parse a time as seconds since the epoch. Raise ValueError if it is unknown or ambiguous, as 01/02/2026 is."""
    if re.fullmatch(r"-?[\d.]+(e\+?\d+)?", text, re.IGNORECASE) and text.count(".") < 2:
        return float(_epoch_seconds(np.array(float(text))))
    text = re.sub(r" ?(UTC|GMT|z)$", "", text)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    readings = set()
    for spelling in _formats_with(_punctuation(text)):
        with suppress(ValueError):
            readings.add(datetime.strptime(text, spelling).replace(tzinfo=UTC).timestamp())
    if len(readings) != 1:
        raise ValueError(text)
    return readings.pop()


def _seconds(column: pa.Array) -> Array:
    ticks = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
    return _floats(ticks)[0] / 1e6


def times(column: pa.Array) -> tuple[Array, Array]:
    """Return float64 seconds since the epoch, NaN where missing; and a bool mask of the unreadable rows."""
    if not pa.types.is_timestamp(column.type):
        column, bad = texts(column)
        for kind in (pa.float64(), pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
            with suppress(pa.ArrowInvalid):
                empty_to_null(column[:1]).cast(kind)  # a failing cast is slow, so try one value first
                column = empty_to_null(column).cast(kind)
                break
    if pa.types.is_timestamp(column.type):
        values, bad = _seconds(column), np.zeros(len(column), bool)
    elif pa.types.is_floating(column.type):
        values, bad = _floats(column)
        values = _epoch_seconds(values)
    else:
        coded = column.dictionary_encode()
        seconds, unknown = _parse_each(coded.dictionary, parse_time, np.nan)
        values, bad = np.array(seconds, float)[coded.indices], bad | unknown[coded.indices]
    return values, bad | (np.abs(values) > _LAST_TIME) | (values < -6e10)
