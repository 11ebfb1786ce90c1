"""What is read depends on the rows alone, wherever the reads end; and no row or field goes where it should not."""

import csv
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import InputError, Monitor, audit
from er_monitor.inputs.conflicting_labels import RepeatedRecordCheck
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.csv_quoting import Quoting
from er_monitor.inputs.formats.text_parser import TextParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.files import read_chunks
from er_monitor.notices import Notices
from tests.helpers import assert_holds


def present(row):
    return {key: value for key, value in row.items() if value is not None and value == value}


def outcome(batches):
    """Events, with the fields that they carry; invalid events; and the count of skipped rows."""
    events, invalid, skipped = [], [], 0
    for batch in batches:
        own = [present(event) for event in batch.events.to_arrow().to_pylist()]
        for each in batch.fields.to_pylist() if batch.fields else ():
            own[each["row"]][each["record"]] = present(each["fields"])
        invalid += [(bad.origin, bad.cause, len(events) + bad.after) for bad in batch.invalid]
        events, skipped = events + own, skipped + batch.skipped
    return events, invalid, skipped


def read_in_pieces(text, sizes):
    reading = ReadContext(fields=None)
    parser, stream = TextParser("log", LOGS, reading), io.BytesIO(text.encode())
    batches = []
    while data := stream.read(sizes()):
        batches += [to_batch(chunk, reading) for chunk in parser.feed(data)]
    batches += [to_batch(chunk, reading) for chunk in parser.feed(b"", final=True)]
    return *outcome(batches), sorted(notice.message for notice in reading.notices.all)


OBJECTS = [
    {"left": "a", "right": "b", "score": 0.9},
    {"left": "a", "right": "c", "score": None},
    {"left": "a", "right": "d"},
    {"left": "a", "right": "e", "confidence": 0.1, "rule": "email"},
    {"Left": "f", "Right": "g", "match": False},
    {"left": "f", "right": "h", "match": "unsure"},
    {"left": "a", "right": None},
    {"left": "a", "fields": {"born": "1970-01-01", "age": 7}},
    {"left": "a", "right": "b", "match": True, "fields": {"name": "x"}},
    {"op": "delete", "left": "a"},
    {"op": "delete", "record": "b"},
    {"record": "a", "cluster": "k"},
    {"record": "a", "cluster": None, "source": "s"},
    {"record": "a"},
    {"unique_id": "a", "cluster_id": "k"},
    {"unique_id_l": "a", "unique_id_r": "b", "match_probability": 0.2, "city_l": "x", "city_r": "y", "match_key": 1},
    {"subject_id": "a", "predicate_id": "skos:closeMatch", "object_id": "b"},
    {"subject_id": "a", "predicate_id": "skos:exactMatch", "object_id": "b"},
    {},
]


@pytest.mark.parametrize("seed", range(60))
def test_json_lines_that_mix_layouts_read_alike_in_blocks_of_any_size(seed):
    rng = random.Random(seed)
    text = "".join(json.dumps(item) + "\n" for item in rng.choices(rng.sample(OBJECTS, rng.randint(2, 5)), k=12))
    by_line = read_in_pieces(" " + text.replace("\n{", "\n {"), lambda: 20)  # a space rules out the bulk parser
    assert read_in_pieces(text, lambda: 10_000) == by_line
    assert read_in_pieces(text, lambda: rng.randint(1, 200)) == by_line


def test_each_json_object_keeps_its_own_layout():
    events, invalid, skipped, _ = read_in_pieces("".join(json.dumps(item) + "\n" for item in OBJECTS), lambda: 10_000)
    assert (len(events), [bad[0] for bad in invalid], skipped) == (14, [f"log, line {n}" for n in (2, 14, 19)], 2)


NOTES = ["x", '"Big Al', 'Slim"', '"a, b"', '"two\nlines"', '5" disk', '""', '"say ""hi"""', ' "pad"', '"a"b', ""]


@pytest.mark.parametrize("seed", range(60))
def test_csv_with_any_quotes_reads_alike_in_blocks_of_any_size(seed):
    rng = random.Random(seed)
    notes, scores = rng.sample(NOTES, 3), rng.choice([["0.9"], ["0.9", ""]])
    rows = [f"a{n},b{n},{rng.choice(scores)},{rng.choice(notes)}\n" for n in range(9)]
    text = "left,right,score,note\n" + "".join(rows)
    assert read_in_pieces(text, lambda: rng.randint(1, 60)) == read_in_pieces(text, lambda: 10_000)


@pytest.mark.parametrize("seed", range(10))
def test_whatever_a_csv_writer_writes_is_read_back(seed):
    rng, text = random.Random(seed), io.StringIO()
    rows = [["".join(["x", *rng.choices('a ,"\n', k=rng.randrange(5)), end]) for end in "lrn"] for _ in range(40)]
    csv.writer(text, quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])).writerows([["left", "right", "n"], *rows])
    events = read_in_pieces(text.getvalue(), lambda: rng.randint(20, 400))[0]
    assert [[event["left"], event["right"]] for event in events] == [row[:2] for row in rows]


def test_the_quick_check_of_quotes_equals_its_definition():
    def simple(text):
        within = False
        for before, byte in zip("\n" + text, text, strict=False):
            if (within and byte == "\n") or (byte == '"' and not within and before not in ',\n"'):
                return False
            within ^= byte == '"'
        return True

    rng, quoting = random.Random(1), Quoting(",")
    texts = [
        "".join(rng.choices(['"a,b",', "xx,", "\n", '"', "y"], [20, 20, 9, 1, 1], k=40)) + "\n" for _ in range(500)
    ]
    assert [quoting.is_simple(text.encode()) for text in texts] == list(map(simple, texts))
    assert 50 < sum(map(simple, texts)) < 450


def with_notes(first, second, gap=1000):
    notes = ["x"] * 10 + [first] + ["x"] * gap + [second] + ["x"] * 10
    return "left,right,score,note\n" + "".join(f"a{n},b{n},0.9,{note}\n" for n, note in enumerate(notes))


@pytest.mark.parametrize("second", ['"Slim', 'Slim"', '"a, b"', "x"])
def test_stray_quotes_in_an_unused_column_cost_no_row(file, second):
    found = audit(file("log.csv", with_notes('"Big Al', second))).to_dict()
    assert (found["position"], [notice["code"] for notice in found["notices"]]) == (1022, ["stray_quote"])
    assert "line 12" in found["notices"][0]["message"]


def test_a_few_rows_within_quotes_are_a_field_and_a_doubt(file):
    found = audit(file("log.csv", with_notes('"Big Al', 'Slim"', gap=2))).to_dict()
    assert (found["position"], [notice["code"] for notice in found["notices"]]) == (21, ["rows_in_field"])


def test_true_fields_of_several_lines_raise_no_doubt(file):
    text = with_notes('"1 High St,\nLondon, UK\n\nN1"', '"' + "a line, and more\n" * 50 + '"')
    assert_holds(audit(file("log.csv", text)).to_dict(), {"position": 1022, "notices": []})


def test_stray_quotes_in_an_id_cost_only_their_rows(file):
    text = with_notes("x", "x").replace("\na10,", '\n"a10,').replace("\na900,", '\n"a900,')
    assert_holds(audit(file("log.csv", text), on_invalid="skip").to_dict(), {"position": 1020, "invalid": 2})


@pytest.mark.parametrize(
    "text",
    [
        'left, right, note\n"a", "b", "x, y"\n"b", "c", z\n',
        'left,right,note\na,b,"say \\"x, y\\""\nb,c,z\n',
        "left,right\na,b\nleft,right\nb,c\n",
        "left,right,\na,b\nb,c\n",
    ],
    ids=["spaces before quotes", "backslashes", "joined files", "a header with an empty end"],
)
def test_more_ways_to_write_csv(text):
    events, invalid, *_ = read_in_pieces(text, lambda: 1000)
    assert ([event["left"] + event["right"] for event in events], invalid) == (["ab", "bc"], [])


def test_a_blank_score_among_scores(cli, file):
    after, before = (
        file(f"{n}.csv", f"left,right,score\n{rows}\n") for n, rows in enumerate(["a,b,1\nb,c,", "b,c,\na,b,1"])
    )
    assert_holds(audit(after, on_invalid="skip").to_dict(), {"accepted": 1, "invalid": 1})
    stopped = cli("replay", before)
    assert (stopped.status, f"the score is empty in {before}, line 2" in stopped.err) == (2, True)
    assert "no_scores" in [notice["code"] for notice in audit(before, on_invalid="skip").to_dict()["notices"]]


def test_a_blank_score_is_judged_by_earlier_batches_too():
    monitor = Monitor()
    monitor.add(left="a", right="b", score=0.9)
    monitor.add(left="a", right="c", score=None)  # Python's way to give none
    with pytest.raises(InputError, match="score is empty"):
        monitor.extend(pa.table({"left": ["b"], "right": ["c"], "score": pa.array([None], pa.float64())}))
    assert [notice["code"] for notice in monitor.snapshot().to_dict()["notices"]] == ["no_scores"]


@pytest.mark.parametrize("seed", range(5))
def test_records_in_several_clusters_are_counted_across_batches(seed):
    rng, listing, notices, labels = random.Random(seed), RepeatedRecordCheck(), Notices(), {}
    for _ in range(30):
        rows = [
            (f"{'r' * (n % 20)}{n}", f"cluster {n + (rng.random() < 0.1)}")
            for n in rng.choices(range(500), k=rng.randint(1, 60))
        ]
        listing.check(*map(pa.array, zip(*rows, strict=True)), "log", notices)
        for record, label in rows:
            labels.setdefault(record, set()).add(label)
    (notice,) = notices.all
    assert f"log: {sum(len(each) > 1 for each in labels.values())} records" in notice.message


def batches_of(source, fields):
    reading = ReadContext(fields=fields)
    return [to_batch(chunk, reading) for chunk in read_chunks(source, LOGS, reading)]


def test_splink_carries_fields_and_rules(file, tmp_path):
    text = "unique_id_l,unique_id_r,match_probability,City_l,City_r,tf_city_l,tf_city_r,age_l,age_r,match_key\n"
    path = file("log.csv", text + "a,,1,x,x,0,0,1,1,0\na,b,1,Rome,,0,0,7,8,2\n")
    (event,) = outcome(batches_of(path, None))[0]
    assert_holds(event, {"rule": "2", "a": {"City": "Rome", "age": "7"}, "b": {"City": "", "age": "8"}})
    assert outcome(batches_of(path, ["city"]))[0][0]["a"] == {"City": "Rome"}
    assert [batch.fields for batch in batches_of(path, ())] == [None]


def test_a_record_event_carries_fields_in_any_format(file, tmp_path):
    event = {"left": "a", "fields": {"city": "Rome", "age": 7}}
    pq.write_table(pa.Table.from_pylist([event]), tmp_path / "log.parquet")
    as_text = file("log.csv", 'left,fields\na,"{""city"": ""Rome"", ""age"": 7}"\n')
    for source in (file("log.jsonl", json.dumps(event)), tmp_path / "log.parquet", as_text):
        assert outcome(batches_of(source, None))[0][0]["a"] == {"city": "Rome", "age": "7"}


SPLINK = "unique_id_l,unique_id_r,match_probability,name_l,name_r\n"


@pytest.mark.parametrize(
    "text",
    [
        '{"left": "", "fields": {"name": "SECRET"}}',
        '{"left": "a", "fields": {"name": "SECRET"',
        '{"fields": {"name": "SECRET"}}',
        '{"left": {"name": "SECRET"}}',
        '{"left": "a"}\nSECRET"}}',
        '{"name_l": "SECRET", "unique_id_l": "a", ',
        "{\"left\": \"a\"}\n{'left': 'a', 'name_l': 'SECRET'}",
        SPLINK + "a,b,high,SECRET,SECRET",
        SPLINK + "a,b,1,SECRET,SECRET,more",
        SPLINK + 'a,"b,1,SECRET,SECRET',
        SPLINK + "a,b,1,SECRET," + "x" * 2**24,
    ],
    ids=range(11),
)
def test_an_invalid_event_shows_no_field(file, text):
    (invalid,) = (bad for batch in batches_of(file("log.txt", text), None) for bad in batch.invalid)
    assert "SECRET" not in repr(invalid)
