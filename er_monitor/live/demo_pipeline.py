"""Simulate a pipeline for the demo: it grows a black hole, later stops matching, and recovers from both.

Customers arrive from three systems. For a while a release treats a placeholder phone number as evidence, so that
strangers who share it are matched. The repair rejects those links. Later, blocking finds no candidates for the records
of two systems. After the fix, those records are compared again.
"""

import random
from dataclasses import dataclass

SYSTEMS = ("crm", "web", "shop")
ENTITY_SIZES = {1: 30, 2: 30, 3: 18, 4: 11, 5: 7, 6: 4}
GOLD_SHARE = 0.1
PLACEHOLDER_SHARE = 0.03
BUG_FROM, BUG_UNTIL = 0.25, 0.65  # as shares of the records
OUTAGE_FROM, OUTAGE_UNTIL = 0.76, 0.88
START = 1_767_225_600  # 2026-01-01T00:00:00Z
SECONDS_PER_RECORD = 1
PLACEHOLDER = "000-000-0000"

Event = dict[str, str | float]


@dataclass(frozen=True)
class Simulation:
    """The log, the records and the gold of a simulated pipeline."""

    events: list[Event]
    records: list[dict[str, str]]
    gold: list[tuple[str, str]]  # whole entities, drawn uniformly
    bug_at: int  # positions
    repair_at: int
    outage_at: int
    fix_at: int

    def phase(self, position: int) -> str:
        """Describe what the pipeline is doing at this position."""
        if position < self.bug_at:
            return "The pipeline is healthy."
        if position < self.repair_at:
            return "A release has begun to match strangers who share a placeholder phone number."
        if position < self.outage_at:
            return "The release is rolled back, and its false links are retracted."
        if position < self.fix_at:
            return "Blocking has stopped finding candidates for the customers of the web site and the shop."
        return "Blocking is fixed, and the customers that it missed are compared again."


def simulate(seed: int = 0, entities: int = 5000) -> Simulation:
    """Simulate a pipeline over this many customers. The same seed gives the same result."""
    rng = random.Random(seed)
    sizes = rng.choices(list(ENTITY_SIZES), list(ENTITY_SIZES.values()), k=entities)
    sampled = set(rng.sample(range(entities), int(GOLD_SHARE * entities)))
    arrivals = sorted(
        (entity + rng.uniform(0, entities / 20), entity) for entity, size in enumerate(sizes) for _ in range(size)
    )
    events: list[Event] = []
    known: dict[int, list[str]] = {}
    seen: list[tuple[str, int]] = []
    gold, with_placeholder, false_links = [], list[str](), list[tuple[str, str]]()
    bug_at = repair_at = outage_at = fix_at = 0
    missed: list[Event] = []

    def decide(left: str, right: str, score: float) -> None:
        segment = "/".join(sorted(name.partition("-")[0] for name in (left, right)))
        time = START + len(seen) * SECONDS_PER_RECORD
        events.append({"left": left, "right": right, "score": round(score, 4), "time": time, "segment": segment})

    for number, (_, entity) in enumerate(arrivals):
        record = f"{rng.choice(SYSTEMS)}-{number + 100_000}"
        if number == int(BUG_FROM * len(arrivals)):
            bug_at = len(events)
        if number == int(BUG_UNTIL * len(arrivals)):
            repair_at = len(events)
            for left, right in reversed(false_links):
                decide(left, right, rng.betavariate(2, 12) / 2)
        if number == int(OUTAGE_FROM * len(arrivals)):
            outage_at = len(events)
        if number == int(OUTAGE_UNTIL * len(arrivals)):
            fix_at = len(events)
            events += [event | {"time": START + number * SECONDS_PER_RECORD} for event in missed]
        first = len(events)
        if not seen:
            events.append({"left": record, "time": START})
        for earlier in known.get(entity, ()):
            decide(record, earlier, rng.betavariate(7, 1.3))
        for other, its_entity in rng.sample(seen[-500:], min(2, len(seen))):
            if its_entity != entity:
                decide(record, other, rng.betavariate(1.3, 4) * 0.53)
        if bug_at and not repair_at and rng.random() < PLACEHOLDER_SHARE:
            for other in rng.sample(with_placeholder, min(2, len(with_placeholder))):
                decide(record, other, rng.uniform(0.55, 0.9))
                false_links.append((record, other))
            with_placeholder.append(record)
        if outage_at and not fix_at and not record.startswith("crm"):
            missed += events[first:]
            events[first:] = [{"left": record, "time": START + number * SECONDS_PER_RECORD}]
        known.setdefault(entity, []).append(record)
        seen.append((record, entity))
        if entity in sampled:
            gold.append((record, f"customer-{entity}"))
    lacking = set(with_placeholder)
    records = [_fields(record, entity, record in lacking) for record, entity in seen]
    return Simulation(events, records, gold, bug_at, repair_at, outage_at, fix_at)


def _fields(record: str, entity: int, has_placeholder: bool) -> dict[str, str]:
    phone = PLACEHOLDER if has_placeholder else f"555-010-{entity:04}"
    return {"record": record, "email": f"c{entity}@example.com", "postcode": f"{entity * 37 % 900:05}", "phone": phone}
