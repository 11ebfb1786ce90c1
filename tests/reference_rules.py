"""The black-hole rules of docs/over-merging.md as a slow function of the clusters, with no memory of the past."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from tests.reference import clusters, is_accepted, is_decision

MARGIN = 0.75


@dataclass
class Cluster:
    members: frozenset
    degrees: list  # each member's links, its label among them
    links: int
    rejected: int
    groups: Fraction
    tabled: bool

    @property
    def size(self):
        return len(self.members)

    @property
    def dense(self):
        return self.links >= 0.75 * self.size * (self.size - 1) / 2


def standing(events):
    """The verdict on each pair, the records that have a label, and each record's `ssn`."""
    verdicts, labelled, values = {}, set(), {}
    for event in events:
        if "op" in event:
            verdicts = {pair: linked for pair, linked in verdicts.items() if event["left"] not in pair}
            labelled.discard(event["left"])
            values.pop(event["left"], None)
        elif "cluster" in event:
            labelled.add(event["record"])
        elif is_decision(event):
            verdicts[frozenset((event["left"], event["right"]))] = is_accepted(event)
        if "ssn" in event:
            values[event["left"]] = event["ssn"]
    return verdicts, labelled, values


def described(members, verdicts, labelled):
    inside = {pair: linked for pair, linked in verdicts.items() if pair <= members}
    compared = Counter(record for pair in inside for record in pair)
    linked = Counter(record for pair in inside if inside[pair] for record in pair)
    return Cluster(
        members=frozenset(members),
        degrees=[linked[record] + (record in labelled) for record in members],
        links=sum(inside.values()),
        rejected=len(inside) - sum(inside.values()),
        groups=sum(Fraction(1, 1 + compared[record] + (record in labelled)) for record in members),
        tabled=2 * len(members & labelled) > len(members),
    )


def percentile(some, percent):
    sizes = sorted(cluster.size for cluster in some)
    rank = min(ceil(Fraction(percent, 100) * len(sizes)), len(sizes) - 4)
    return sizes[rank - 1] if rank > 0 else 2


class Norms:
    def __init__(self, matched):
        self.matched, dense = matched, [cluster for cluster in matched if cluster.dense]
        self.usual, self.dense_usual = percentile(matched, 90), percentile(dense, 90)
        self.limit = max(10, ceil(3.5 * self.usual))
        self.dense_limit = max(8, 4 * max(self.dense_usual, percentile(matched, 75)))
        bare = [cluster.links < cluster.size for cluster in matched if cluster.size > 2]
        self.bare = 2 * sum(bare) > len(bare)
        self.long_tail = sum(cluster.size >= self.limit for cluster in matched) > max(10, len(matched) // 100)
        self.densest = max((cluster.size for cluster in dense if cluster.size <= self.limit), default=0)

    def on_the_tail(self, size, slack):
        count, tail = Counter(cluster.size.bit_length() for cluster in self.matched), [2]
        for bits in range(3, 33):
            if (count[bits] + 1) * 16 * slack < count[bits - 1] or bits > tail[-1] + 2:
                break
            tail += [bits] if count[bits] else []
        large = sum(count[bits] for bits in tail if bits >= max(8, 2 * self.usual).bit_length())
        return large >= 10 and size.bit_length() <= tail[-1]


def size_rules(cluster, norms, slack, foreign):
    size, groups = cluster.size, cluster.groups
    outsized, strangers = size >= max(8, norms.limit * slack), not cluster.tabled and groups >= 2 * slack
    tree, group_size = 3 * groups >= size, size / groups
    uneven = sum(degree**2 for degree in cluster.degrees) - 4 * cluster.links >= (size / 2) ** 2 * slack
    if cluster.tabled or (tree and norms.bare):
        ordinary = norms.on_the_tail(size, slack)
    else:
        capped = size >= 0.75 * norms.densest * (groups - 0.5) and 0.75 * group_size <= norms.densest
        ordinary = norms.long_tail and (group_size * slack > 2 * norms.usual or capped)
    contradicted = (
        not (tree or norms.bare)
        and size >= max(8, norms.dense_limit * slack)
        and group_size * slack <= 4 * norms.dense_usual
        and 4 * cluster.rejected >= (cluster.links + cluster.rejected) * slack
    )
    clear_enough = not tree or size >= 4 * norms.usual * slack
    return {
        "hub": outsized and strangers and uneven and 4 * groups >= size,
        "known-foreign": outsized and foreign,
        "far-off-tail": outsized and cluster.tabled and not ordinary,
        "never-compared": outsized and strangers and not ordinary and clear_enough,
        "contradicted": strangers and not ordinary and contradicted,
    }


def ranked(events):
    """The members of each cluster of 10 or more with its score, by falling score."""
    verdicts, labelled, _ = standing(events)
    large = [described(members, verdicts, labelled) for members in clusters(events)[0] if len(members) >= 10]
    scored = ((each.members, sum(Fraction(1, 1 + degree) for degree in each.degrees)) for each in large)
    return sorted(scored, key=lambda pair: -pair[1])


def suspects(events, gold, settings, apart=(), several=(), one=()):
    """The rules that apply to each cluster by its members: with no margin, and with that of an open alert.

    `apart` has pairs, `several` has sets of records that all differ, and `one` has (set that is the same, size then).
    """
    verdicts, labelled, values = standing(events)
    matched = [described(members, verdicts, labelled) for members in clusters(events)[0] if len(members) > 1]
    norms = Norms(matched)

    def rules(cluster, slack):
        entities = [gold[record] for record in cluster.members if record in gold]
        ec, unlabelled = len(set(entities)), cluster.size - len(entities)
        distinct = len({values.get(record, 0) for record in cluster.members} - {0})
        sources = Counter(record.partition(":")[0] for record in cluster.members if ":" in record)
        found = {
            "many-entities": ec >= settings.max_ec,
            "answers": any(each <= cluster.members for each in several)
            and cluster.size >= min(10, settings.max_ec)
            and "many-entities" not in settings.disable_rule,
            "keep-apart": any(len(set(pair) & cluster.members) == 2 for pair in apart),
            "max-size": cluster.size > (settings.max_size or cluster.size),
            "duplicate-free": any(sources[source] > 1 for source in settings.duplicate_free),
            "one-per-entity": distinct > settings.limits.get("ssn", distinct),
        }
        if not (len(entities) > unlabelled and ec + unlabelled < settings.max_ec):  # or gold clears it
            found |= size_rules(cluster, norms, slack, settings.complete_gold and 0 < len(entities) <= unlabelled)
        answered = any(each <= cluster.members for each in several) and "many-entities" not in settings.disable_rule
        if not answered and any(same <= cluster.members and cluster.size < 1.5 * then for same, then in one):
            found |= dict.fromkeys(["hub", "far-off-tail", "never-compared", "contradicted"], False)
        return {name for name, applies in found.items() if applies and name not in settings.disable_rule}

    return [
        {cluster.members: found for cluster in matched if (found := rules(cluster, slack))} for slack in (1, MARGIN)
    ]
