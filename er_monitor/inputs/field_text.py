"""Convert the values of records' fields to text, so that equal values compare equal whatever their format."""

import json
from collections.abc import Mapping
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.inputs.chunk import as_bytes
from er_monitor.inputs.value_parsing import texts, widened
from er_monitor.model import Array

_EXACT_INTEGERS = 2.0**53  # a float holds every integer below this exactly


def field_text(value: object) -> str | None:
    """Convert one JSON or Python value to text. None stays None, and NaN is an empty value.

    >>> [field_text(each) for each in (123456789012.0, float("nan"), True, ["a", None, 2], {"zip": 7}, None)]
    ['123456789012', '', 'true', 'a, 2', '{"zip": "7"}', None]
    """
    match value:
        case None | str():
            return value
        case bool():
            return str(value).lower()
        case float() if value.is_integer() and abs(value) < _EXACT_INTEGERS:  # pandas holds integers with gaps so
            return str(int(value))
        case list() | tuple():
            return ", ".join(filter(None, map(field_text, value)))
        case Mapping():
            return json.dumps({str(key): field_text(each) for key, each in value.items()}, ensure_ascii=False)
        case datetime() if value == value:  # pandas' NaT is a datetime
            return field_texts(pa.array([value]))[0][0].as_py()
    return "" if value != value else str(value)


def field_texts(column: pa.Array) -> tuple[pa.StringArray, Array]:
    """Convert a column of any type to trimmed text, as `field_text` converts each value.

    Returns:
        The text, null where the column is null; and a bool mask of the rows that are not valid UTF-8.
    """
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type) or pa.types.is_floating(column.type):
        column = as_bytes([field_text(value) for value in widened(column).to_pylist()])
    elif pa.types.is_timestamp(column.type):  # pandas and Excel hold a date as its midnight
        column = pc.replace_substring_regex(column.cast(pa.string()), r"( 00:00:00)?(\.0+)?(Z?)$", r"\3")
    text, undecodable = texts(column)
    return pc.if_else(column.is_valid(), text, None) if column.null_count else text, undecodable
