"""`merges`, `ids`, `changes.csv` and stable ids, against their slow definitions."""

import csv
import random
from collections import Counter, defaultdict

import pyarrow as pa
import pytest

from er_monitor import GateFailed, diff
from tests.helpers import chain, links

MAX_SIZE = 6  # a larger cluster is a black hole


def table(labels):
    return pa.table({"record": pa.array(labels, pa.string()), "cluster": pa.array(labels.values(), pa.string())})


def holders(labels):
    found = defaultdict(set)
    for record, label in labels.items():
        found[label].add(record)
    return found


def random_runs(rng):
    """Two overlapping sets of records, with labels from one small pool, so that ties and reuse are common."""
    before = {f"r{n}": f"c{rng.randrange(14)}" for n in range(40) if rng.random() < 0.9}
    change = rng.choice([0.1, 0.5, 1])
    after = {f"r{n}": before.get(f"r{n}", "new") for n in range(44) if rng.random() < 0.9}
    return before, {record: f"c{rng.randrange(18)}" if rng.random() < change else old for record, old in after.items()}


def slow_merges(before, after):
    shared = before.keys() & after.keys()
    merges = len(shared) - len({before[record] for record in shared})

    def extra_parts(clusters, other):
        return sum(len({other[record] for record in members & shared}) - 1 for members in clusters if members & shared)

    healthy = [members for members in holders(before).values() if len(members) <= MAX_SIZE]
    return {
        "lost": extra_parts(healthy, after) / merges,
        "gained": extra_parts(holders(after).values(), before) / merges,
    }


def slow_ids(before, after):
    old, new = holders(before), holders(after)
    return {
        "moved_records": sum(before[record] != after[record] for record in before.keys() & after.keys()),
        "created": len(new.keys() - old.keys()),
        "retired": len(old.keys() - new.keys()),
        "reused": sum(not old[label] & new[label] for label in old.keys() & new.keys()),
    }


def slow_heirs(before, after):
    """The label of BEFORE that each cluster of AFTER takes."""
    cells = holders({record: (before[record], after[record]) for record in before.keys() & after.keys()})
    heirs = {}
    for (label, cluster), members in sorted(cells.items(), key=lambda cell: (-len(cell[1]), cell[0][0], min(cell[1]))):
        holds_most = len(members) == max(len(others) for (same, _), others in cells.items() if same == label)
        if holds_most and cluster not in heirs and label not in heirs.values():
            heirs[cluster] = label
    return heirs


def stable_ids(result):
    return dict(zip(*result.table("stable_ids").to_pydict().values(), strict=True))


def partition(labels):
    return {frozenset(members) for members in holders(labels).values()}


@pytest.mark.parametrize("seed", range(40))
def test_merges_ids_and_stable_ids_equal_their_definitions(seed):
    before, after = random_runs(random.Random(seed))
    found = diff(table(before), table(after), max_size=MAX_SIZE)
    assert found["merges"] == pytest.approx(slow_merges(before, after))
    assert found["ids"] == slow_ids(before, after)

    ids, heirs = stable_ids(found), slow_heirs(before, after)
    assert partition(ids) == partition(after)
    assert {after[record]: label for record, label in ids.items() if label in before.values()} == heirs

    differing = sorted(record for record in before | after if before.get(record) != after.get(record))
    rows = [(row["record"], row["before"], row["after"]) for row in found.table("changes").to_pylist()]
    assert rows == [(record, before.get(record), after.get(record)) for record in differing]


def test_runs_of_pairs_have_no_ids_and_name_a_cluster_by_its_smallest_record(saved):
    before, after = links("a-b b-c d-e f-g h-i gone-i"), links("a-b c-c d-e e-f g-g h-i i-new")
    found = diff(saved("before", before), saved("after", after))
    assert found["ids"] is None
    assert [" ".join(cell or "-" for cell in row.values()) for row in found.table("changes").to_pylist()] == [
        *("a a a split", "b a a split", "c a c split", "d d d merged", "e d d merged", "f f d regrouped"),
        *("g f g split", "gone gone - removed", "new - h added"),
    ]
    assert len(set(stable_ids(found).values())) == 5


def test_splitting_a_black_hole_loses_no_merge(saved):
    found = diff(saved("before", chain(60)), saved("after", chain(60)[::2]), fail_on_regression=True)
    assert (found["merges"], found["causes"]) == ({"lost": 0, "gained": 0}, [])


def test_reshuffled_ids_are_the_same_clusters_but_fail_their_gate(cli, saved, tmp_path):
    before = {f"r{n}": f"c{n // 2}" for n in range(20)}
    after = {f"r{n}": f"c{(n // 2 + 1) % 10}" for n in range(20)}
    runs = saved("before", table(before)), saved("after", table(after))
    ungated = cli("diff", *runs, "--fail-on-regression", "--out", tmp_path / "out")
    assert (ungated.status, "20 records moved" in ungated.out, "10 reused" in ungated.out) == (0, True, True)
    assert 'class="verdict good"' not in (tmp_path / "out/report.html").read_text()
    gated = cli("diff", *runs, "--fail-on-regression", "--gate", "moved_records=0.01")
    assert (gated.status, "100.0% of the records have another cluster id" in gated.err) == (1, True)
    assert diff(runs[0], tmp_path / "out/stable_ids.csv", gate="moved_records=0")["verdict"] == "same"


def test_a_gate_on_ids_cannot_be_checked_without_them(saved):
    log = saved("log", links("a-b"))
    with pytest.raises(GateFailed, match="do not both have cluster ids"):
        diff(log, log, gate={"moved_records": 0}, fail_on_unknown=True)


def test_a_record_with_no_cluster_has_no_label():
    found = diff(table({"a": "1", "b": "1", "c": "", "d": "2"}), table({"a": "1", "b": "", "c": "", "d": "2"}))
    assert found["ids"] == {"moved_records": 1, "created": 0, "retired": 0, "reused": 0}
    assert Counter(stable_ids(found).values()).most_common(1)[0][1] == 1


def test_ids_last_over_many_releases_and_a_retired_one_never_returns(cli, saved, tmp_path):
    """The runs repeat, so an id that depended on them alone would come back."""
    rng = random.Random(0)
    names = ["007", "=1+1", 'a,"b"', "NA", *(f"r{n}" for n in range(8))]
    runs = [{name: str(rng.randrange(5)) for name in names} | {"steady": "9"} for _ in range(2)]
    published, retired, current = saved("first", table(runs[0])), set(), set(runs[0].values())
    for release in range(1, 9):
        run = runs[release % 2]
        assert cli("diff", published, saved("run", table(run)), "--out", tmp_path / "out").status == 0
        published = tmp_path / "out/stable_ids.csv"
        ids = {row["record"]: row["id"] for row in csv.DictReader(published.read_text().splitlines())}
        assert (partition(ids), ids["steady"]) == (partition(run), "9")
        assert not retired & set(ids.values())
        retired, current = retired | current - set(ids.values()), set(ids.values())
    assert len(retired) >= 4


def test_a_stopped_release_does_not_overwrite_the_ids_that_it_was_compared_with(cli, saved, tmp_path):
    good, bad = (saved(name, table({"a": "1", "=b": label})) for name, label in (("good", "1"), ("bad", "-2")))
    cli("diff", good, good, "--out", tmp_path)
    published = (tmp_path / "stable_ids.csv").read_text()
    assert cli("diff", tmp_path / "stable_ids.csv", bad, "--out", tmp_path, "--fail-on-regression").status == 1
    assert (tmp_path / "stable_ids.csv").read_text() == published
    assert list(csv.reader((tmp_path / "changes.csv").read_text().splitlines()))[1] == ["'=b", "1", "-2", "split"]
