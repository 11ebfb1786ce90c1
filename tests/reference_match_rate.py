"""The match rate and its alert, slowly and plainly. The alert is that for a matcher of one record at a time."""

import math
from collections import Counter, defaultdict

import networkx as nx

from tests.reference import is_accepted, is_decision


def outcomes(events):
    """For each event: the records that it brings, whether it is a merge, and whether its pair is new."""
    graph, decided, label_of = nx.Graph(), set(), {}
    for event in events:
        named = [event[key] for key in ("left", "right", "record") if key in event]
        if "op" in event:
            graph.remove_nodes_from(named[:1])
            decided = {pair for pair in decided if named[0] not in pair}
            label_of.pop(named[0], None)
            yield [], False, False
            continue
        new = [record for record in dict.fromkeys(named) if record not in graph]
        graph.add_nodes_from(named)
        if "cluster" in event:
            label = ("label", event["cluster"])
            if label_of.setdefault(named[0], label) != label:
                graph.remove_edge(named[0], label_of[named[0]])
            label_of[named[0]] = label
            graph.add_node(label)
            merged = graph.degree(label) > 0 and not nx.has_path(graph, named[0], label)
            graph.add_edge(named[0], label)
            yield new, merged, False
        elif is_decision(event):
            merged = is_accepted(event) and not nx.has_path(graph, *named)
            (graph.add_edges_from if is_accepted(event) else graph.remove_edges_from)([named])
            yield new, merged, frozenset(named) not in decided
            decided.add(frozenset(named))
        else:
            yield new, False, False


def overall(events):
    found = list(outcomes(events))
    records = sum(len(new) for new, _, _ in found)
    return sum(merged for _, merged, _ in found) / records if records else None


def blocks(events, size):
    """Yield the position that closes each block, and its counts by series."""
    counts, arriving = defaultdict(Counter), None
    for position, (event, (new, merged, new_pair)) in enumerate(zip(events, outcomes(events), strict=True), 1):
        if new and counts["stream"]["records"] >= size:
            yield position, counts
            counts = defaultdict(Counter)
        for record in new:
            counts["source", record.partition(":")[0]]["records"] += 1
        arriving = new[0].partition(":")[0] if new else arriving
        ends = [event[key].partition(":")[0] for key in ("left", "right") if key in event]
        groups = [(kind, event[kind]) for kind in ("rule", "segment") if kind in event]
        for series in ("stream", *groups, ("source", arriving if arriving in ends else ends[0])):
            counts[series].update(merges=int(merged), pairs=int(new_pair), links=int(new_pair and is_accepted(event)))
            counts[series]["records"] += 0 if series[0] == "source" else len(new)


class Series:
    def __init__(self, kind, constants):
        self.kind, self.constants = kind, constants
        self.norm, self.held, self.lifetime = Counter(), Counter(), Counter()
        self.blocks, self.cusum, self.down = 0, 0, False

    @property
    def rate(self):
        return self.norm["merges"] / self.norm["records"] if self.norm["records"] else 0

    def test(self, block, stream):
        norm, constants, records, merges = self.norm, self.constants, block["records"], block["merges"]
        if self.kind == "rule" and norm["links"]:
            merges = max(merges, block["links"] * norm["merges"] / norm["links"])
        if self.down and block["pairs"] and norm["links"]:
            accepts = block["links"] / block["pairs"] / (norm["links"] / norm["pairs"])
            merges = min(merges, accepts / 0.85 * records * self.rate)
        floor = self.lifetime["merges"] / self.lifetime["records"] if self is stream and self.blocks else 0
        expected = records * max(self.rate, floor)
        if self.down or (self.blocks >= 3 and norm["merges"] >= 1 and self.rate >= 0.05 * stream.rate):
            fall = constants["rule_fall"] if self.kind == "rule" else 0.7 if self.down else constants["fall"]
            evidence = (min(merges, 1.5 * expected) if self.down else merges) * math.log(fall) + expected * (1 - fall)
            evidence /= max(constants["least_dispersion"], 1 - self.rate, norm["squares"] / norm["weight"])
            evidence /= 1 + (expected + (0 if self.down else self.held["records"] * self.rate)) / norm["merges"]
            self.cusum = max(0, self.cusum + (-evidence if self.down else evidence))
        else:
            self.cusum = 0
        most = 1.5 * expected + 2 * math.sqrt(expected) + 1 if self.blocks >= 3 else records
        share = min(1, most / block["merges"]) if block["merges"] else 1
        weight = min(1, records / constants["block_records"])
        self.held.update({name: share * block[name] for name in ("merges", "pairs", "links")})
        self.held.update(records=records, weight=weight)
        self.held["squares"] += 2 * weight * (expected - merges) ** 2 / expected if merges < expected else 0

    def learn(self):
        memory = min(max(self.constants["memory"], self.blocks / 8), 64)
        kept = memory / (memory + self.held["weight"])
        self.norm = Counter({name: kept * self.norm[name] + self.held[name] for name in {*self.norm, *self.held}})
        self.lifetime.update(self.held)
        self.blocks += self.held["weight"]


def alert_changes(events, constants):
    """The position of each opening and resolving, and the expected rate at the end."""
    every, changes = {}, []
    for position, counts in blocks(events, constants["block_records"]):
        was_open = any(series.down for series in every.values())
        for name in counts:
            every.setdefault(name, Series(name[0], constants))
        for name, series in every.items():
            records = counts["stream" if series.kind == "rule" else name]["records"]
            series.test(Counter(dict(counts[name], records=records)), every["stream"])
            if series.cusum >= constants["limit"]:
                series.down, series.cusum = not series.down, 0
        is_open = any(series.down for series in every.values())
        for series in every.values():
            if not series.cusum:
                if not was_open and not is_open:
                    series.learn()
                series.held = Counter()
        if is_open != was_open:
            changes.append((position, "opened" if is_open else "resolved"))
    return changes, every["stream"].rate
