"""How early the default rules catch black holes, beside a rule on size alone.

    python -m benchmarks.detection

A black hole ends with a true EC of 10 or more. A false alarm is an alert on a cluster that ends with 2 or less.
The baseline alerts on 10 or more records and 4 times the running 90th percentile of non-singleton sizes.
"""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median

import numpy as np
import pyarrow as pa

from benchmarks.real import draw_gold, events_of, reordered, runs, take, truth_of
from er_monitor import audit
from er_monitor.core.ids import Ids
from er_monitor.core.monitor import Monitor
from er_monitor.model import DECISION, NO_MATCH_GIVEN, Batch, Events, Gold
from er_monitor.options import Settings

OTHER_THRESHOLDS = {
    "historical_50k": (0.99, 0.7, 0.3, 0.2),
    "historical_50k_no_tf": (0.99, 0.7, 0.5),
    "febrl3": (0.9, 0.1, 0.01),
    "dblp_acm": (0.9, 0.5, 0.3, 0.03),
    "patstat": (0.9, 0.7, 0.1),
}


@dataclass
class Score:
    holes: int = 0
    false_alarms: int = 0
    ec_at_opening: list[int] = field(default_factory=list)

    def add(self, openings: list[tuple[int, int]], final_ec: dict[int, int]) -> None:
        """Each opening is (the cluster that it ends in, its true EC then), in order."""
        self.holes += sum(ec >= 10 for ec in final_ec.values())
        self.false_alarms += len({cluster for cluster, _ in openings if final_ec[cluster] <= 2})
        self.ec_at_opening += [ec for cluster, ec in dict(reversed(openings)).items() if final_ec[cluster] >= 10]

    def __str__(self) -> str:
        ec = median(self.ec_at_opening or [float("nan")])
        return f"{len(self.ec_at_opening):4}/{self.holes:<4} {self.false_alarms:5} {ec:6.1f}"


def score(events: Events, truth: Gold, threshold: float, gold: Gold | None, ours: Score, baseline: Score) -> None:
    monitor = Monitor(Settings(threshold, "entities"))
    if gold:
        monitor.apply(gold)
    opened: dict[int, list[str]] = {}
    for change in monitor.apply(Batch(events)):
        if change.what == "opened" and change.alert.record:
            opened.setdefault(change.position, []).append(change.alert.record)

    # A plain union-find that knows the truth, and runs the baseline as it goes.
    ids = Ids()
    ids.add(truth.records)
    left, right = ids.add(events.left, events.right).tolist()
    parent, size, entities = list(range(ids.count)), [1] * ids.count, [{e} for e in truth.entity.tolist()]
    sizes, flagged, limit, merges = Counter(), set(), 10, 0
    our_openings, their_openings = [], []

    def find(record: int) -> int:
        while parent[record] != record:
            record = parent[record]
        return record

    for row in np.flatnonzero((events.score >= threshold) | np.isin(np.arange(len(events)) + 1, list(opened))).tolist():
        small, large = sorted((find(left[row]), find(right[row])), key=size.__getitem__)
        if small != large and events.score[row] >= threshold:
            sizes.subtract([size[small], size[large]])
            parent[small], size[large] = large, size[large] + size[small]
            entities[large] |= entities[small]
            sizes[size[large]] += 1
            if (merges := merges + 1) % 16 == 1:
                values = sorted(value for value in sizes if value > 1)
                at_most = np.cumsum([sizes[value] for value in values])
                limit = max(10, 4 * values[np.searchsorted(at_most, 0.9 * at_most[-1])])
            if size[large] >= limit and not {small, large} & flagged:
                their_openings.append((large, len(entities[large])))
            if size[large] >= limit or small in flagged:
                flagged.add(large)
        for record in map(ids.number, opened.get(row + 1, ())):
            our_openings.append((record, len(entities[find(record)])))
    final_ec = {record: len(entities[record]) for record in range(ids.count) if parent[record] == record}
    for tally, openings in ((ours, our_openings), (baseline, their_openings)):
        tally.add([(find(record), ec) for record, ec in openings], final_ec)


def best_match_only(events: Events) -> Events:
    """Each record keeps only its best match among those that came before it."""
    later = Ids().add(events.left, events.right).max(axis=0)
    order = np.lexsort((-events.score, later))
    return take(events, np.sort(order[np.unique(later[order], return_index=True)[1]]))


def simulated(seed: int, exponent: float, compared: int) -> tuple[Events, Gold]:
    """True sizes follow Zipf's law up to 500. A record meets at most `compared` earlier ones of its entity.

    Five groups of 30 entities share a placeholder, and a third of their records also match a stranger there.
    """
    rng = np.random.default_rng(seed)
    sizes = np.minimum(rng.zipf(exponent, 20_000), 500)
    entity = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    group = dict(
        zip(
            rng.choice(np.flatnonzero(sizes > 1), 150, replace=False).tolist(),
            [0, 1, 2, 3, 4] * 30,
            strict=True,
        )
    )
    earlier, in_group, rows = {}, {}, []
    for record, own in enumerate(entity.tolist()):
        mates = earlier.setdefault(own, [])
        found = [(record, mate, rng.beta(8, 1)) for mate in rng.permutation(mates)[:compared].tolist()]
        mates.append(record)
        if own in group:
            others = in_group.setdefault(group[own], [])
            if others and rng.random() < (1 / 3 if compared > 1 else 0.7):
                found.append((record, others[rng.integers(len(others))], rng.uniform(0.5, 1)))
            others.append(record)
        rows += found if compared > 1 else sorted(found, key=lambda row: row[2])[-1:]
    left, right, scores = map(np.array, zip(*rows, strict=True))
    names = pa.array(np.arange(len(entity))).cast(pa.string())
    kind, match = np.full(len(rows), DECISION, np.uint8), np.full(len(rows), NO_MATCH_GIVEN, np.int8)
    return Events(kind, names.take(left), names.take(right), scores, match), Gold(
        names, entity.astype(np.int32), names[: len(sizes)]
    )


def report(name: str, cases: list[tuple[Events, Gold, float]], gold_share: float = 0) -> None:
    ours, baseline, rng = Score(), Score(), np.random.default_rng(0)
    for events, truth, threshold in cases:
        gold = draw_gold(truth, max(1, int(gold_share * len(truth.names))), "entities", rng) if gold_share else None
        score(events, truth, threshold, gold, ours, baseline)
    print(f"{name:46}{ours}   |{baseline}", flush=True)


def splice() -> None:
    good, bad = (
        events_of(log).to_arrow().select(["left", "right", "score"])
        for log in ("historical_50k", "historical_50k_no_tf")
    )
    alerts = audit(pa.concat_tables([good[:200_000], bad[200_000:]]), threshold=0.9).alerts
    print(
        "the splice, changed at 200,000:",
        ", ".join(f"{alert.kind} at {alert.opened_at:,}" for alert in alerts),
    )


if __name__ == "__main__":
    print(f"{'':46}   er-monitor            |   baseline\n{'':46}{'  caught  false  median EC|' * 2}")
    real = [(events_of(log), truth_of(log), threshold) for log, threshold in runs()]
    report("the eleven runs", real)
    report(
        "five other record orders",
        [(reordered(events, seed), *rest) for seed in range(5) for events, *rest in real],
    )
    report(
        "other thresholds",
        [(events_of(log), truth_of(log), t) for log, each in OTHER_THRESHOLDS.items() for t in each],
    )
    report("with 1% complete gold", real, 0.01)
    report("with 4% complete gold", real, 0.04)
    report("best match only", [(best_match_only(events), *rest) for events, *rest in real])
    for name, exponent, compared in (
        ("heavy tail, all compared", 2.2, 500),
        ("heavy tail, 20 candidates a record", 2.2, 20),
        ("light tail, best match only", 4.0, 1),
        ("heavy tail, best match only", 2.2, 1),
    ):
        report(f"simulated: {name}", [(*simulated(seed, exponent, compared), 0.5) for seed in range(3)])
    splice()
