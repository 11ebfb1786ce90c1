"""Decode the values that Debezium encodes in JSON: decimals, dates and times, and MongoDB's extended JSON."""

import re
from base64 import b64decode
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from er_monitor.errors import InputError

# Base64 of up to nine bytes. Only its padding tells it from an ordinary word.
PADDED_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,2}[A-Za-z0-9+/]{2}(?:==|[A-Za-z0-9+/]=)")
SECONDS_PER_DAY = 86_400

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/=]{4})+")
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_TICKS_PER_SECOND = {
    "io.debezium.time.Date": 1 / SECONDS_PER_DAY,
    "org.apache.kafka.connect.data.Date": 1 / SECONDS_PER_DAY,
    "io.debezium.time.Timestamp": 10**3,
    "org.apache.kafka.connect.data.Timestamp": 10**3,
    "io.debezium.time.MicroTimestamp": 10**6,
    "io.debezium.time.NanoTimestamp": 10**9,
}
_MONGODB_TYPES = frozenset(("$oid", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal", "$date", "$uuid"))


def decoded(value: Any, schema: Any = None) -> Any:
    """Return a JSON value with decimals as text, and times as seconds since the epoch, at any depth.

    Args:
        value: A row, or anything in one.
        schema: Its Kafka Connect schema. Without one, only values that describe themselves are decoded.

    Raises:
        InputError: A value does not fit its schema.
    """
    try:
        return _decoded(value, schema or {})
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
        raise InputError("a decimal or a time in this change does not fit its schema") from None


def _decoded(value: Any, schema: Mapping[str, Any]) -> Any:
    if isinstance(value, Mapping):
        if len(value) == 1 and not _MONGODB_TYPES.isdisjoint(value):
            return _decoded(next(iter(value.values())), {})
        if value.keys() == {"scale", "value"} and _is_base64(value["value"]):
            return _decimal(value["value"], value["scale"])
        schemas = {each["field"]: each for each in schema.get("fields", ())}
        return {name: _decoded(each, schemas.get(name, {})) for name, each in value.items()}
    if value is None or not (kind := schema.get("name")):
        return value
    if kind == _DECIMAL and _is_base64(value):
        return _decimal(value, schema["parameters"]["scale"])
    return f"{int(value) / _TICKS_PER_SECOND[kind]:.6f}" if kind in _TICKS_PER_SECOND else value


def _is_base64(value: object) -> bool:
    """Return whether a decimal is in base64, and not a JSON number, which the JSON parser also gives as text.

    Base64 that has only digits would stand for a negative number of at least seven digits, which no id or score is.
    """
    return isinstance(value, str) and bool(_BASE64.fullmatch(value)) and not value.isdecimal()


def _decimal(unscaled: str, scale: str | int) -> str:
    """Spell out a decimal whose digits are a big-endian signed integer in base64."""
    if abs(int(scale)) > 1000:
        raise ValueError(scale)
    return format(Decimal(f"{int.from_bytes(b64decode(unscaled, validate=True), signed=True)}e{-int(scale)}"), "f")
