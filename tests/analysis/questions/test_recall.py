"""Sheets about recall, against a count of every pair."""

import random
import string
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

import er_monitor
from er_monitor import InputError, UsageError
from er_monitor.analysis.questions import recall_sampling, similar_cluster_search
from er_monitor.analysis.questions.question_encoding import Question
from er_monitor.config import from_python
from er_monitor.offline.draw_questions import uncompared_in
from er_monitor.offline.replay import replay
from er_monitor.outputs.pages import accuracy_page
from tests import reference


class World:
    """People with 1 to 4 misspelt records each. Some records are never compared, and some true pairs are rejected."""

    def __init__(self, people, seed=0, uncompared=0.25):
        rng = random.Random(seed)
        self.records = []
        for person in range(people):
            name = "".join(rng.choices(string.ascii_lowercase, k=16))
            for copy in range(rng.randint(1, 4)):
                typo = rng.randrange(16)
                spelled = name[:typo] + "é" + name[typo + 1 :]
                self.records.append({"record": f"p{person}/{copy}", "name": spelled, "side": "ab"[person % 2]})
        self.ids = [row["record"] for row in self.records]
        compared = [name for name in self.ids if rng.random() >= uncompared]
        self.true = {pair for pair in combinations(self.ids, 2) if same(*pair)}
        self.events = [
            {"left": left, "right": right, "score": rng.uniform(0.2, 1)}
            for left, right in sorted(self.true)
            if left in compared and right in compared
        ]
        strangers = [(name, rng.choice(compared)) for name in compared]
        self.events += [
            {"left": left, "right": right, "score": rng.choices([0.1, 0.55], [20, 1])[0]}
            for left, right in strangers
            if not same(left, right)
        ]
        self.log, self.table = pa.Table.from_pylist(self.events), pa.Table.from_pylist(self.records)

    def measures(self, threshold=0.5, among=lambda name: True):
        """Pairwise precision, recall and F1. A pair counts half for each end that is `among` the records."""
        parts = reference.clusters([each | {"match": each["score"] >= threshold} for each in self.events])[0]
        joined = {pair for part in parts for pair in combinations(sorted(part, key=self.ids.index), 2)}
        both, joined, true = (
            sum(among(left) + among(right) for left, right in pairs)
            for pairs in (joined & self.true, joined, self.true)
        )
        return {"pair_precision": both / joined, "pair_recall": both / true, "pair_f1": 2 * both / (joined + true)}

    def sheet(self, size, seed=0, about="recall", **options):
        rows = er_monitor.questions(self.log, size, seed, about=about, **({"records": self.table} | options))
        return [row | {"same": "yes" if same(row["left"], row["right"]) else "no"} for row in rows]

    def audited(self, rows, **options):
        return er_monitor.audit(self.log, answers=rows, **options).to_dict()["audited"]


def same(left, right):
    return left.split("/")[0] == right.split("/")[0]


def holds(interval, truth):
    return interval["low"] - 1e-9 <= truth <= interval["high"] + 1e-9


@pytest.fixture(scope="module")
def world():
    return World(250)


@pytest.mark.parametrize("seed", range(3))
def test_a_sheet_with_room_for_every_candidate_finds_every_missed_pair_and_its_cause(seed):
    small = World(15, seed)
    found, truth = small.audited(small.sheet(2000)), small.measures()
    for name, value in truth.items():
        assert found[name]["value"] == pytest.approx(value)
    assert found["pair_recall"]["high"] == pytest.approx(truth["pair_recall"])

    cluster = {name: part for part in reference.clusters(small.events)[0] for name in part}

    def cause(*pair):
        one, other = (cluster.get(name, {name}) for name in pair)
        ends = ({each["left"], each["right"]} for each in small.events)
        return "threshold" if any(both & one and both & other for both in ends) else "blocking"

    missed = {frozenset(pair): cause(*pair) for pair in small.true if pair[1] not in cluster.get(pair[0], ())}
    assert {frozenset((each["left"], each["right"])): each["lost_to"] for each in found["missed_pairs"]} == missed
    for name in ("threshold", "blocking"):
        assert found[f"lost_to_{name}"]["value"] == pytest.approx(list(missed.values()).count(name) / len(small.true))


@pytest.mark.parametrize("searched_clusters", [10_000, 150])
def test_estimates_are_centred_on_the_truth_and_their_intervals_hold(world, monkeypatch, searched_clusters):
    monkeypatch.setattr(recall_sampling, "SEARCHED_CLUSTERS", searched_clusters)
    found, truth = [world.audited(world.sheet(150, seed)) for seed in range(10)], world.measures()
    for name in ("pair_recall", "pair_f1"):
        assert np.mean([each[name]["value"] for each in found]) == pytest.approx(truth[name], abs=0.025)
        assert sum(holds(each[name], truth[name]) for each in found) >= 8
        assert np.mean([each[name]["high"] - each[name]["low"] for each in found]) < 0.2


def test_the_search_equals_a_comparison_of_all_clusters_whatever_the_slices(world, monkeypatch):
    monkeypatch.setattr(similar_cluster_search, "_BYTES_PER_SLICE", 5000)
    run = replay([world.log], from_python("replay", {"records": world.table}))
    search = similar_cluster_search.RecordSearch(
        similar_cluster_search.Population.of(run.view, uncompared_in(run)), run.records
    )
    clusters = np.arange(len(search.population.size))
    centroids = search.centroids(clusters)
    cosines = (centroids @ centroids.T).toarray()
    np.fill_diagonal(cosines, 0)
    found = search.nearest(centroids, clusters)
    assert found.similarity == pytest.approx(-np.sort(-cosines)[:, : similar_cluster_search.NEIGHBOURS], abs=1e-5)
    assert found.similarity[:, 0] == pytest.approx(cosines[clusters, found.cluster[:, 0]], abs=1e-5)


@pytest.mark.parametrize("fields", [None, ["record", "side"]])
def test_with_no_records_or_useless_fields_recall_is_only_an_upper_bound(world, fields):
    audit = er_monitor.audit(world.log, answers=world.sheet(150, records=fields and world.table.select(fields)))
    found = audit.to_dict()["audited"]
    assert found["recall_is_upper_bound"]
    for name in ("pair_recall", "pair_f1"):
        assert (found[name]["value"], found[name]["low"]) == (None, 0)
        assert world.measures()[name] < found[name]["high"]
    assert "only an upper bound" in accuracy_page.sentences(audit)[0]


def test_a_sheet_on_precision_saves_the_joined_pairs_and_is_then_needed(world):
    precision = world.sheet(60, about="precision")
    recall = world.sheet(100, answers=precision)
    assert all(Question.from_ticket(row["ticket"]).parted for row in recall)
    assert world.audited(precision)["pair_recall"] is None
    both = world.audited([precision, recall])
    assert both["asked"] == 160
    assert holds(both["pair_recall"], world.measures()["pair_recall"])
    alone = er_monitor.audit(world.log, answers=recall)
    assert alone.audited is None
    assert "recall_needs_precision" in [notice.code for notice in alone.notices]


def test_open_and_deleted_questions_widen_the_interval_to_whatever_their_answers_might_be(world):
    rows = world.sheet(150)
    whole = world.audited(rows)["pair_recall"]
    for kept in (rows[15:], [row | {"same": "unsure"} for row in rows[:15]] + rows[15:]):
        found = world.audited(kept)["pair_recall"]
        assert found["value"] == pytest.approx(whole["value"], abs=0.05)
        for answer in ("yes", "no"):
            filled = world.audited([row | {"same": answer} for row in rows[:15]] + rows[15:])
            assert holds(found, filled["pair_recall"]["value"])


def test_one_slip_far_down_the_ranks_widens_the_interval_but_hardly_moves_the_value(world):
    rows = world.sheet(150)
    heaviest = max(rows, key=lambda row: (q := Question.from_ticket(row["ticket"])).pair_share * q.parted)
    slipped = world.audited([row | {"same": "yes"} if row is heaviest else row for row in rows])
    assert slipped["pair_recall"]["value"] == pytest.approx(world.measures()["pair_recall"], abs=0.08)
    assert slipped["pair_recall"]["low"] < world.audited(rows)["pair_recall"]["low"] - 0.1
    assert slipped["missed_pairs"][0]["left"] == heaviest["left"]


def test_each_group_gets_its_recall_with_the_records_that_the_log_never_names(world):
    groups = er_monitor.audit(world.log, answers=world.sheet(600), records=world.table, by="side").to_dict()["groups"]
    for remainder, name in enumerate("ab"):
        truth = world.measures(among=lambda record, r=remainder: int(record[1:].split("/")[0]) % 2 == r)
        found = groups[name]["accuracy"]["pair_recall"]
        assert found["high"] - 0.2 < found["low"] <= truth["pair_recall"] <= found["high"]


def test_a_run_that_joins_nothing_has_a_recall_of_zero(world):
    found = world.audited(world.sheet(50, threshold=1), threshold=1)
    assert (found["pair_recall"]["high"], found["pair_precision"]["value"]) == (0, None)


def test_deleted_records_are_never_asked_about():
    small = World(15)
    gone = small.events[0]["left"]
    small.log = pa.Table.from_pylist([{"op": None} | each for each in small.events] + [{"op": "delete", "left": gone}])
    assert gone not in {row[end] for row in small.sheet(2000) for end in ("left", "right")}


def test_what_cannot_be_asked_is_refused_with_its_cause(world):
    with pytest.raises(InputError, match="Check that the ids"):
        world.sheet(50, records=pa.table({"record": ["other"], "name": ["x"]}))
    with pytest.raises(UsageError, match="Add --records"):
        er_monitor.questions(pa.table({"record": ["a", "b"], "cluster": ["1", "2"]}), 5, about="recall")
    with pytest.raises(UsageError, match="does not go with --against"):
        world.sheet(50, against=world.log)
    with pytest.raises(UsageError, match="about"):
        world.sheet(50, about="speed")


def test_a_sheet_names_the_threshold_that_it_was_drawn_with(world):
    notices = er_monitor.audit(world.log, answers=world.sheet(20, threshold=0.8)).notices
    (message,) = [notice.message for notice in notices if notice.code == "answers_for_other_clusters"]
    assert message.endswith("give --threshold 0.8")


def test_a_sweep_advises_only_from_answers_that_cover_both_sides(world):
    def swept(rows):
        return er_monitor.sweep(world.log, at=[0.15, 0.6, 0.95], threshold=0.9, answers=rows)

    for rows in (world.sheet(100, about="precision", threshold=0.9), world.sheet(100, records=None, threshold=0.9)):
        found = swept(rows)
        assert (found["recommended"], found["move_advised"]) == (None, False)
        assert {(each["closure_f1"], each["observed"], each["decision_accuracy"]) for each in found["thresholds"]} == {
            (None, None, None)
        }
    found = swept(world.sheet(300, threshold=0.9))
    assert (found["recommended"], found["recommended_by"], found["move_advised"]) == (0.15, "answers", True)
    for outcome in (*found["thresholds"], found["at_current"]):
        for name, truth in world.measures(outcome["threshold"]).items():
            assert holds(outcome["accuracy"][name], truth)


def test_a_sample_lists_look_alikes_and_without_them_recall_is_called_a_bound(world, cli, tmp_path):
    def audit_of(**options):
        rows = er_monitor.sample(world.log, 150, **options)["rows"]
        checked = [row | {"same": "yes" if same(row["drawn"], row["record"]) else "no"} for row in rows]
        return er_monitor.audit(world.log, gold=pa.Table.from_pylist(checked), sampling="by-record")

    assert "at most" in accuracy_page.sentences(audit_of())[0]
    searched = audit_of(records=world.table)
    assert "at most" not in accuracy_page.sentences(searched)[0]
    assert holds(searched.to_dict()["estimated"]["pair_recall"], world.measures()["pair_recall"])
