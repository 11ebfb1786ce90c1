"""Convert typed results to JSON values. Every JSON output goes through `to_json`."""

import math
from collections.abc import Mapping
from dataclasses import field, fields, is_dataclass
from enum import Enum
from typing import Any

# A JSON object, as the API returns it. Inside the package, results are dataclasses.
Json = dict[str, Any]


def not_in_json(**details: Any) -> Any:
    """Declare a dataclass field that `to_json` leaves out, such as one that only pages need."""
    return field(metadata={"json": False}, **details)


def to_json(result: Any) -> Any:
    """Convert a result to plain dicts, lists and values. NaN, which means undefined, becomes None.

    A dataclass gives its fields, unless it has a method `json_fields` that names other ones.

    >>> to_json({2: (0.5, float("nan"))})
    {'2': [0.5, None]}
    """
    if isinstance(result, float):
        return None if math.isnan(result) else float(result)
    if isinstance(result, Enum):
        return result.value
    if hasattr(result, "json_fields"):
        result = result.json_fields()
    elif is_dataclass(result):
        result = {each.name: getattr(result, each.name) for each in fields(result) if each.metadata.get("json", True)}
    if isinstance(result, Mapping):
        return {str(key): to_json(value) for key, value in result.items()}
    if isinstance(result, list | tuple):
        return [to_json(value) for value in result]
    return result
