"""The slow, obvious definitions that the engine is held to."""

from collections import Counter
from fractions import Fraction
from itertools import combinations, product
from math import ceil

import networkx as nx


def is_decision(event):
    return "op" not in event and "right" in event and event["right"] != event["left"]


def is_accepted(event, threshold=0.5):
    return event["match"] if "match" in event else event.get("score", threshold) >= threshold


def clusters(events, threshold=0.5):
    """The clusters, and the records that are deleted."""
    live, deleted, links, labels = set(), set(), set(), {}
    for event in events:
        if "op" in event:
            record = event["left"]
            live.discard(record)
            deleted.add(record)
            labels.pop(record, None)
            links = {pair for pair in links if record not in pair}
            continue
        named = frozenset(event[key] for key in ("left", "right", "record") if key in event)
        live |= named
        deleted -= named
        if "cluster" in event:
            labels[event["record"]] = event["cluster"]
        elif is_decision(event):
            (links.add if is_accepted(event, threshold) else links.discard)(named)
    graph = nx.empty_graph(live)
    graph.add_edges_from(links)
    graph.add_edges_from((a, b) for a, b in combinations(labels, 2) if labels[a] == labels[b])
    return list(nx.connected_components(graph)), deleted


def auc(judged):
    """`judged` holds (score, is true, weight)."""
    true, false = ([(s, w) for s, is_true, w in judged if is_true == side] for side in (True, False))
    if not true or not false:
        return None
    won = sum(v * w * (1 if s > t else 0.5 if s == t else 0) for (s, v), (t, w) in product(true, false))
    return won / sum(v * w for (_, v), (_, w) in product(true, false))


def judge(events, gold, sampling):
    sizes, judged = Counter(gold.values()), []
    for event in filter(is_decision, events):
        ends = [gold[record] for record in (event["left"], event["right"]) if record in gold]
        if "score" in event and len(ends) >= (2 if sampling == "partial" else 1):
            weight = sum(1 / sizes[entity] if sampling == "by-record" else 1 for entity in ends) / 2
            judged.append((event["score"], len(ends) == 2 and ends[0] == ends[1], weight))
    return judged


def _mean(values):
    values = list(values)
    return sum(values) / len(values) if values else None


def accuracy(cluster_of, entity_of):
    pairs = list(combinations(entity_of, 2))
    measures = {}
    for name, given, other in (("precision", cluster_of, entity_of), ("recall", entity_of, cluster_of)):
        measures[f"pair_{name}"] = _mean(other[a] == other[b] for a, b in pairs if given[a] == given[b])
        measures[f"bcubed_{name}"] = _mean(
            _mean(other[a] == other[b] for b in entity_of if given[a] == given[b]) for a in entity_of
        )
    for kind in ("pair", "bcubed"):
        p, r = measures[f"{kind}_precision"], measures[f"{kind}_recall"]
        measures[f"{kind}_f1"] = None if None in (p, r) else 2 * p * r / (p + r) if p + r else 0
    return measures


def summary(events, gold, *, threshold=0.5, sampling="partial", unseen="singleton", window=10_000):
    parts, deleted = clusters(events, threshold)
    cluster_of = {record: number for number, part in enumerate(parts) for record in part}
    standing = {record: entity for record, entity in gold.items() if record not in deleted}
    missed = [record for record in standing if record not in cluster_of]
    if unseen == "singleton":
        cluster_of |= {record: record for record in missed}
    labelled = {record: entity for record, entity in standing.items() if record in cluster_of}
    cells = Counter((cluster_of[record], entity) for record, entity in labelled.items())
    shapes = Counter()
    for cluster in {cluster for cluster, _ in cells}:
        counts = [n for (c, _), n in cells.items() if c == cluster]
        shapes[len(counts), ceil(10 * Fraction(max(counts), sum(counts))) / 10] += 1
    decisions, judged = list(filter(is_decision, events)), judge(events, gold, sampling)
    return {
        "position": len(events),
        "decisions": len(decisions),
        "accepted": sum(is_accepted(event, threshold) for event in decisions),
        "records": sum(map(len, parts)),
        "clusters": len(parts),
        "largest_cluster": max(map(len, parts), default=0),
        "gold": {"records": len(standing), "entities": len(set(standing.values())), "unseen": len(missed)},
        "ec": dict(Counter(map(str, Counter(cluster for cluster, _ in cells).values()))),
        "ed": dict(Counter(map(str, Counter(entity for _, entity in cells).values()))),
        "ec_purity": [{"ec": ec, "purity": p, "clusters": n} for (ec, p), n in sorted(shapes.items())],
        "observed": accuracy(cluster_of, labelled),
        "auc": {"overall": auc(judged), "rolling": auc(judged[-window:])},
    }


def stability(datasets, tolerance):
    """Each data set is ({pair: latest score}, the true pairs). Scores are fractions, so ties are exact."""

    def f(dataset, threshold):
        found = {pair for pair, score in dataset[0].items() if score >= threshold}
        return Fraction(2 * len(found & dataset[1]), len(found) + len(dataset[1]) or 1)

    def good(dataset, slack):
        best = max(f(dataset, score) for score in dataset[0].values())
        return sorted(score for score in dataset[0].values() if f(dataset, score) >= (1 - slack) * best)

    mean = _mean(good(dataset, 0)[0] for dataset in datasets)
    relaxed = [min(good(dataset, tolerance), key=lambda score: abs(score - mean)) for dataset in datasets]
    return {
        "max_f": float(_mean(f(dataset, good(dataset, 0)[0]) for dataset in datasets)),
        "uni_f": float(_mean(f(dataset, mean) for dataset in datasets)),
        "std_score": 1 - _mean((ct - _mean(relaxed)) ** 2 for ct in relaxed) ** 0.5,
    }
