"""Files as other tools write them: each is read right, refused with its remedy, or read with a notice."""

import csv
import io
import json
import random
import re

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import InputError, audit
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.known_layouts import ALIGNMENT, GOLD, LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.model import PairGold
from tests.helpers import ROOT, assert_holds


def lines(table):
    """Rows are written with ` / ` between them."""
    return table.replace(" / ", "\n") + "\n"


def saved_otherwise(table, seed):
    """The table with its columns in another order, its header in another case, and another separator."""
    rng, rows = random.Random(seed), list(csv.reader(lines(table).splitlines()))
    if not seed:
        return lines(table)
    order = sorted(range(len(rows[0])), key=lambda at: rng.random() if rows[0][at] else at - 9)
    rows[0] = [rng.choice([str.upper, str.title, str.lower])(name) for name in rows[0]]
    text = io.StringIO()
    csv.writer(text, delimiter=";\t|"[seed % 3]).writerows([row[at] for at in order] for row in rows)
    return text.getvalue()


def codes(summary):
    return [notice["code"] for notice in summary["notices"]]


def said(summary):
    return " ".join(notice["message"] for notice in summary["notices"])


SPLINK = "match_weight,match_probability"
LOG_TABLES = [
    ("stable ids", "record,id / a,1 / b,1 / c,2", {"records": 3, "clusters": 2}),
    ("pairs", "left,right,isMatch / a,b,true / b,c,false", {"accepted": 1}),
    ("pairs", "left,right,similarity / a,b,0.9 / b,c,0.1", {"accepted": 1}),
    ("pairs", "left,right,score,dataset_left,dataset_right / 1,2,1,a,b / 2,3,1,a,b", {"records": 4}),
    ("pairs", "left,right,match / a,b,MATCH / b,c,POSSIBLE_MATCH / c,d,NO_MATCH", {"accepted": 1, "skipped": 1}),
    ("pairs", "left,right,matchResult / a,b,Match / a,b,unsure", {"clusters": 1, "skipped": 1}),
    ("pairs", "left,right,score,match / a,b,0.9, / b,c,NA,no / c,d,,1E+00", {"decisions": 3, "accepted": 2}),
    ("pairs", "left_id,right_id,label / a,b,1 / b,c,0", {"accepted": 1}),
    ("pairs", "id_left,id_right,label,note / a,b,1,seen 2x / b,c,0,", {"accepted": 1}),
    ("pairs", "id_left,id_right,score / a,b,0.9 / b,c,0.1", {"accepted": 1}),
    ("member lists", 'MatchId,ProfileIds / m1,"[""p1"", ""p2""]" / m2,[]', {"records": 2, "clusters": 1, "skipped": 1}),
    ("pairs", ",left,right,score / 0,a,b,0.9", {"accepted": 1}),
    (
        "Splink pairs",
        f"{SPLINK},src_l,src_r,unique_id_l,unique_id_r / 9,0.99,a,b,1,2 / 9,0.99,a,b,2,3",
        {"records": 4, "clusters": 2},
    ),
    (
        "Splink pairs",
        f"{SPLINK},source_dataset_l,source_dataset_r,pid_l,pid_r / 9,0.99,a,b,1,2 / -9,0.01,a,b,2,3",
        {"records": 4, "accepted": 1},
    ),
    (
        "Splink pairs",
        f"{SPLINK},ref_l,ref_r,tax_id_l,tax_id_r,gamma_tax_id,source_l,source_r,gamma_source / 9,1,a,b,7,7,1,x,y,0"
        " / 9,1,b,c,7,7,1,x,y,0",
        {"records": 3, "clusters": 1},
    ),
    ("Magellan", "_id,ltable_id,rtable_id,predicted / 0,a1,b1,1 / 1,a2,b1,0", {"records": 3, "accepted": 1}),
    ("recordlinkage", ",,0 / a,b,0.9", {"decisions": 1, "accepted": 1}),
    ("recordlinkage", "Unnamed: 0,Unnamed: 1,probability / a,b,0.9 / b,c,0.1", {"records": 3, "accepted": 1}),
    ("recordlinkage", "rec_id_1,rec_id_2,0 / a,b,0.9 / b,c,0.2", {"records": 3, "accepted": 1}),
    ("assignments", ",cluster / a,1 / b,1", {"records": 2, "clusters": 1}),
    ("assignments", "record,cluster / a,1 / b,1 / c, / d, / b,", {"records": 4, "clusters": 4}),
    ("Splink clusters", "cluster_id,unique_id,src,time / x,1,a,noon / x,1,b,noon / y,2,a,noon", {"records": 3}),
    (
        "dedupe",
        "Cluster ID,Link Score,source file,unique_id / 0,0.9,a.csv,1 / 0,0.9,b.csv,2 / 1,0.8,a.csv,2 / 1,0.8,b.csv,3",
        {"records": 4, "clusters": 2},
    ),
    ("dedupe", "Cluster ID,confidence_score,Id,name / 0,0.9,a,x / 0,0.9,b,y / 1,1.0,c,z", {"clusters": 2}),
    ("Zingg", "z_minScore,z_maxScore,z_cluster,id / 0,1,7,a / 0,1,7,b / 0,0,8,c", {"clusters": 2}),
    ("Zingg", "z_score,ZINGG_ID,id,z_source / 1,u,1,crm / 1,u,1,web", {"records": 2, "clusters": 1}),
    (
        "Senzing",
        "RESOLVED_ENTITY_ID,RELATED_ENTITY_ID,MATCH_LEVEL,DATA_SOURCE,RECORD_ID / 1,0,0,S,a / 1,0,1,S,b / 1,2,3,S,c"
        " / 2,0,0,S,c / 2,0,1,S,d / 2,1,3,S,a",
        {"largest_cluster": 2, "clusters": 2, "skipped": 2},
    ),
    (
        "SSSOM",
        "subject_id,predicate_id,object_id,object_type,object_label,confidence / a,skos:exactMatch,b,owl class,B,0.2"
        " / c,skos:exactMatch,,rdfs literal,tea,1 / d,skos:exactMatch,tea,rdfs literal,tea,1",
        {"records": 2, "accepted": 1, "skipped": 2},
    ),
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("layout", "table", "expected"), LOG_TABLES, ids=[case[0] for case in LOG_TABLES])
def test_logs_of_other_tools(file, layout, table, expected, seed):
    found = audit(file("log.csv", saved_otherwise(table, seed))).to_dict()
    assert_holds(found, expected | {"notices": []})
    assert [info["layout"] for info in found["inputs"]] == [layout]


def described(gold):
    """Entities as `a,b c,d`; pairs as `a=b c!d`, followed by `only` if they are exhaustive."""
    if isinstance(gold, PairGold):
        pairs = [f"{a}{'=' if same else '!'}{b}" for a, b, same in zip(gold.left, gold.right, gold.match, strict=True)]
        return " ".join(pairs + ["only"] * gold.exhaustive)
    groups = pd.Series(gold.records.to_pylist()).groupby(gold.entity).agg(",".join)
    return " ".join(sorted(groups))


GOLD_TABLES = [
    ("labelled pairs", "left,right,gold / a,b,1 / c,d,0", "a=b c!d"),
    ("labelled pairs", "_id,ltable.id,rtable.id,label / 0,a,b,1 / 1,c,d,unsure", "a=b"),
    ("matching pairs", "left,right,note / a,b,seen twice / b,c,", "a=b b=c only"),
    ("matching pairs", "left,right,score / a,b,1 / c,d,0", "a=b c!d"),
    ("labelled pairs", "left_id,right_id,label / a,b,1 / c,d,0", "a=b c!d"),
    ("labelled pairs", "id_left,id_right,label / a,b,1 / c,d,0", "a=b c!d"),
    ("labelled pairs", "left,right,judgement / a,b,positive / a,c,negative", "a=b a!c"),
    ("member lists", 'members,cluster / "[""a"", ""b""]",1 / "[""c""]",2', "a,b c"),
    ("recordlinkage", "rec_id_1,rec_id_2 / a,b", "a=b only"),
    ("Splink labels", "pid_l,pid_r,clerical_match_score / a,b,0.9 / c,d,0.1", "a=b c!d"),
    ("Zingg labels", "z_cluster,z_isMatch,id / p1,1,a / p1,1,b / p2,0,c / p2,0,d / p3,2,e / p3,2,f", "a=b c!d"),
    ("AWS Glue labels", "labeling_set_id,label,id / s1,A,a / s1,A,b / s2,A,c / s2,A,d", "a,b c,d"),
    ("AWS Glue labels", "labeling_set_id,label,id / s1,A,a / s1,A,b / s2,B,b / s2,B,c / s2,A,d", "a,b,c d"),
    ("Senzing", "RESOLVED_ENTITY_ID,RELATED_ENTITY_ID,RECORD_ID / 1,0,a / 1,2,b / 2,0,b / 2,1,a", "a b"),
    ("SSSOM", "subject_id,predicate_id,object_id,confidence / a,skos:exactMatch,b,0.1", "a=b only"),
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("layout", "table", "expected"), GOLD_TABLES, ids=[case[0] for case in GOLD_TABLES])
def test_gold_is_read_for_what_it_promises(file, layout, table, expected, seed):
    reading = ReadContext()
    assert described(read_gold(file("gold.csv", saved_otherwise(table, seed)), reading)) == expected
    assert ([info.layout for info in reading.notices.inputs], reading.notices.all) == ([layout], ())


@pytest.mark.parametrize("catalogue", [LOGS, GOLD])
def test_each_layout_has_a_line_in_the_docs_with_the_columns_that_it_needs(catalogue):
    text = (ROOT / "docs/formats.md").read_text("utf-8")
    for known in (ALIGNMENT, *catalogue.known):
        rows = re.findall(rf"^\| {known.name} \|(.*)", text, re.MULTILINE | re.IGNORECASE)
        names = {re.sub(r"[^\w*]|_", "", name).lower() for name in re.findall("`(.+?)`", "".join(rows))}
        for choices in known.needed.values():
            assert names & set(choices.replace("_", "").split("|")), (known.name, choices)


def test_each_tool_has_a_test():
    tested = {case[0] for case in LOG_TABLES + GOLD_TABLES} | {"sample sheet"}  # which has a round trip of its own
    assert {known.name for known in (*LOGS.known, *GOLD.known) if not known.native} - {"entities"} <= tested


DOUBTS = [
    ("left,right,score,Prediction / a,b,0.9,0", "unused_column", "'Prediction' looks like a match", "match="),
    ("left,right,match,jaro_sim / a,b,1,0.2", "unused_column", "--columns score=NAME", "score="),
    ("left,right,score,probability / a,b,1,0.2", "unused_column", "'probability' looks like a score", "score=score"),
    ("left,right,score,origin_l,origin_r / a,b,1,x,y", "unused_column", "left_source=NAME", "left_source="),
    ("record,cluster,Source System / a,1,x", "unused_column", "looks like a source", "source="),
    ("z_cluster,z_isMatch,id / p1,0,a / p1,0,b", "unused_column", "'z_isMatch'", "match="),
    ("z_cluster,customer_id,name / 1,a,x / 1,b,y", "guessed_column", "'customer_id'", "record=customer_id"),
    ("z_cluster,id / 1,a / 1,b / 2,a / 2,c / 3,a / 3,c", "record_in_several_clusters", "2 records are", None),
    ("record,cluster / a,-1 / b,-1", "noise_cluster", "'-1'", None),
    ("left,right,score,match / a,b,0.9,NULL / a,c,1,1", "no_verdict", "'NULL'", "match="),
    ("left,right,score / a,b, / b,c,", "no_scores", "--columns score=NAME", None),
    ("left,right,score / 1,1,0.9 / 2,3,0.9", "two_tables", "--sides", "left_source="),
    ("left,right,score,segment / a,b,1,New York / c,d,1,newyork", "similar_segments", "'New York' and 'newyork'", None),
]


@pytest.mark.parametrize(("table", "code", "words", "remedy"), DOUBTS, ids=[case[2] for case in DOUBTS])
def test_a_doubt_is_named_until_the_user_settles_it(cli, file, table, code, words, remedy):
    result = cli("replay", path := file("log.csv", lines(table)), "--json")
    assert set(codes(result.json)) == {code}
    assert words in said(result.json)
    assert words in result.err
    if remedy:
        assert codes(cli("replay", path, "--json", "--columns", remedy).json) == []


@pytest.mark.parametrize(
    ("table", "code", "expected"),
    [
        ("left,right,checked / a,b,Y / c,d,N", "unused_column", "a=b c=d only"),
        ("left,right,score / a,b,0.9 / c,d,0.1", "unused_column", "a=b c=d only"),
        ("left,right,match / a,b,1 / c,d, / e,f,NA", "unlabelled_gold", "a=b"),
        ("left,right / 1,1 / 2,3", "two_tables", "2=3 only"),
        ("record,entity / a,1 / b,NA / c,NA", "unlabelled_gold", "a"),
    ],
)
def test_doubts_about_gold(file, table, code, expected):
    reading = ReadContext()
    assert described(read_gold(file("gold.csv", lines(table)), reading)) == expected
    assert [notice.code for notice in reading.notices.all] == [code]


@pytest.mark.parametrize("word", ["NA", "NaN", "NULL", "None", "null", "\\N"])
def test_a_word_for_no_cluster_leaves_the_record_alone(file, word):
    found = audit(file("log.csv", lines(f"record,cluster / a,1 / b,1 / c,{word} / d,{word} / e,"))).to_dict()
    assert (found["records"], found["clusters"], codes(found)) == (5, 4, ["no_cluster"])


def test_a_null_cluster_in_a_frame_or_in_json(file):
    frame = pd.DataFrame({"record": list("abcd"), "cluster": [1, 1, None, None]})
    for source in (frame, file("log.jsonl", frame.to_json(orient="records", lines=True))):
        assert_holds(audit(source).to_dict(), {"records": 4, "clusters": 3, "notices": []})


def test_columns_sets_only_the_roles_that_it_names(file):
    table = (
        f"{SPLINK},source_dataset_l,source_dataset_r,pid_l,pid_r,city_l,city_r / 9,0.99,a,b,1,2,x,x / -9,0,a,b,2,3,x,y"
    )
    for ends in ({"left": "pid_l", "right": "pid_r"}, {"left": "pid_r", "right": "pid_l"}):
        found = audit(file("log.csv", lines(table)), columns=ends, gold=file("g.csv", "record,entity\na:1,1\nb:2,1\n"))
        assert (found.records, found.accepted, found.gold.ed) == (4, 1, {1: 1})
    glue = file("glue.csv", lines("labeling_set_id,label,key / s1,A,a / s2,A,b"))
    assert described(read_gold(glue, ReadContext({"record": "key", "entity": "label"}))) == "a b"


def test_splink_is_read_by_the_order_of_its_columns_where_their_names_say_nothing(file):
    rows = " / 9,0.99,a,b,1,2 / 9,0.99,a,b,2,3"
    found = audit(file("log.csv", lines(f"{SPLINK},who_l,who_r,unique_id_l,unique_id_r{rows}"))).to_dict()
    assert (found["records"], codes(found)) == (4, [])
    found = audit(file("log.csv", lines(f"{SPLINK},person_l,person_r,age_l,age_r{rows}"))).to_dict()
    assert (found["records"], codes(found)) == (2, ["guessed_column"])


def test_inputs_say_how_each_file_was_read(file):
    log, gold = file("log.csv", "Left,note,RIGHT,p\na,x,b,1\n"), file("gold.csv", "record,entity\na,1\n")
    found = {info["path"]: info for info in audit(log, gold=gold, columns={"score": "P"}).to_dict()["inputs"]}
    columns = {"left": "Left", "right": "RIGHT", "score": "p"}
    assert_holds(found[str(log)], {"layout": "pairs", "columns": columns, "ignored_columns": ["note"]})
    assert_holds(found[str(gold)], {"role": "gold", "layout": "entities", "ignored_columns": []})


CHAIN = "left,right\n" + "".join(f"{n},{n + 1}\n" for n in range(60))


def test_two_tables_that_are_numbered_alike(cli, file):
    log = file("log.csv", CHAIN)
    assert "give --sides A,B" in said(cli("replay", log, "--json").json)
    found = cli("replay", log, "--json", "--sides", "A,B", "--gold", log).json
    assert_holds(found, {"clusters": 60, "alerts": [], "decision_accuracy": {"tp": 60, "fp": 0}})
    assert "two_tables" not in codes(found)
    turned = file("gold.csv", "left,right\n1,0\n")
    assert audit(log, sides="A,B", gold=turned, gold_sides=["B", "A"]).to_dict()["decision_accuracy"]["tp"] == 1
    assert cli("replay", log, "--sides", "A").status == 2


def test_ids_that_name_their_side_keep_it(file):
    repair = file("repair.jsonl", '{"left": "B:1", "right": "A:0", "match": false}\n{"op": "delete", "left": "B:2"}\n')
    found = audit([file("log.csv", CHAIN), repair], sides=["A", "B"])
    assert (found.records, found.clusters) == (119, 61)


def test_two_tables_in_no_order_are_noticed():
    rng = random.Random(1)
    found = audit(pd.DataFrame({"left": rng.sample(range(500), 100), "right": rng.sample(range(500), 100), "score": 1}))
    assert codes(found.to_dict()) == ["two_tables"]


def test_one_table_with_numbers_for_ids_raises_no_doubt():
    pairs = [(n + a, n + b) for n in range(0, 300, 3) for a, b in ((0, 1), (1, 2), (0, 2))]
    assert audit(pd.DataFrame(pairs, columns=["left", "right"]).assign(score=0.9)).to_dict()["notices"] == []


@pytest.mark.parametrize("separator", "|,;\t ")
def test_files_with_no_header(cli, file, separator):
    log, gold = file("log.txt", "1|2\n2|3\n".replace("|", separator)), file("gold.txt", f"# labels\n1{separator}x\n")
    assert "--header left,right" in cli("replay", log).err
    assert "--gold-header" in cli("replay", log, "--header", "left,right", "--gold", gold).err
    found = cli(
        "replay", log, "--json", "--header", "left,right", "--gold", gold, "--gold-header", "record,entity"
    ).json
    assert_holds(found, {"decisions": 2, "records": 3, "gold": {"records": 1, "unseen": 0}})


def test_a_given_header_that_the_file_has_too_is_no_row(file):
    assert audit(file("log.csv", "Left,Right\na,b\n"), header=["left", "right"]).records == 2
    assert audit(file("log.csv", "# a comment\n#1,#2\n"), header=["left", "right"]).records == 2


def test_a_workbook_with_no_header_and_a_decimal_comma_in_a_text_cell(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b", "1,5"], ["b", "c", 0.5]):
        book.active.append(row)
    book.save(path := tmp_path / "log.xlsx")
    assert audit(path, header="left,right,score", threshold=1.5).accepted == 1
    book.active.append(["c", "d", "1,500"])
    book.save(path)
    with pytest.raises(InputError, match="row 3: score '1,500'"):
        audit(path, header="left,right,score", threshold=1.5)


def test_an_unnamed_index_in_a_frame_and_in_parquet(tmp_path):
    frame = pd.Series([0.9, 0.1], pd.MultiIndex.from_tuples([("a", "b"), ("b", "c")])).to_frame()
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, tmp_path / "log.parquet"):
        assert_holds(audit(source).to_dict(), {"records": 3, "accepted": 1})


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_folder_names_are_columns(file, tmp_path, kind):
    for folder, left, right in (("match=true/segment=a%2Fb", "a", "b"), ("match=false/segment=a%2Fb", "b", "c")):
        frame, part = pd.DataFrame({"left": [left], "right": [right]}), file(f"log/{folder}/part-0.{kind}", "")
        getattr(frame, f"to_{kind}")(
            part, **{"orient": "records", "lines": True} if kind == "json" else {"index": False}
        )
    found = audit(tmp_path / "log").to_dict()
    assert_holds(found, {"decisions": 2, "accepted": 1, "notices": []})
    assert [(info["path"], *info["columns"]) for info in found["inputs"]] == [
        (str(tmp_path / "log"), "left", "right", "match", "segment")
    ]
    assert audit(tmp_path / "log/match=false").accepted == 0


def test_a_table_partitioned_by_cluster_with_a_null_partition(tmp_path):
    table = pa.table({"record": list("abcd"), "cluster": [1, 1, None, None]})
    pq.write_to_dataset(table, tmp_path / "log", ["cluster"])
    assert audit(tmp_path / "log").clusters == 3


@pytest.mark.parametrize(
    ("kind", "mark", "given"),
    [
        ("Delta", "t/_delta_log/0.json", "t"),
        ("Delta", "t/_delta_log/0.json", "."),
        ("Delta", "t/data/_delta_log/0.json", "t/data/day=1"),
        ("Iceberg", "t/metadata/v1.metadata.json", "t"),
        ("Iceberg", "t/metadata/00001-a.metadata.json", "t/data"),
    ],
)
def test_a_versioned_table_is_never_read_as_loose_parts(cli, file, tmp_path, kind, mark, given):
    file(mark, "{}")
    pq.write_table(pa.table({"left": ["a"], "right": ["b"]}), file("t/data/day=1/part-0.parquet", ""))
    result = cli("replay", tmp_path / given)
    assert (result.status, f" {kind} table" in result.err) == (2, True)


ENTITIES = [
    {
        "RESOLVED_ENTITY": {"ENTITY_ID": n, "RECORDS": [{"DATA_SOURCE": "S", "RECORD_ID": each} for each in records]},
        "RELATED_ENTITIES": [{"ENTITY_ID": 3 - n, "RECORDS": [{"DATA_SOURCE": "S", "RECORD_ID": related}]}],
    }
    for n, records, related in ((1, "ab", "c"), (2, "cd", "a"))
]
DOCUMENTS = {
    "lines": lambda items: "".join(json.dumps(item) + "\n" for item in items),
    "array": json.dumps,
    "indented array": lambda items: json.dumps(items, indent=2),
    "indented objects": lambda items: "\n".join(json.dumps(item, indent=2) for item in items),
}


@pytest.mark.parametrize("form", DOCUMENTS)
def test_json_in_every_form(file, monkeypatch, form):
    monkeypatch.setattr("er_monitor.inputs.sources.files.READ_BYTES", 16)
    pairs = file("pairs.json", DOCUMENTS[form]([{"left": "é", "right": 9007199254740993}, {"left": "c"}]))
    found = audit(pairs, gold=file("gold.json", DOCUMENTS[form]([{"record": 9007199254740993, "entity": 1}])))
    assert (found.decisions, found.records, found.gold.unseen) == (1, 3, 0)
    export = file("senzing.json", DOCUMENTS[form](ENTITIES))
    assert_holds(audit(export, gold=export).to_dict(), {"records": 4, "ec": {"1": 2}, "notices": []})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"left": "a"},\n{"left": "b"}', "never closed"),
        ('[{"left": "a"},\n{"left": b}]', "line 2: this is not JSON"),
        ('[{"left": "a"}, {"rite": "b"}]', "object 2: an id is missing"),
        (pd.DataFrame({"left": ["a"], "right": ["b"]}).to_json(), 'orient="records"'),
        ('{"left": "a"}\n'.encode("utf-16"), "--encoding utf-16"),
        ('{"left": "a"}\n'.encode("utf-16-be"), "--encoding utf-16"),
    ],
)
def test_json_that_cannot_be_read(file, text, cause):
    with pytest.raises(InputError, match=cause):
        audit(file("log.json", text))


def test_the_cells_of_an_alignment_are_its_verdicts(data):
    path = data / "oaei/conference/Lily/cmt-confof.rdf"
    assert (audit(path).accepted, audit(path, threshold=0.5).accepted) == (5, 0)


def test_choices_in_any_case(file):
    log, gold = file("log.csv", "left,right,score\na,b,1\n"), file("gold.csv", "record,entity\na,1\nb,1\n")
    assert audit(log, gold=gold, sampling="ENTITIES").to_dict() == audit(log, gold=gold, sampling="entities").to_dict()


@pytest.mark.parametrize(("name", "threshold"), [("febrl4", 0.78), ("abt_buy", 0.7), ("affiliations", 0.85)])
def test_real_logs_need_no_flag_and_raise_no_doubt(data, name, threshold):
    found = audit(data / f"logs/{name}.csv.gz", gold=data / f"labels/{name}.csv.gz", threshold=threshold).to_dict()
    assert (found["invalid"], found["notices"]) == (0, [])


def test_real_files_of_splink_and_sssom_raise_no_doubt(data):
    for path in (*data.glob("native/*"), *data.glob("oaei/sssom/*.tsv")):
        assert set(codes(audit(path).to_dict())) <= {"no_events"}, path.name
