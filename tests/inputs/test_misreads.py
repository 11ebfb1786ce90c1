"""Files that could be misread in silence: each is read right, refused with its remedy, or read with a notice."""

import gzip
import json
import random

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from er_monitor import InputError, Monitor, audit
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.read_context import ReadContext
from tests.helpers import assert_holds
from tests.inputs.test_known_layouts import codes, described, lines, said
from tests.watching import in_thread, summary_at


@pytest.fixture
def replay(cli, file):
    return lambda table, *flags: cli("replay", file("log.csv", lines(table)), "--json", *flags)


def in_every_format(file, tmp_path, table):
    """A table as CSV, JSON Lines, Parquet and a data frame."""
    pq.write_table(table, tmp_path / "log.parquet")
    pa.csv.write_csv(table, tmp_path / "log.csv")
    objects = "".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist())
    return [tmp_path / "log.csv", file("log.jsonl", objects), tmp_path / "log.parquet", table]


# Repeated flags

CLUSTERS = "record,cluster / a,1 / b,1 / c,2 / d,2"


def test_every_gold_file_is_read(replay, file):
    golds = [file("1.csv", lines("record,entity / a,x / b,y")), file("2.csv", lines("entity;record / z;c / z;d"))]
    whole = replay(CLUSTERS, "--gold", file("all.csv", lines("record,entity / a,x / b,y / c,z / d,z"))).json
    for first, second in (golds, golds[::-1]):
        found = replay(CLUSTERS, "--gold", first, "--gold", second).json
        assert found["observed"] == whole["observed"]
        assert found["observed"]["pair_precision"] == 0.5
        assert codes(found) == []


def test_gold_files_from_a_config_file_from_python_and_in_a_report(replay, file, tmp_path):
    golds = [file("1.csv", lines("record,entity / a,x / b,y")), file("2.csv", lines("record,entity / c,z / d,z"))]
    config = file("er.toml", 'gold = ["1.csv", "2.csv"]')
    assert replay(CLUSTERS, "--config", config, "--out", tmp_path / "out").json["gold"]["records"] == 4
    assert all(name in (tmp_path / "out" / "report.html").read_text() for name in ("1.csv", "2.csv"))
    assert replay(CLUSTERS, "--config", config, "--gold", golds[0]).json["gold"]["records"] == 2
    assert audit(tmp_path / "log.csv", gold=golds).to_dict()["gold"]["records"] == 4


def test_labelled_pairs_and_a_bare_list_are_not_one_gold(replay, file):
    golds = file("1.csv", lines("left,right,match / a,b,0")), file("2.csv", lines("left,right / c,d"))
    assert "give them one layout" in replay(CLUSTERS, "--gold", golds[0], "--gold", golds[1]).err


def test_every_records_file_is_read(replay, file):
    tables = file("1.csv", lines("record,ssn / a,1 / b,2")), file("2.csv", lines("ssn,record / 3,c / 4,d"))
    found = replay(CLUSTERS, "--records", tables[0], "--records", tables[1], "--one-per-entity", "ssn").json
    assert len(found["alerts"]) == 2


def test_another_repeated_flag_keeps_its_last_value_with_a_notice(replay):
    log = "left,right,score / a,b,0.6"
    found = replay(log, "--threshold", "0.5", "--threshold", "0.7").json
    assert (found["accepted"], codes(found), "--threshold" in said(found)) == (0, ["option_repeated"], True)
    assert codes(replay(log, "--threshold", "0.5", "--threshold", "0.5").json) == []


# Words for match values


def test_positive_and_negative(replay):
    found = replay("left,right,match / a,b,positive / b,c,no_judgement / c,d,negative").json
    assert_holds(found, {"accepted": 1, "skipped": 1, "decisions": 2, "notices": []})


def test_match_words(replay, file):
    log = "left,right,match / a,b,MATCH / b,c,REDIRECT"
    assert ("--match-words" in replay(log).err, replay(log).status) == (True, 2)
    assert replay(log, "--match-words", "REDIRECT=yes").json["largest_cluster"] == 3
    assert replay(log, "--match-words", "redirect=unsure,Match=no").json["accepted"] == 0
    assert "WORD=yes" in replay(log, "--match-words", "REDIRECT").err
    gold = file("gold.csv", lines("left,right,label / a,b,ok / b,c,not ok"))
    assert replay(log, "--gold", gold, "--match-words", "REDIRECT=yes,ok=yes,not ok=no").json["pair_gold"]


# Unused columns

SUSPECT = [
    ("keep", [True, False, True]),
    ("q7", [1, 0, 1]),
    ("zustand", ["behalten", "verwerfen", "behalten"]),
    ("review", ["auto link", "sent to clerk", "not linked"]),
    ("tick", ["x", None, "x"]),
    ("fine", [False, False, False]),
    ("deleted_at", [None, "2025-02-01", None]),
    ("until", [None, "2025-02-01 10:00:00", None]),
    ("isRemoved", [0, 0, 1]),
]


@pytest.mark.parametrize(("name", "values"), SUSPECT)
def test_an_unused_column_is_judged_by_its_values_in_every_format(file, tmp_path, name, values):
    table = pa.table({"left": list("abc"), "right": list("xyz"), "score": [0.9] * 3, "match": [True] * 3, name: values})
    for source in in_every_format(file, tmp_path, table):
        found = audit(source).to_dict()
        assert (codes(found), f"'{name}'" in said(found)) == (["unused_column"], True)
        assert codes(audit(source, columns="match=match,deleted=").to_dict()) == []


@pytest.mark.parametrize(
    "extra",
    [
        {"model": ["v1"] * 4},
        {"checked": [True] * 4},
        {"rank": [1, 2, 1, 2]},
        {"clerk": ["ann", "bo", "cy", "di"]},
        {"seen": ["2025-01-01", "2025-01-02"] * 2},
        {"deleted_at": [None] * 4},
        {"is_deleted": [False] * 4},
        {"sex_l": list("MFMF"), "sex_r": list("MFFM")},
    ],
    ids=str,
)
def test_harmless_columns_bring_no_notice(file, tmp_path, extra):
    table = pa.table({"left": list("abcd"), "right": list("wxyz"), "score": [0.9] * 4} | extra)
    assert [codes(audit(source).to_dict()) for source in in_every_format(file, tmp_path, table)] == [[]] * 4


def test_one_marked_row_far_into_a_table_is_found(file, tmp_path):
    count = 70_000
    table = pa.table({"left": map(str, range(count)), "right": ["x"] * count, "score": [0.1] * count})
    table = table.append_column("ok", [[True] * (count - 1) + [False]])
    for source in in_every_format(file, tmp_path, table):
        assert "'ok'" in said(audit(source).to_dict())


def test_the_notice_goes_once_a_column_has_shown_more_values():
    monitor = Monitor()
    for clerk, expected in (("ann", []), ("bo", ["unused_column"]), ("cy", ["unused_column"]), ("di", [])):
        monitor.extend([{"left": "a", "right": clerk, "score": 1, "clerk": clerk}])
        assert codes(monitor.snapshot().to_dict()) == expected


def test_reclin2(replay):
    flags = "--columns", "left=.x,right=.y,score=weights", "--threshold", "8"
    found = replay(".x,.y,weights,selected / 1,2,9.1,TRUE / 1,3,8.2,FALSE", *flags).json
    assert (codes(found), "'selected'" in said(found)) == (["unused_column"], True)


@pytest.mark.parametrize("header", ["first,last,born,selected", "selected,first_match,last_match,born_match"])
def test_comparisons_of_fields_bring_one_notice_on_the_likeliest(replay, header):
    found = replay(f"left,right,score,{header} / a,b,0.9,1,1,0,1 / b,c,0.8,0,0,1,0").json
    assert (codes(found), "'selected'" in said(found)) == (["unused_column"], True)


def test_soft_deletes(replay):
    log = "left,right,match,deleted_at / a,b,true, / b,c,true,2025-02-01"
    assert "--columns deleted=NAME" in said(replay(log).json)
    assert_holds(
        replay(log, "--columns", "deleted=deleted_at").json, {"largest_cluster": 2, "skipped": 1, "notices": []}
    )


@pytest.mark.parametrize("values", [("keep", "drop"), ("1", "0"), ("TRUE", "FALSE"), ("", "2025-02-01")])
def test_pair_gold_with_such_a_column_is_not_taken_as_all_true_pairs_in_silence(file, values):
    context = ReadContext()
    read_gold(file("gold.csv", lines("left,right,col3 / a,b,{} / a,c,{}".format(*values))), context)
    assert ["'col3'" in notice.message for notice in context.notices.all] == [True]


def test_no_scores_goes_once_it_is_answered(replay, tmp_path):
    assert codes(replay("left,right / a,b").json) == ["no_scores"]
    assert codes(replay("left,right / a,b", "--columns", "score=").json) == []
    for options, expected in (({}, ["no_scores"]), ({}, ["no_scores"]), ({"columns": {"score": ""}}, []), ({}, [])):
        with in_thread(tmp_path / "log.csv", state=str(tmp_path / "state"), **options) as (_, http):
            assert codes(summary_at(http, 1)) == expected


# Ids and labels


@pytest.mark.parametrize(
    "word", ["NA", "NULL", "\\N", "None", "nan", "#N/A", "#REF!", "-", "undefined", "(null)", "Total"]
)
def test_an_outer_join(replay, file, word):
    log = f"left,right,score / a1,b2,0.9 / a2,{word},1 / a3,{word},1 / {word},b4,1 / {word},{word},1"
    found = replay(log).json
    assert (codes(found), "--null-ids" in said(found), found["largest_cluster"]) == (["null_ids"], True, 4)
    expected = {"largest_cluster": 2, "records": 5, "decisions": 1, "skipped": 1, "notices": []}
    assert_holds(replay(log, f"--null-ids={word}").json, expected)
    assert_holds(replay(log, "--null-ids", "").json, {"largest_cluster": 4, "notices": []})


def test_an_outer_join_as_gold(file):
    gold = file("gold.csv", lines("left,right / a1,b2 / a2,NA / a3,NA"))
    read_gold(gold, context := ReadContext())
    assert ["--null-ids" in notice.message for notice in context.notices.all] == [True]
    assert (described(read_gold(gold, context := ReadContext(null_ids=("NA",)))), context.notices.all) == (
        "a1=b2 only",
        (),
    )


def test_null_ids_in_events_that_are_added_one_by_one():
    monitor = Monitor(null_ids="NA")
    for left in "ab":
        monitor.add(left=left, right="NA", score=1.0)
    assert_holds(monitor.snapshot().to_dict(), {"records": 2, "largest_cluster": 1})


def test_a_label_beside_a_score_does_not_decide(replay):
    found = replay("left_id,right_id,score,label / a,b,0.9,0 / b,c,0.9,1").json
    assert (found["accepted"], codes(found)) == (2, ["unused_column"])


def test_a_restart_remembers_null_ids(file, tmp_path):
    log = file("log.csv", lines("left,right,score / a,NA,NA"))
    with in_thread(log, state=str(tmp_path / "state"), null_ids=["NA"]) as (_, http):
        summary_at(http, 1)
    log.write_text(lines("left,right,score / a,NA,NA / b,NA,NA"))
    with in_thread(log, state=str(tmp_path / "state")) as (_, http):
        assert_holds(summary_at(http, 2), {"records": 2, "largest_cluster": 1, "notices": []})


@pytest.mark.parametrize("rows", ["p,q / q,r", "1,2 / 2,3", "p,q / q,"])
def test_a_table_of_merges(replay, rows):
    table, roles = f"id,merge_into_id / {rows}", "record=id,cluster=merge_into_id"
    found = replay(table, "--columns", roles).json
    assert (codes(found), "left=NAME,right=NAME" in said(found)) == (["labels_are_records"], True)
    assert codes(replay(table, "--columns", f"{roles},left=").json) == []


@pytest.mark.parametrize("rows", ["a,a / b,a / c,c", "1,1 / 2,1 / 3,2", "a,a / b,b / c,b / b,a / c,a"])
def test_labels_that_are_a_member_or_a_count_are_no_chain(replay, rows):
    assert codes(replay(f"record,cluster / {rows}").json) == []


@pytest.mark.parametrize("ids", [("Ann@x.org", "ann@x.org"), ("é", "É")])
def test_ids_that_differ_only_by_case(replay, ids):
    found = replay("left,right,score / {},d1,1 / {},d2,1".format(*ids)).json
    assert (found["clusters"], codes(found)) == (2, ["ids_differ_by_case"])
    monitor = Monitor()
    for each in (ids[1], "other", ids[0]):
        assert codes(monitor.snapshot().to_dict()) in ([], ["no_events"])
        monitor.extend([{"left": each, "right": "7", "score": 1}])
    assert codes(monitor.snapshot().to_dict()) == ["ids_differ_by_case"]


def test_an_identity_graph_is_led_to_duplicate_free(replay):
    log = "device_id,user_id / d1,u1 / d1,u2 / d2,u2"
    flags = "--sides device,user --duplicate-free user"
    assert flags in replay(log).err
    assert flags in said(replay(log, "--columns", "left=device_id,right=user_id").json)
    assert replay(log, "--columns", "left=device_id,right=user_id", *flags.split()).json["verdict"] == "alert"


@pytest.mark.parametrize("error", ["#N/A", "#REF!", "#NAME?", "#DIV/0!", "#BEZUG!", "#NV", "Err:502", "#####"])
def test_a_spreadsheets_error_is_no_gold_label(replay, file, error):
    log = "record,cluster / x,2 / " + " / ".join(f"r{n},1" for n in range(40))
    gold = file("gold.csv", lines("record,entity / x,#7 / " + " / ".join(f"r{n},{error}" for n in range(40))))
    found = replay(log, "--gold", gold).json
    assert (found["gold"]["records"], "unlabelled_gold" in codes(found)) == (1, True)


# One row for each cluster


@pytest.mark.parametrize(
    "cell", ['["p1", "p2"]', "['p1', 'p2']", "['p1' 'p2']", "{p1,p2}", 'c("p1", "p2")', "p1|p2", "p1;p2"]
)
def test_a_list_in_a_cell(saved, cell):
    log = saved("log", pa.table({"group": ["m1", "m2"], "people": [cell, "p3"]}))
    found = audit(log, columns="cluster=group,record=people").to_dict()
    assert (codes(found), "members=NAME" in said(found)) == (["list_ids"], True)
    assert codes(audit(log, columns="cluster=group,record=people,members=").to_dict()) == []
    for roles in ("cluster=group,members=people", "members=people"):
        assert_holds(audit(log, columns=roles).to_dict(), {"records": 3, "largest_cluster": 2, "notices": []})


@pytest.mark.parametrize("seed", range(3))
def test_member_lists_equal_one_row_for_each_record(file, tmp_path, seed):
    rng = random.Random(seed)
    ids = iter(rng.sample(range(1000), 1000))
    spell = (str, int, str)[seed]
    rows = [{"MatchId": f"m{n}", "ProfileIds": [spell(next(ids)) for _ in range(rng.randrange(5))]} for n in range(50)]
    plain = pa.Table.from_pylist(
        [{"record": id, "cluster": row["MatchId"]} for row in rows for id in row["ProfileIds"]]
    )
    expected = {key: audit(plain).to_dict()[key] for key in ("records", "clusters", "largest_cluster", "notices")}
    pq.write_table(table := pa.Table.from_pylist(rows), tmp_path / "log.parquet")
    objects = file("log.jsonl", "\n".join(map(json.dumps, rows)))
    for source in (table, pl.from_arrow(table), tmp_path / "log.parquet", objects, file("log.json", json.dumps(rows))):
        assert_holds(audit(source).to_dict(), expected)
        assert described(read_gold(source, ReadContext())) == described(read_gold(plain, ReadContext()))


def test_a_broken_list_is_invalid_and_names_its_line(replay):
    log = 'cluster,members / 1,a|b / , / 2,"[""c"", " / 3,d|e'
    assert "line 4: members is not a list" in replay(log).err
    assert_holds(replay(log, "--on-invalid", "skip").json, {"records": 4, "invalid": 1, "skipped": 0})


# N-Triples

OWL = "http://www.w3.org/2002/07/owl#"
TRIPLES = f"""# a dump
<http://a/1> <{OWL}sameAs> <http://b/caf\\u00E9> .
<http://b/café> <{OWL}sameAs> _:n3 <http://graph> .

<http://a/1> <http://www.w3.org/2000/01/rdf-schema#label> "one, two"@en .
<http://a/4> <{OWL}sameAs> <http://a/5> .
<http://a/5> <{OWL}differentFrom> <http://a/4> .
"""


@pytest.mark.parametrize("name", ["links.nt", "links.nt.gz", "links.ttl"])
def test_ntriples(file, name):
    log = file(name, gzip.compress(TRIPLES.encode()) if name.endswith("gz") else TRIPLES)
    expected = {"decisions": 4, "accepted": 3, "largest_cluster": 3, "clusters": 3, "skipped": 1, "notices": []}
    assert_holds(audit(log).to_dict(), expected)
    assert read_gold(log, ReadContext()).match.tolist() == [True, True, True, False]


def test_a_broken_triple_costs_only_its_line(file):
    log = file("links.nt", f"{TRIPLES}<http://a/6> <{OWL}sameAs>\n<http://a/7> <{OWL}sameAs> <http://a/8> .\n")
    with pytest.raises(InputError, match="line 8: the line is not a triple"):
        audit(log)
    assert_holds(audit(log, on_invalid="skip").to_dict(), {"decisions": 5, "invalid": 1})


def test_ntriples_are_followed_across_a_restart(file, tmp_path):
    for copies in (1, 2):
        with in_thread(file("links.nt", TRIPLES * copies), state=str(tmp_path / "state")) as (_, http):
            assert_holds(summary_at(http, 4 * copies), {"largest_cluster": 3, "notices": []})


# Records and their fields

PAIR = pa.table({"left": ["1"], "right": ["2"], "score": [0.9]})


def test_records_with_several_columns_of_ids(file):
    records = file("records.csv", lines("TID,CID,id,title / 1,7,2,x / 2,7,3,x / 3,8,1,y"))
    found = audit(PAIR, records=records).to_dict()
    assert (codes(found), "'TID'" in said(found)) == (["guessed_column"], True)
    assert codes(audit(PAIR, records=records, record_columns="record=TID").to_dict()) == []
    assert codes(audit(PAIR, records=file("other.csv", lines("rec_id,soc_sec_id / 1,901 / 2,902"))).to_dict()) == []


@pytest.mark.parametrize(("second", "verdict"), [("111", "ok"), ("222", "alert")])
def test_senzings_features_are_fields(file, second, verdict):
    rows = [
        {"DATA_SOURCE": "CRM", "RECORD_ID": id, "FEATURES": [{"NAME_LAST": "Li"}, {"SSN_NUMBER": ssn}]}
        for id, ssn in (("1", "111"), ("2", second))
    ]
    records = file("records.jsonl", "\n".join(map(json.dumps, rows)))
    assert audit(PAIR, records=records, one_per_entity="ssn_number").verdict == verdict


def test_fields_in_another_encoding_are_refused(cli, file):
    text = lines("match_probability,unique_id_l,unique_id_r,name_l,name_r / 0.9,a,b,José,Renée")
    arguments = "replay", file("log.csv", text.encode("cp1252")), "--one-per-entity", "name", "--json"
    refused = cli(*arguments)
    assert (refused.status, "line 2" in refused.err, "--encoding" in refused.err) == (2, True, True)
    assert "Jos" not in refused.err
    assert cli(*arguments, "--encoding", "cp1252").json["verdict"] == "alert"


def test_a_binary_field_is_left_out():
    records = pa.table({"record": ["1", "2"], "photo": [b"\xff\xd8", b"\x89P"], "name": [b"ann", b"bo"]})
    found = audit(PAIR, records=records, one_per_entity="name").to_dict()
    assert (codes(found), found["verdict"]) == (["binary_field"], "alert")


def test_groups_ignore_case():
    records = pa.table({"record": ["1", "2"], "city": ["Leeds", "leeds"]})
    groups = audit(PAIR, records=records, by="city", gold=pa.table({"record": ["1", "2"], "entity": ["x", "x"]}))
    assert json.dumps(groups.to_dict()["groups"]).lower().count('"leeds"') == 1


# Numbers and headers


def test_a_float32_score_equals_its_threshold():
    log = PAIR.set_column(2, "score", pa.array([0.9], pa.float32()))
    assert [audit(log, threshold=threshold).accepted for threshold in (0.9, 0.9000001)] == [1, 0]


@pytest.mark.parametrize("second", ["left,score,right", "Score,LEFT,Right", "left;right;score", "left,right"])
def test_rows_under_a_second_header_are_invalid(replay, second):
    log = f"left,right,score / a,b,0.9 / {second} / c,0.9,1 / LEFT,RIGHT,SCORE / e,f,0.9"
    assert "line 4: the row is under a second header" in replay(log).err
    found = replay(log, "--on-invalid", "skip").json
    assert (found["records"], found["invalid"], "second_header" in codes(found)) == (4, 1, True)


def test_no_shared_file_brings_a_notice_about_reading(data):
    for table in (data / "records").iterdir():
        name = table.name
        found = audit(data / "logs" / name, records=table, gold=data / "labels" / name, until=20_000).to_dict()
        assert set(codes(found)) <= {"gold_unseen", "unseen_gold_counts", "over_merged", "large_clusters"}, name
