import codecs
import csv
import gzip
import json
import os
import random
import subprocess
from functools import reduce

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import InputError, audit
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.text_parser import TextParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from tests import reference
from tests.helpers import COMMAND, assert_holds, gold_table, random_events, random_gold, write_lines

LOG = "left,right,score\nA,X,0.9\nB,Y,0.8\nB,X,0.4\n"
GOLD = "record,entity\nA,1\nX,1\nB,2\nY,2\n"
TABLE = {"left": ["A", "B", "B"], "right": ["X", "Y", "X"], "score": [0.9, 0.8, 0.4]}

SAVED = {
    "mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "quotes": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n"),
    "title": lambda text: "Export of 1 May, by team\n,,\n" + text,
    "capitals": lambda text: text.upper(),
    "spaces": lambda text: text.replace(",", " , "),
    "no last newline": str.strip,
    "notes": lambda text: text.replace("\n", ',"two\nlines, ""quoted"""\n').replace(
        '"two\nlines, ""quoted"""', "note", 1
    ),
    "stray quote": lambda text: text.replace("\n", ',5" disk\n'),
}


def result_of(source, **options):
    """The summary, less the paths and names of the files."""
    return audit(source, **options).to_dict() | {"inputs": None}


@pytest.fixture
def clean(file):
    return result_of(file("clean.csv", LOG), gold=file("clean-gold.csv", GOLD))


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(file, clean, way):
    assert result_of(file("log.csv", SAVED[way](LOG)), gold=file("gold.csv", SAVED[way](GOLD))) == clean


def test_every_container_gives_one_result(file, clean, tmp_path):
    table = pa.table(TABLE)
    lines = "".join(json.dumps(row) + "\n" for row in table.to_pylist())
    pq.write_table(table.append_column("unused", pa.array([[1], [2], []])), tmp_path / "log.parquet")
    header, *rows = LOG.splitlines(keepends=True)
    for number, row in zip((2, 9, 10), rows, strict=True):
        file(f"parts/part-{number}.csv", header + row)
    file("parts/_SUCCESS", "")
    file("parts/.part-2.csv.crc", b"\0\1")
    sources = [
        file("log.jsonl", lines),
        file("log.txt", lines.upper()),
        file("log.csv.gz", gzip.compress(LOG.encode())),
        file("log.jsonl.zst", pa.compress(lines.encode(), "zstd", asbytes=True)),
        tmp_path / "log.parquet",
        tmp_path / "parts",
        table,
        pd.DataFrame(TABLE).astype({"left": "category"}),
        pl.DataFrame(TABLE),
    ]
    for source in sources:
        assert result_of(source, gold=file("gold.csv", GOLD)) == clean


def test_standard_input_into_a_terminal_that_knows_only_ascii():
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    shown = subprocess.check_output([*COMMAND, "replay", "-"], input=LOG, text=True, env=environment)
    assert "4 records into 2 clusters" in shown


@pytest.mark.parametrize("seed", range(5))
def test_all_kinds_of_event_read_alike_from_json_csv_and_parquet(tmp_path, seed):
    rng = random.Random(seed)
    events, gold = random_events(rng, 200, 20), random_gold(rng, 20)
    for event in events:  # a table cannot tell a decision that has no score from one whose matcher failed
        if event.keys() == {"left", "right"}:
            event["match"] = True
    pd.DataFrame(events).to_csv(tmp_path / "log.csv", index=False)
    pd.DataFrame(events).to_parquet(tmp_path / "log.parquet")
    write_lines(tmp_path / "log.jsonl", events)
    for path in tmp_path.iterdir():
        assert_holds(audit(path, gold=gold_table(gold)).to_dict(), reference.summary(events, gold))


@pytest.mark.parametrize("seed", range(10))
def test_where_reads_end_changes_nothing(seed):
    text = 'title\nleft,right,note\na,b,"x\ny"\n\nc,d,e,f\n"é",g,\n,h,\ni,j,"\n\n"\nk,l,m'.encode()
    rng, parser, at, chunks = random.Random(seed), TextParser("log", LOGS, ReadContext()), 0, []
    while at < len(text):
        chunks += parser.feed(text[at : (at := at + rng.randint(1, 12))])
    batches = [to_batch(chunk, ReadContext()) for chunk in (*chunks, *parser.feed(b"", final=True))]
    assert [name for batch in batches for name in batch.events.left.to_pylist()] == ["a", "é", "i", "k"]
    assert [bad.origin for batch in batches for bad in batch.invalid] == ["log, line 6", "log, line 8"]


GOOD_JSON = '{"left": "a", "right": "b", "score": 0.9}\n\n'
GOOD_CSV = "left,right,score\na,b,0.9\n"
INVALID = [
    (GOOD_JSON, '{"left": "a", "right"', "not JSON"),
    (GOOD_JSON, "[1, 2]", "one JSON object"),
    (GOOD_JSON, '{"left": ' + "[" * 100_000, "nests too deeply"),
    (GOOD_JSON, '{"right": "b"}', "id is missing"),
    (GOOD_JSON, '{"left": " ", "right": "b"}', "left is missing or empty"),
    (GOOD_JSON, '{"left": null, "right": "b"}', "left is missing or empty"),
    (GOOD_JSON, '{"left": ["a"], "right": "b"}', "must be text or a number"),
    (GOOD_JSON, '{"left": "a", "match": true}', "right is missing"),
    (GOOD_JSON, '{"record": "", "cluster": "a"}', "record is missing"),
    (GOOD_JSON, '{"left": "a", "right": "b", "score": null}', "score is empty"),
    (GOOD_JSON, '{"left": "a", "right": "b", "score": NaN}', "not a finite number"),
    (GOOD_JSON, '{"left": "a", "right": "b", "score": 1e999}', "not a finite number"),
    (GOOD_JSON, '{"left": "a", "right": "b", "score": true}', "must be text or a number"),
    (GOOD_JSON, '{"left": "a", "right": "b", "match": "perhaps"}', "neither true nor false"),
    (GOOD_JSON, '{"left": "a", "op": "merge"}', "op 'merge' is unknown"),
    (GOOD_JSON, '{"left": "a", "time": "01/02/2026"}', "ambiguous"),
    (GOOD_JSON, '{"left": "\\ud800"}', "lone surrogate"),
    (GOOD_JSON, '{"left": "\\udc00", "right": "b"}', "lone surrogate"),
    (GOOD_JSON, '{"left": "a", "segment": "\\udc00"}', "lone surrogate"),
    (GOOD_JSON, json.dumps({"left": "x" * 1025}), "over 1 KiB"),
    (GOOD_JSON, json.dumps({"left": "a", "note": "x" * 2**24}), "over 16 MiB"),
    (GOOD_CSV, "a,b,high", "score 'high' is not a finite number"),
    (GOOD_CSV, "a,b,", "score is empty"),
    (GOOD_CSV, "a,b,NA", "not a finite number"),
    (GOOD_CSV, "a,b,inf", "not a finite number"),
    (GOOD_CSV, "a,b,7.5", "give --threshold"),
    (GOOD_CSV, "a,,0.5", "right is missing"),
    (GOOD_CSV, "a,b", "2 fields, but the header has 3"),
    (GOOD_CSV, '"a,b,0.5', "never closed"),
    (GOOD_CSV, "Jos\udce9,b,0.5", "--encoding"),
]


@pytest.mark.parametrize(("start", "line", "cause"), INVALID, ids=[cause for *_, cause in INVALID])
def test_invalid_events_get_file_line_and_cause(cli, file, start, line, cause):
    last = start.strip().splitlines()[-1]
    path = file("log.txt", f"{start}{line}\n{last}\n".encode(errors="surrogateescape"))
    stopped = cli("replay", path, "--json")
    assert (stopped.status, stopped.out) == (2, "")
    assert f"{path}, line 3: " in stopped.err
    assert cause in stopped.err
    assert_holds(cli("replay", path, "--json", "--on-invalid", "skip").json, {"position": 2, "invalid": 1})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.parquet", "text", "cannot be read"),
        ("log.csv.gz", gzip.compress(LOG.encode() * 50, mtime=0)[:-20], "cannot be read"),
        ("log.csv", LOG.encode("utf-16"), "--encoding utf-16"),
        ("log.csv", "id1,id2,p\na,b,1\n", "'id1', 'id2', 'p'. Say which is which: --columns"),
        ("log.csv", "left,rite\na,b\n", "no known layout"),
        ("log.csv", "left,right,Left\na,b,c\n", "two columns"),
        ("log.rdf", "<a>", "not well formed"),
    ],
)
def test_unreadable_files_are_named(cli, file, name, content, cause):
    result = cli("replay", file(name, content))
    assert result.status == 2
    assert cause in result.err


def test_other_encodings_and_column_names(cli, file):
    log = file("log.csv", "Von,Nach,P\nJosé,Zoë,0.9\n".encode("cp1252"))
    gold = file("gold.csv", "id,who\nJosé,1\nZoë,1\n".encode("utf-16"))
    options = (
        "--columns left=von,right=nach,score=p --gold-columns record=id,entity=who --encoding cp1252 "
        "--gold-encoding utf-16"
    )
    assert cli("replay", log, "--gold", gold, "--json", *options.split()).json["ed"] == {"1": 1}


def test_booleans_in_their_usual_spellings(file):
    rows = "".join(
        f"a,b{n},{word}\n" for n, word in enumerate(["TRUE", "yes", "Y", "1", "1.0", "t", "False", "no", "0"])
    )
    assert audit(file("log.csv", "left,right,match\n" + rows)).accepted == 6


@pytest.mark.parametrize(
    "time",
    [
        "2026-01-02T03:00:00Z",
        "2026-01-02 03:00:00",
        "2026-01-02T04:00+01:00",
        "2026/01/02 03:00",
        "2 Jan 2026 03:00",
        "1767322800",
        "1767322800000",
    ],
)
def test_times(file, time):
    assert audit(file("log.csv", f"left,right,time\na,b,\nc,d,{time}\n")).time == 1767322800


def test_a_date_with_slashes_is_read_where_it_can_mean_only_one_day(file):
    for time in ("15/01/2026 13:00", "1/15/2026 1:00 PM"):
        assert audit(file("log.csv", f"left,right,time\na,b,{time}\n")).time == 1768482000


def test_json_numbers_and_dates_as_ids_stay_as_written(file):
    lines = (
        '{"left": 9007199254740993, "right": "2026-01-01"}\n{"left": 123456789012345678901234, "right": "2026-01-02"}\n'
    )
    gold = gold_table("9007199254740993,2026-01-01 123456789012345678901234,2026-01-02")
    assert audit(file("log.jsonl", lines), gold=gold).gold.ed == {1: 2}


@pytest.mark.parametrize("name", ["123.0", "1.23E+15"])
def test_ids_that_became_floats_get_a_message(cli, file, name):
    assert (
        f"'{name}' looks like a number that a spreadsheet"
        in cli("replay", file("log.csv", f"left,right\n{name},5\n")).err
    )


def test_a_float_column_of_ids_is_refused():
    with pytest.raises(InputError, match="floating-point"):
        audit(pd.DataFrame({"left": [1, None], "right": [2, 3]}))


def test_files_as_splink_wrote_them(data):
    native = data / "native"
    assert result_of(native / "splink_link_pairs.csv") == result_of(native / "splink_link_pairs.parquet")
    assert (
        audit(native / "splink_dedupe_pairs.parquet").decisions
        == pq.read_metadata(native / "splink_dedupe_pairs.parquet").num_rows
    )
    assert (
        audit(native / "splink_link_clusters.csv").clusters
        == pd.read_csv(native / "splink_link_clusters.csv").cluster_id.nunique()
    )


@pytest.mark.parametrize(
    ("log", "gold", "lacking"), [("s:A,s:B", "A", "gold's do not"), ("A,B", "s:A", "log's do not")]
)
def test_sources_on_one_side_only_are_pointed_out(cli, file, log, gold, lacking):
    result = cli(
        "replay",
        file("log.csv", f"left,right\n{log}\n"),
        "--gold",
        file("gold.csv", f"record,entity\n{gold},1\n"),
    )
    assert "only 0 of the 1 gold records" in result.err
    assert lacking in result.err


def test_gold_from_a_workbook(file, clean, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Labels"], [], ["Record", "Entity"], ["A", 1], ["X", 1], [], ["B", 2], ["Y", 2]):
        book.active.append(row)
    book.save(tmp_path / "gold.xlsx")
    assert result_of(file("log.csv", LOG), gold=tmp_path / "gold.xlsx") == clean


@pytest.mark.parametrize(
    ("gold", "cause"),
    [
        ("record,entity\nA,1\nA,2", "'A' is under two entities"),
        ("record,entity\nA,1\n\nB,", "line 4: entity is missing"),
        ("record,entity,weight\nA,1,0", "not a positive number"),
        ("record,entity,weight\nA,1,1\nB,1,2", "two weights"),
        ("record,entity\n", "no labels"),
        ("id,person\nA,1", "--gold-columns"),
    ],
)
def test_bad_gold(file, gold, cause):
    with pytest.raises(InputError, match=cause):
        audit(file("log.csv", LOG), gold=file("gold.csv", gold))


def test_labelled_pairs_judge_decisions_but_give_no_ec(file):
    gold = file("gold.csv", "unique_id_l,unique_id_r,clerical_match_score\nX,A,1\nB,X,0\nA,Y,0\n")
    found = audit(file("log.csv", LOG), gold=gold, threshold=0.3).to_dict()
    assert_holds(found, {"ec": {}, "ed": {}, "auc": {"overall": 1.0}})
    assert sorted(found["pair_gold"]["examples"]) == [["A", "Y"], ["B", "X"]]


def alignment(cells, doctype=""):
    body = "".join(
        f'<map><Cell><entity1 rdf:resource="{a}"/><entity2 rdf:resource="{b}"/><relation>{r}</relation></Cell></map>'
        for a, r, b in cells
    )
    return f'{doctype}<rdf:RDF xmlns="urn:alignment#" xmlns:rdf="urn:rdf#"><Alignment>{body}</Alignment></rdf:RDF>'


def test_an_alignment_counts_other_relations_as_skipped(file):
    text = alignment([("&o;a", "=", "b"), ("c", "&gt;", "d")], '<!DOCTYPE r [<!ENTITY o "urn:o#">]>')
    found = audit(file("log.rdf", text), gold=gold_table("urn:o#a,b"))
    assert (found.decisions, found.skipped, found.gold.unseen) == (1, 1, 0)


def test_xml_resolves_no_outside_entity(file):
    doctype = f'<!DOCTYPE r [<!ENTITY x SYSTEM "{file("other.txt", "=").as_uri()}">]>'
    with pytest.raises(InputError, match="outside entity"):
        audit(file("log.rdf", alignment([("a", "&x;", "b")], doctype)))


def test_sssom(file):
    rows = [
        "#curie_map:\t\t",
        "subject_id\tpredicate_id\tpredicate_modifier\tobject_id\tconfidence",
        "a\tskos:exactMatch\t\tb\t",
        "b\towl:equivalentClass\tNot\tc\t0.9",
        "c\tskos:closeMatch\t\td\t0.9",
        "e\tskos:exactMatch\t\tsssom:NoTermFound\t",
    ]
    found = audit(file("log.tsv", "\n".join(rows)))
    assert (found.decisions, found.accepted, found.skipped, found.records) == (2, 1, 2, 3)


def test_published_sssom_samples_are_read(data):
    paths, decisions = sorted((data / "oaei/sssom").glob("*.tsv")), 0
    assert len(paths) == 4
    for path in paths:
        lines = [line for line in path.read_text("utf-8").splitlines() if line.strip() and line[0] != "#"]
        rows = list(csv.DictReader(lines, delimiter="\t"))
        equivalent = [
            row
            for row in rows
            if row["predicate_id"] in ("skos:exactMatch", "owl:equivalentClass")
            and "sssom:No" not in row["subject_id"] + row["object_id"]
        ]
        found = audit(path)
        assert (found.position, found.skipped) == (len(equivalent), len(rows) - len(equivalent)), path.name
        decisions += found.decisions
    assert decisions


TYPED = pa.table(
    {
        "left": [1, 2, 2],
        "right": [3, 4, 3],
        "score": [0.75, 0.5, 0.25],
        "match": [True, True, False],
        "time": pa.array([86_400] * 3, pa.timestamp("s")),
    }
)


@pytest.mark.parametrize(
    ("column", "kinds"),
    [
        ("left", [pa.uint8()]),
        ("left", [pa.decimal128(38, 0)]),
        ("left", [pa.large_string()]),
        ("left", [pa.string(), pa.binary()]),
        ("left", [pa.string(), pa.string_view()]),
        ("left", [pa.string(), pa.dictionary(pa.int8(), pa.string())]),
        ("score", [pa.float32()]),
        ("score", [pa.float16()]),
        ("score", [pa.decimal128(9, 4)]),
        ("score", [pa.string()]),
        ("match", [pa.int8()]),
        ("match", [pa.float64()]),
        ("match", [pa.int8(), pa.decimal128(9, 4)]),
        ("match", [pa.string()]),
        ("time", [pa.timestamp("ns", "Asia/Tokyo")]),
        ("time", [pa.date32()]),
        ("time", [pa.int64()]),
        ("time", [pa.string()]),
    ],
    ids=str,
)
def test_parquet_with_any_fitting_type(tmp_path, column, kinds):
    values = reduce(lambda values, kind: values.cast(kind), kinds, TYPED[column])
    pq.write_table(TYPED.drop(column).append_column(column.title(), values), tmp_path / "log.parquet")
    gold = gold_table("1,3 2,4")
    assert result_of(tmp_path / "log.parquet", gold=gold) == result_of(TYPED, gold=gold)


def test_parquet_from_any_writer(tmp_path):
    TYPED.to_pandas().set_index(["left", "right"]).to_parquet(tmp_path / "indexed.parquet", compression="gzip")
    TYPED.to_pandas().set_axis([7, 5, 9]).to_parquet(tmp_path / "filtered.PARQUET", compression="brotli")
    pl.from_arrow(TYPED).write_parquet(tmp_path / "polars.pq")
    pq.write_table(TYPED, tmp_path / "part-0.snappy.parquet", flavor="spark", row_group_size=1)
    pq.write_table(TYPED, tmp_path / "pandas.parquet.gzip", compression="gzip")
    pq.write_table(TYPED, tmp_path / "pandas.parquet.gz", compression="gzip")
    pq.write_table(TYPED, tmp_path / "000000_0")
    for path in tmp_path.iterdir():
        assert result_of(path) == result_of(TYPED), path.name
