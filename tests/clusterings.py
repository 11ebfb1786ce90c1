"""Clusterings of 480 records with a known truth, and gold of each kind for them."""

from itertools import combinations

import pyarrow as pa
import pyarrow.csv

from tests.helpers import gold_table

ENTITIES = [[f"e{entity}-{n}" for n in range(4)] for entity in range(120)]
HALVED = [half for entity in ENTITIES for half in (entity[:2], entity[2:])]
DOUBLED = [one + other for one, other in zip(ENTITIES[::2], ENTITIES[1::2], strict=True)]


def gold_of(entities):
    return gold_table(" ".join(map(",".join, entities)))


def linked(groups, **fields):
    return [{"left": a, "right": b, **fields} for group in groups for a, b in combinations(group, 2)]


def codes(result):
    return [notice["code"] for notice in result["notices"]]


LABELS = {
    "partial": {"gold": gold_of(ENTITIES[:30])},
    "entities": {"gold": gold_of(ENTITIES[:30]), "sampling": "entities"},
    "full": {"gold": gold_of(ENTITIES)},
    "true pairs": {"gold": pa.Table.from_pylist(linked(ENTITIES))},
    "labelled pairs": {
        "gold": pa.Table.from_pylist(
            [pair | {"match": pair["left"][:-2] == pair["right"][:-2]} for pair in linked(DOUBLED[:10])]
        )
    },
}
