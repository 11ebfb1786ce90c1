"""Resolve the dotted paths that --columns gives in nested JSON objects and Arrow structs."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from er_monitor.inputs.column_names import normalised

Route = tuple[Any, ...]  # the keys and list indexes that lead to a value


def _route(node: Any, path: str) -> Route | None:
    """Resolve a dotted path, or return None. At each level, a key that contains the dot wins over a nested one."""
    if not isinstance(node, list | Mapping):
        return None
    keys = {normalised(str(key)): key for key in (range(len(node)) if isinstance(node, list) else node)}
    if path in keys:
        return (keys[path],)
    for dot in (n for n, mark in enumerate(path) if mark == "." and path[:n] in keys):
        if rest := _route(node[keys[path[:dot]]], path[dot + 1 :]):
            return keys[path[:dot]], *rest
    return None


def value_at(node: Any, route: Route) -> Any:
    """Return the value at the end of a route."""
    for key in route:
        node = node[key]
    return node


def routes_in(item: Mapping[str, Any], chosen: Mapping[str, str]) -> dict[str, Route]:
    """Find the nested values that count as columns of an object, by column name.

    These are the values that --columns names. If the ids lie in one nested object, its other values count too, so that
    a `score` beside them is recognised as it would be at the top level.
    """
    found = {role: route for role, name in chosen.items() if "." in name and (route := _route(item, normalised(name)))}
    found = {role: route for role, route in found.items() if len(route) > 1}
    routes = {chosen[role]: route for role, route in found.items()}
    parents = {route[:-1] for role, route in found.items() if role in ("left", "right", "record")}
    if len(parents) == 1 and isinstance(siblings := value_at(item, parent := parents.pop()), Mapping):
        taken = {normalised(str(key)) for key in item}
        routes |= {
            str(key): (*parent, key)
            for key in siblings
            if normalised(str(key)) not in taken and (*parent, key) not in found.values()
        }
    return routes


def flattened(item: Mapping[str, Any], chosen: Mapping[str, str]) -> Mapping[str, Any]:
    """Copy an object, with the nested values that count as columns in place of the objects that held them."""
    routes = routes_in(item, chosen)
    opened = {route[0] for route in routes.values()}
    top = {key: value for key, value in item.items() if key not in opened}
    return top | {name: value_at(item, route) for name, route in routes.items()}


def flatten_schema(schema: pa.Schema, chosen: Mapping[str, str]) -> list[tuple[str, tuple[int, ...]]]:
    """Flatten a table's schema. Return each column's name, and the column and struct indexes that lead to it."""

    def tree(fields: Any) -> dict[str, Any]:
        return {each.name: tree(each.type) if pa.types.is_struct(each.type) else None for each in fields}

    names = tree(schema)
    routes = routes_in(names, chosen)
    opened = {route[0] for route in routes.values()}
    places: list[tuple[str, tuple[int, ...]]] = [
        (name, (index,)) for index, name in enumerate(schema.names) if name not in opened
    ]
    for name, route in routes.items():
        within = [list(value_at(names, route[:depth])).index(route[depth]) for depth in range(1, len(route))]
        places.append((name, (schema.names.index(route[0]), *within)))
    return places
