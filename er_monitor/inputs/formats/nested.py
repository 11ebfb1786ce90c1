"""Reach into nested objects by the dotted paths that --columns gives."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from er_monitor.inputs.column_names import plain

Route = tuple[Any, ...]  # the keys and list indexes that lead to a value


def _route(node: Any, path: str) -> Route | None:
    """At each level, a field of that very name is preferred to going deeper."""
    if not isinstance(node, list | Mapping):
        return None
    keys = {plain(str(key)): key for key in (range(len(node)) if isinstance(node, list) else node)}
    if path in keys:
        return (keys[path],)
    for dot in (n for n, mark in enumerate(path) if mark == "." and path[:n] in keys):
        if rest := _route(node[keys[path[:dot]]], path[dot + 1 :]):
            return keys[path[:dot]], *rest
    return None


def at(node: Any, route: Route) -> Any:
    """The value at the end of a route."""
    for key in route:
        node = node[key]
    return node


def routes_in(item: Mapping[str, Any], chosen: Mapping[str, str]) -> dict[str, Route]:
    """The nested values that count as columns of an object, by name.

    They are those that were named; and, if the ids lie together in one object, the others in it, so that a `score`
    beside them is recognised as it would be at the top.
    """
    found = {role: route for role, name in chosen.items() if "." in name and (route := _route(item, plain(name)))}
    found = {role: route for role, route in found.items() if len(route) > 1}
    routes = {chosen[role]: route for role, route in found.items()}
    homes = {route[:-1] for role, route in found.items() if role in ("left", "right", "record")}
    if len(homes) == 1 and isinstance(beside := at(item, home := homes.pop()), Mapping):
        taken = {plain(str(key)) for key in item}
        routes |= {
            str(key): (*home, key)
            for key in beside
            if plain(str(key)) not in taken and (*home, key) not in found.values()
        }
    return routes


def flattened(item: Mapping[str, Any], chosen: Mapping[str, str]) -> Mapping[str, Any]:
    """An object with those values at its top, in place of the objects that held them."""
    routes = routes_in(item, chosen)
    opened = {route[0] for route in routes.values()}
    top = {key: value for key, value in item.items() if key not in opened}
    return top | {name: at(item, route) for name, route in routes.items()}


def places_in(schema: pa.Schema, chosen: Mapping[str, str]) -> list[tuple[str, tuple[int, ...]]]:
    """The same for a table: each column's name, with its index and those of the struct fields that lead to it."""

    def tree(fields: Any) -> dict[str, Any]:
        return {each.name: tree(each.type) if pa.types.is_struct(each.type) else None for each in fields}

    names = tree(schema)
    routes = routes_in(names, chosen)
    opened = {route[0] for route in routes.values()}
    places = [(name, (index,)) for index, name in enumerate(schema.names) if name not in opened]
    return places + [
        (
            name,
            (schema.names.index(route[0]), *(list(at(names, route[:n])).index(route[n]) for n in range(1, len(route)))),
        )
        for name, route in routes.items()
    ]
