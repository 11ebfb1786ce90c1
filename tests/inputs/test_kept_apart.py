"""--keep-apart: its file, its alert and its repair."""

import json

import pyarrow as pa
import pytest

from er_monitor import InputError, Monitor, audit, explain
from tests.helpers import clique, links, table_of, wait_for, write_lines

REJOINED = links("ann-bob", match=False, score=0.1) + links("ann-x", score=0.9) + links("x-bob", score=0.7)
APART = pa.table({"left": ["bob"], "right": ["ann"]})


def log_of(events):
    return pa.Table.from_pylist([{"match": None, "score": None} | event for event in events])


def test_the_alert_opens_at_the_link_that_rejoins_them_and_shows_the_path():
    assert audit(log_of(REJOINED)).verdict == "ok"
    (alert,) = audit(log_of(REJOINED), keep_apart=APART).black_holes
    assert alert.opened_at == 3
    assert alert.reasons == (
        "it joins records that must be kept apart: 'ann' and 'bob', by the path 'ann' - 'x' - 'bob'",
    )


def test_the_repair_parts_them_at_the_weakest_link_and_resolves_the_alert():
    found = explain(log_of(REJOINED), "x", keep_apart=APART)
    assert [set(each["path"]) for each in found["kept_apart"]] == [{"ann", "x", "bob"}]
    first = found["repairs"][0]
    assert (first["recommended"], first["resolves"], first["links_cut"]) == (True, True, 1)
    assert audit(log_of(REJOINED + links("x-bob", match=False)), keep_apart=APART).verdict == "ok"


def test_among_equal_scores_the_repair_cuts_the_bridge():
    events = (
        links("a0-b0", score=0.9) + clique(6, "a", score=0.9) + clique(6, "b", score=0.9) + links("b1-b9", score=0.9)
    )
    found = explain(log_of(events), "a1", keep_apart=pa.table({"left": ["a1", "b9"], "right": ["b1", "b2"]}))
    assert (found["repairs"][0]["resolves"], found["repairs"][0]["links_cut"]) == (True, 2)


def test_it_holds_in_a_table_of_clusters_and_for_single_decisions():
    (alert,) = audit(table_of([["ann", "bob"]]), keep_apart=APART).black_holes
    assert alert.reasons[0].endswith("under one cluster label")
    monitor = Monitor(keep_apart=APART)
    changes = [monitor.add(left="ann", right="x", score=0.9), monitor.add(left="x", right="bob", score=0.9)]
    assert list(map(len, changes)) == [0, 1]


@pytest.mark.parametrize(
    ("text", "alerts"),
    [
        ("left,right\nann,bob\n", 1),
        ("Left;Right;Why\r\n ann ; bob ;twins\r\n\r\nbob;ann;again\r\n", 1),
        ("unique_id_l,unique_id_r\nann,bob\n", 1),
        ("left,right,match\nann,bob,false\nann,x,true\n", 1),
        ("left,right,same\nann,x,yes\nann,y,no\n", 0),
        ("left,right\n", 0),
    ],
)
def test_the_file_as_people_save_it(file, text, alerts):
    summary = audit(log_of(REJOINED), keep_apart=file("apart.csv", text))
    assert (len(summary.black_holes), summary.notices) == (alerts, ())
    assert "such pairs" not in str(summary.black_holes)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("record,entity\nann,1\n", "left"),
        ("left,right,match\nann,bob,true\n", "labelled as a match"),
        ("left,right\nann,\n", "right"),
    ],
)
def test_a_file_that_would_check_nothing_is_refused(file, text, words):
    with pytest.raises(InputError, match=words):
        audit(log_of(REJOINED), keep_apart=file("apart.csv", text))


def test_ids_that_the_log_never_names_get_a_notice():
    summary = audit(log_of(REJOINED), keep_apart=pa.table({"left": ["A:ann"], "right": ["B:bob"]}))
    assert [notice.code for notice in summary.notices] == ["keep_apart_unseen"]


def test_the_file_reloads_and_a_broken_version_leaves_the_last_in_force(watch, file, tmp_path):
    apart = file("apart.csv", "left,right\n")
    log = write_lines(tmp_path / "log.jsonl", REJOINED)
    watcher = watch(log, "--keep-apart", apart, "--state", tmp_path / "state")
    assert watcher.summary_at(3)["verdict"] == "ok"
    apart.write_text("left,right\nann,bob\n")
    wait_for(lambda: watcher.summary_at(3)["verdict"] == "alert")
    apart.write_text("who\nann\n")
    wait_for(lambda: "keep_apart_not_reloaded" in json.dumps(watcher.summary_at(3)["notices"]))
    assert watcher.summary_at(3)["verdict"] == audit(tmp_path / "state").verdict == "alert"
    apart.write_text("left,right\n")
    wait_for(lambda: watcher.summary_at(3)["verdict"] == "ok")
