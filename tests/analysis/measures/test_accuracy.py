"""Observed accuracy, decision accuracy and the lists of wrong links, against their definitions and other tools."""

import csv
import random
from collections import defaultdict
from dataclasses import asdict
from itertools import combinations

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score, v_measure_score

from benchmarks.real import events_of, truth_of
from er_monitor.analysis.measures.contingency import OBSERVED, Contingency
from er_monitor.analysis.measures.decision_accuracy import StandingLinks
from er_monitor.analysis.measures.gold_overlap import LabelledRecords
from er_monitor.analysis.measures.observed_accuracy import PairGoldClusters, observed_accuracy
from er_monitor.analysis.measures.wrong_links import wrong_links
from er_monitor.core.engine import Engine
from er_monitor.core.view import View
from er_monitor.model import Batch, PairGold
from er_monitor.offline.replay import replay
from er_monitor.options import Options, Settings
from er_monitor.outputs.wrong_link_files import describe_link_lists, write_link_lists
from tests import reference
from tests.helpers import assert_holds, chain, links, monitor_of, random_events, random_gold


def pair_gold(labels, exhaustive=False):
    """From {pair: whether it is a match}."""
    left, right = (pa.array([sorted(pair)[end] for pair in labels], pa.string()) for end in (0, 1))
    return PairGold(left, right, np.array(list(labels.values()), bool), exhaustive)


def view_of(events, gold=None, **options):
    run = monitor_of(events, None if isinstance(gold, PairGold) else gold, **options)._run
    if isinstance(gold, PairGold):
        run.engine.apply(gold)
    return run.view


def observed_in(view):
    return observed_accuracy(view.snapshot(), LabelledRecords.of(view), PairGoldClusters.of(view))


def decisions_in(view):
    standing = StandingLinks.of(view)
    return standing and asdict(standing.accuracy())


def groups(label_of):
    members = defaultdict(set)
    for record, label in label_of.items():
        members[label].add(record)
    return set(map(frozenset, members.values()))


def further_measures(cluster_of, entity_of):
    if not entity_of:
        return dict.fromkeys(OBSERVED)
    cluster_of = {record: cluster_of[record] for record in entity_of}
    columns = [list(map(str, labels.values())) for labels in (entity_of, cluster_of)]
    clusters, entities = groups(cluster_of), groups(entity_of)
    return {
        "adjusted_rand": float(adjusted_rand_score(*columns)),
        "v_measure": float(v_measure_score(*columns)),
        "cluster_precision": len(clusters & entities) / len(clusters),
        "cluster_recall": len(clusters & entities) / len(entities),
        "cluster_f1": 2 * len(clusters & entities) / (len(clusters) + len(entities)),
    }


class Stream:
    """A random log with retractions, deletes and assignments, and all that follows from it by definition."""

    RECORDS = 14

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.events = random_events(
            rng, rng.choice([1, 8, 30, 70]), self.RECORDS, rng.choice(["ddddddrxa", "ddx", "a"])
        )
        self.unseen = rng.choice(["singleton", "ignore"])
        parts, deleted = reference.clusters(self.events)
        self.cluster_of = {record: min(part) for part in parts for record in part}
        self.size = {record: len(part) for part in parts for record in part}
        self.names = [f"r{n}" for n in range(self.RECORDS + 3)]
        if self.unseen == "singleton":
            self.cluster_of |= {name: name for name in self.names if name not in self.size and name not in deleted}
        self.standing, self.label_of = {}, {}  # pair -> accepted, score, position
        for position, event in enumerate(self.events, 1):
            if "op" in event:
                self.standing = {pair: last for pair, last in self.standing.items() if event["left"] not in pair}
                self.label_of.pop(event["left"], None)
            elif "cluster" in event:
                self.label_of[event["record"]] = event["cluster"]
            elif reference.is_decision(event):
                pair, accepted = frozenset((event["left"], event["right"])), reference.is_accepted(event)
                repeat = accepted and self.standing.get(pair, [False])[0]
                self.standing[pair] = accepted, event.get("score"), self.standing[pair][2] if repeat else position
        self.pairs = list(map(frozenset, combinations(self.cluster_of, 2)))

    def random_labels(self, names):
        pairs = list(map(frozenset, combinations(names, 2)))
        return {pair: self.rng.random() < 0.5 for pair in self.rng.sample(pairs, min(len(pairs), 12))}

    def under(self, kind):
        """A view under random gold of this kind, and what that gold says of each pair: True, False or None."""
        if kind in ("labelled pairs", "all true pairs"):
            self.gold, exhaustive = self.random_labels(self.names), kind == "all true pairs"
            truth = {pair: self.gold.get(pair, False if exhaustive else None) for pair in self.pairs}
            return view_of(self.events, pair_gold(self.gold, exhaustive), unseen=self.unseen), truth
        self.gold, truth = random_gold(self.rng, self.RECORDS), {}
        for pair in self.pairs:
            ends = [self.gold[record] for record in pair if record in self.gold]
            judged = len(ends) >= (2 if kind == "partial" else 1)
            truth[pair] = (len(ends) == 2 and ends[0] == ends[1]) if judged else None
        return view_of(self.events, self.gold, sampling=kind, unseen=self.unseen), truth

    def linked(self, pair):
        return pair in self.standing and self.standing[pair][0]

    def together(self, pair):
        return len({self.cluster_of[record] for record in pair}) == 1

    def one_label(self, pair):
        return len({self.label_of.get(record, (record,)) for record in pair}) == 1


KINDS = ["partial", "entities", "by-record", "labelled pairs", "all true pairs"]


def test_observed_measures_equal_their_definitions_and_scikit_learn():
    for seed in range(120):
        stream = Stream(seed)
        view, _ = stream.under("partial")
        entity_of = {record: entity for record, entity in stream.gold.items() if record in stream.cluster_of}
        found = observed_in(view)
        assert tuple(found) == OBSERVED
        assert_holds(found, further_measures(stream.cluster_of, entity_of), f"seed {seed}")


def test_a_list_of_all_true_pairs_labels_every_record():
    for seed in range(120):
        stream = Stream(seed)
        view, _ = stream.under("all true pairs")
        graph = nx.empty_graph({*stream.size, *(record for pair in stream.gold for record in pair)})
        graph.add_edges_from(pair for pair, match in stream.gold.items() if match)
        entity_of = {r: min(part) for part in nx.connected_components(graph) for r in part if r in stream.cluster_of}
        expected = reference.accuracy(stream.cluster_of, entity_of) | further_measures(stream.cluster_of, entity_of)
        assert_holds(observed_in(view), expected, f"seed {seed}")


def test_a_stranger_in_a_true_pair_s_cluster_counts_only_if_the_list_is_exhaustive():
    found = observed_in(view_of(links("a-b b-c"), pair_gold({"ab": True}, exhaustive=True)))
    assert_holds(found, {"pair_precision": 1 / 3, "pair_recall": 1.0, "pair_f1": 0.5})
    assert observed_in(view_of(links("a-b b-c"), pair_gold({"ab": True})))["pair_f1"] == 1


def test_labelled_pairs_give_the_pairwise_measures_alone():
    gold = pair_gold({"ac": True, "ad": True, "ae": True, "bc": False, "bd": False})
    found = observed_in(view_of(links("a-b b-c d-e"), gold))
    assert_holds(found, dict.fromkeys(OBSERVED) | {"pair_precision": 0.5, "pair_recall": 1 / 3, "pair_f1": 0.4})


@pytest.mark.parametrize(
    "cluster, entity", [("aaa", "xxx"), ("abc", "xyz"), ("aaa", "xyz"), ("abc", "xxx"), ("a", "x")]
)
def test_degenerate_partitions_follow_scikit_learn(cluster, entity):
    events = [{"record": f"r{n}", "cluster": label} for n, label in enumerate(cluster)]
    cluster_of, entity_of = ({f"r{n}": label for n, label in enumerate(labels)} for labels in (cluster, entity))
    assert_holds(observed_in(view_of(events, entity_of)), further_measures(cluster_of, entity_of))


def test_adjusted_rand_does_not_overflow():
    cluster, entity, shared = np.array([0, 0, 1]), np.array([0, 1, 1]), np.array([300_000, 100_000, 200_000])
    expected = adjusted_rand_score(entity.repeat(shared), cluster.repeat(shared))
    assert Contingency.of(cluster, entity, shared).measures()["adjusted_rand"] == pytest.approx(expected, abs=1e-12)


# Cluster precision and recall as er-evaluation 2.3.0 gives them.
@pytest.mark.parametrize(
    "log, threshold, precision, recall",
    [
        ("historical_50k", 0.9, 0.103419859909, 0.243405740884),
        ("historical_50k_no_tf", 0.9, 0.116868608748, 0.263770364624),
        ("febrl3", 0.5, 0.992522432702, 0.995500000000),
        ("dblp_acm", 0.1, 0.888029315961, 0.811988086374),
        ("patstat", 0.5, 0.451851851852, 0.598039215686),
        ("febrl4", 0.7, 0.844075728568, 0.793600000000),
        ("abt_buy", 0.55, 0.355592654424, 0.395910780669),
        ("affiliations", 0.65, 0.124369747899, 0.224242424242),
    ],
)
def test_real_logs_equal_scikit_learn_and_er_evaluation(data, log, threshold, precision, recall):
    monitor, truth = Engine(Settings(threshold)), truth_of(log)
    monitor.apply(truth)
    monitor.apply(Batch(events_of(log)))
    view = View(monitor)
    cluster = view.cluster_of(view.gold_records)
    expected = {
        "adjusted_rand": float(adjusted_rand_score(truth.entity, cluster)),
        "v_measure": float(v_measure_score(truth.entity, cluster)),
        "cluster_precision": precision,
        "cluster_recall": recall,
    }
    assert_holds(observed_in(view), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_decision_accuracy_equals_its_definition(kind):
    for seed in range(60):
        stream = Stream(seed)
        view, truth = stream.under(kind)
        if stream.label_of and not any(map(reference.is_decision, stream.events)):
            assert decisions_in(view) is None
            continue
        outcomes = [(stream.linked(pair), true) for pair, true in truth.items()]
        tp, fp, fn = map(outcomes.count, [(True, True), (True, False), (False, True)])
        shares = {"precision": tp / (tp + fp) if tp + fp else None, "recall": tp / (tp + fn) if tp + fn else None}
        assert_holds(decisions_in(view), {"tp": tp, "fp": fp, "fn": fn} | shares, f"seed {seed}")


def melt_counts(folder):
    with (folder / "conference/melt-per-pair.csv").open() as file:
        for row in csv.DictReader(file):
            paths = (folder / "conference" / side / f"{row['pair']}.rdf" for side in (row["matcher"], "reference"))
            yield *paths, *(int(row[name]) for name in ("tp", "fp", "fn"))
    for path in (folder / "anatomy").glob("*.melt-performance.csv"):
        alignment, counts = path.name.partition(".")[0] + ".rdf", path.read_text().splitlines()[1].split(",")[5:8]
        yield path.with_name(alignment), path.with_name("reference.rdf"), *map(int, counts)


def test_decision_accuracy_equals_melt_on_every_alignment(data):
    # MELT counts as false what is no decision here: cells that map a term to itself, and two of LogMap's with `>`.
    no_decisions = {data / "oaei/anatomy/AML.rdf": 6, data / "oaei/anatomy/LogMap.rdf": 9}
    results = list(melt_counts(data / "oaei"))
    assert len(results) == 86
    for alignment, gold, tp, fp, fn in results:
        view = replay([alignment], Options.of(gold=gold)).view
        left_out = view.snapshot().skipped + view.position - view.snapshot().decisions
        assert left_out == no_decisions.get(alignment, 0), alignment
        fp -= left_out
        assert_holds(decisions_in(view), {"tp": tp, "fp": fp, "fn": fn, "f1": 2 * tp / (2 * tp + fp + fn)})


def pairs_of(listed):
    pairs = [frozenset((row.left, row.right)) for row in listed.rows]
    assert len(set(pairs)) == len(pairs)
    return set(pairs)


@pytest.mark.parametrize("kind", KINDS)
def test_the_lists_hold_the_wrong_pairs_worst_first(kind):
    for seed in range(60):
        stream = Stream(seed)
        view, truth = stream.under(kind)
        answers = stream.random_labels(sorted(stream.size)) if seed % 2 else {}
        truth |= answers
        named = {*answers, *(stream.gold if "pairs" in kind else ())}
        found = wrong_links(view, pair_gold(answers) if answers else None)

        false = {pair for pair in truth if truth[pair] is False and stream.together(pair)}
        sure = {pair for pair in false if stream.linked(pair) or pair in named}
        assert sure <= pairs_of(found.false) <= sure | set(filter(stream.one_label, false)), seed
        missed = {pair for pair in truth if truth[pair] and not stream.linked(pair) and not stream.one_label(pair)}
        assert pairs_of(found.missed) == missed, seed

        for row in found.false.rows + found.missed.rows:
            pair = frozenset((row.left, row.right))
            accepted, score, position = stream.standing.get(pair, (None, None, None))
            decision = {True: "accepted", False: "rejected", None: "none"}[accepted]
            size = max(stream.size.get(record, 1) for record in pair)
            assert row[2:7] == (score, position, size, decision, stream.together(pair)), seed
            assert row[7:] == (stream.gold.get(row.left), stream.gold.get(row.right)), seed

        def false_rank(row):
            return row.decision != "accepted", row.score is None, -(row.score or 0), -row.cluster_size

        def missed_rank(row):
            return row.same_cluster, row.score is None, row.score or 0, -row.cluster_size

        few = wrong_links(view, pair_gold(answers) if answers else None, most=3)
        for whole, cut, rank in ((found.false, few.false, false_rank), (found.missed, few.missed, missed_rank)):
            assert whole.total == cut.total == len(whole.rows), seed
            assert list(map(rank, whole.rows)) == sorted(map(rank, whole.rows)), seed
            assert list(map(rank, cut.rows)) == list(map(rank, whole.rows[:3])), seed


def test_a_table_of_clusters_lists_each_stranger_beside_the_main_entity():
    events = [{"record": record, "cluster": "one"} for record in "xabc"] + [{"record": "d", "cluster": "two"}]
    found = wrong_links(view_of(events, "a,b,c,d x"))
    assert [row[:2] for row in found.false.rows] == [("a", "x")]
    assert pairs_of(found.missed) == set(map(frozenset, ["ad", "bd", "cd"]))


def test_answers_alone_give_lists():
    found = wrong_links(view_of(links("a-b b-c", score=0.9)), pair_gold({"ac": False, "bc": False, "az": False}))
    assert [(row.left, row.right, row.decision) for row in found.false.rows] == [
        ("b", "c", "accepted"),
        ("a", "c", "none"),
    ]


def test_an_entity_with_a_billion_pairs_is_counted_and_cut_short():
    size = 50_000
    found = wrong_links(view_of(chain(1000), {f"r{n}": "one" for n in range(size)}), most=10)
    assert describe_link_lists(found) == [
        "false_links.csv lists 0 pairs.",
        f"missed_links.csv lists the worst 10 of {size * (size - 1) // 2 - 999:,} pairs.",
    ]


def test_the_files_keep_ids_as_text_and_are_removed_when_no_label_is_left(tmp_path):
    events = [{"left": "=1+1", "right": "007", "score": -1.5, "match": True}]
    write_link_lists(tmp_path, wrong_links(view_of(events, {"=1+1": "@e", "007": "é", 'a,"b': "é"})))
    header = "\ufeffleft,right,score,position,cluster_size,decision,same_cluster,left_entity,right_entity"
    assert [path.read_text("utf-8").splitlines() for path in sorted(tmp_path.iterdir())] == [
        [header, "'=1+1,'007,-1.5,1,2,accepted,yes,'@e,é"],
        [header, '\'007,"a,""b",,,2,none,no,é,é'],
    ]
    write_link_lists(tmp_path, wrong_links(view_of(events)))
    assert not list(tmp_path.iterdir())
