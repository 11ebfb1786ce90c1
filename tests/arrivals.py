"""A simulated matcher that takes one record at a time, and whose decisions a test can spoil."""

import random

DAY = 86_400
START = 1_767_225_600  # 2026-01-01


class Arrivals:
    """Each new record repeats a recent entity with a chance of 0.6, and is also compared with two strangers."""

    def __init__(self, seed=0):
        self.rng, self.records = random.Random(seed), []
        self.entity_of = {}

    def take(self, count, spoil=lambda event: event, source=None, strangers=False):
        """The events of some more records. `spoil` may change a decision, or drop it by returning None."""
        rng, events = self.rng, []
        for _ in range(count):
            record = f"{source or rng.choice('ab')}:{len(self.records)}"
            others = rng.sample(self.records[-300:], min(3, len(self.records)))
            is_repeat = bool(others) and not strangers and rng.random() < 0.6
            self.entity_of[record] = self.entity_of[others[0]] if is_repeat else record
            segment, decisions = rng.choice(["north", "south"]), []
            for place, other in enumerate(others):
                true = is_repeat and not place
                agrees = {f"gamma_{name}": int(rng.random() < (0.9 if true else 0.1)) for name in ("name", "city")}
                event = {"left": record, "right": other, "score": rng.uniform(0.6, 1) if true else rng.uniform(0, 0.4)}
                decisions.append(spoil(event | {"rule": rng.choice("xyz"), "segment": segment} | agrees))
            events += list(filter(None, decisions)) or [{"left": record, "segment": segment}]
            self.records.append(record)
        return events


def rejecting(**where):
    """Lower the score of each decision that has these values. A `source` is that of the new record."""

    def spoil(event):
        known = event | {"source": event["left"].partition(":")[0]}
        return event | {"score": event["score"] * 0.4} if where.items() <= known.items() else event

    return spoil


def on_day(events, day):
    return [event | {"time": START + day * DAY} for event in events]
