"""Build entries for the engine, and random streams that open and resolve many black-hole alerts."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from er_monitor.core.engine import Engine
from er_monitor.model import (
    ASSIGNMENT,
    DECISION,
    DELETE,
    LABEL_PREFIX,
    NO_MATCH_GIVEN,
    RECORD,
    Batch,
    Events,
    FieldDigests,
    Gold,
)
from er_monitor.options import Settings
from tests.reference import is_decision


def digests_of(values):
    return pa.StructArray.from_arrays([pa.array(values, pa.uint64())], ["ssn"])


def batch_of(events):
    """Valid events as a batch. An event's `ssn` is the digest of its first record's value."""

    def column(key, missing=None):
        return [event.get(key, missing) for event in events]

    def row(event):
        if "cluster" in event:
            return ASSIGNMENT, event["record"], LABEL_PREFIX + event["cluster"]
        if is_decision(event):
            return DECISION, event["left"], event["right"]
        return DELETE if "op" in event else RECORD, event["left"], ""

    kind, left, right = zip(*map(row, events), strict=True)
    scores, matches = np.array(column("score"), float), np.array(column("match", NO_MATCH_GIVEN), np.int8)
    made = Events(np.array(kind, np.uint8), pa.array(left), pa.array(right), scores, matches)
    if any(column("time")):
        made = replace(made, time=np.array(column("time"), float), segment=pa.array(column("segment"), pa.string()))
    return Batch(replace(made, left_values=digests_of(column("ssn"))))


def gold_of(entity_of):
    entities = pa.array(list(entity_of.values())).dictionary_encode()
    return Gold(pa.array(list(entity_of)), np.asarray(entities.indices), entities.dictionary)


def values_of(digest_of):
    return FieldDigests(pa.array(list(digest_of)), digests_of(list(digest_of.values())))


def applied(*entries, **settings):
    monitor = Engine(Settings(**settings))
    for entry in entries:
        monitor.apply(batch_of(entry) if isinstance(entry, list) else entry)
    return monitor


def star(count, hub, name="u", **fields):
    return [{"left": f"{name}{n}", "right": hub, **fields} for n in range(count)]


def restless_events(rng, count, records=260):
    """Small entities, and stars, chains, cliques and tables that form among them and fall apart again."""

    def name(number):
        number %= records
        return f"A:{number}" if number % 9 == 8 else f"r{number}"

    events, accepted = [], []
    while len(events) < count:
        first, size = rng.randrange(records), rng.choice([8, 12, 20])
        some = [name(first + n) for n in range(size)]
        shape = rng.choices(["pairs", "star", "chain", "blocks", "table", "retract", "delete"], [9, 1, 1, 2, 1, 5, 2])[
            0
        ]
        pairs = {
            "pairs": [(name(2 * n), name(2 * n + 1), True) for n in rng.sample(range(records // 2), 4)],
            "star": [(each, some[0], True) for each in some[1:]],
            "chain": [(some[n - 1], some[n], True) for n in range(1, size)],
            "blocks": [
                (some[a], some[b], b - a == 1 or rng.random() < 0.6) for b in range(size) for a in range(b)[-3:]
            ],
            "retract": [(*pair, False) for pair in accepted[rng.randrange(len(accepted) + 1) :][:25]],
        }.get(shape, [])
        accepted += [(left, right) for left, right, linked in pairs if linked]
        events += [
            {"left": left, "right": right, "score": rng.uniform(0, 0.4) + 0.6 * linked} for left, right, linked in pairs
        ]
        if shape == "table":
            events += [{"record": each, "cluster": f"c{first % 7}"} for each in some]
        if shape == "delete":
            events += [{"op": "delete", "left": each} for each in some]
        if rng.random() < 0.3:
            events.append({"left": some[0], "ssn": rng.randrange(4)})
    return events[:count]
