"""Turn a field's column, of any type, into text that compares equal whatever file it came from."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from er_monitor.errors import InputError, quoted
from er_monitor.inputs.values import texts

_EXACT_INTEGERS = 2.0**53


def _flat(value: object) -> str | None:
    if isinstance(value, list):
        return ", ".join(filter(None, map(_flat, value)))
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)


def as_text(name: str, column: pa.Array) -> pa.StringArray:
    """Trimmed text, null where the column is.

    >>> as_text("ssn", pa.array([123456789012.0, float("nan"), None, 0.5])).to_pylist()  # as pandas holds integers
    ['123456789012', '', None, '0.5']
    """
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        column = pa.array(map(_flat, column.to_pylist()), pa.string())
    elif pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), _EXACT_INTEGERS))
        digits = pc.if_else(whole, column, 0).cast(pa.int64()).cast(pa.string())
        column = pc.if_else(whole, digits, pc.if_else(pc.is_nan(column), "", column.cast(pa.string())))
    elif pa.types.is_timestamp(column.type):  # pandas and Excel hold a date as its midnight
        column = pc.replace_substring_regex(column.cast(pa.string()), r"( 00:00:00)?(\.0+)?$", "")
    text, bad = texts(column)
    if bad.any():
        raise InputError(f"the field {quoted(name)} holds text that is not UTF-8; add --encoding, such as cp1252")
    return pc.if_else(column.is_valid(), text, None) if column.null_count else text
