"""What holds a cluster together, by its fields and its rules."""

import random
from itertools import combinations, pairwise

import networkx as nx
import pyarrow as pa
import pytest

from benchmarks.causes import TABLES, plant
from er_monitor import Monitor, audit, explain
from er_monitor.analysis.causes import background
from er_monitor.analysis.explanation.cluster_copy import copy_clusters
from er_monitor.analysis.explanation.explain import ClusterAnalysis
from er_monitor.outputs.pages.causes_page import run_sentences
from er_monitor.outputs.pages.cluster_page import pipeline_change
from tests.helpers import chain, clique, links, monitor_of, table_of, write_lines

PLACEHOLDER = "000-000-0000"
JOINS = {
    "chain": pairwise,
    "star": lambda ids: ((ids[0], each) for each in ids[1:]),
    "clique": lambda ids: combinations(ids, 2),
}


def town(joined=20, shape="chain", entities=200, **extra):
    """Entities of three records. The first records of the first few have a placeholder, which links them.

    `extra` fields are functions of the entity and the record within it.
    """
    rows, events = [], []
    for entity in range(entities):
        events += clique(3, f"e{entity}.", rule="name")
        for n in range(3):
            phone = PLACEHOLDER if entity < joined and n == 0 else f"555-{entity:04}"
            row = {"record": f"e{entity}.{n}", "name": f"first{entity} last{entity}", "born": str(1700 + entity)}
            rows.append(row | {"phone": phone} | {field: value(entity, n) for field, value in extra.items()})
    holders = [f"e{entity}.0" for entity in range(joined)]
    events += [{"left": left, "right": right, "rule": "phone"} for left, right in JOINS[shape](holders)]
    return events, rows


def monitor_with(events, rows, rules=False, **options):
    plain = [{key: value for key, value in event.items() if rules or key != "rule"} for event in events]
    return monitor_of(plain, records=pa.Table.from_pylist(rows) if rows else None, **options)


def named(causes):
    return [(cause["field"], cause["value"]) for cause in causes]


DECOYS = {
    "country": lambda entity, _: "GB" if entity < 20 or entity % 3 else "FR",
    "row": lambda entity, n: str(3 * entity + n),
}


@pytest.mark.parametrize("shape", JOINS)
def test_a_placeholder_is_the_one_cause_and_its_repair_gives_back_the_entities(shape):
    monitor = monitor_with(*town(shape=shape, **DECOYS))
    found = monitor.explain("e3.1")
    (cause,) = found["causes"]
    assert cause == {
        "field": "phone",
        "value": PLACEHOLDER,
        "kind": "value",
        "records": 20,
        "share_inside": pytest.approx(1 / 3),
        "share_elsewhere": 0,
        "links": 190 if shape == "clique" else 19,
        "parts": 20,
        "sizes": [3] * 20,
        "clusters": 1,
    }
    assert monitor.snapshot().to_dict()["causes"] == [cause]
    assert (found["repairs"][0]["recommended"], found["repairs"][0]["sizes"]) == (True, [3] * 20)
    assert {len({member["fields"]["name"] for member in part["members"]}) for part in found["parts"]} == {1}


def test_a_placeholder_that_whole_entities_share_leaves_them_whole():
    events, rows = town()
    rows = [row | {"phone": PLACEHOLDER} if at < 60 else row for at, row in enumerate(rows)]
    (cause,) = monitor_with(events, rows).explain("e0.0")["causes"]
    assert (cause["records"], cause["links"], cause["sizes"]) == (60, 19, [3] * 20)


def test_a_value_that_only_this_cluster_has_ranks_below_the_one_that_its_false_links_share():
    causes = monitor_with(*town(batch=lambda entity, _: "spring" * (entity < 17))).explain("e0.0")["causes"]
    assert named(causes)[0] == ("phone", PLACEHOLDER)


def test_boilerplate_words_are_one_cause():
    events, rows = town()
    for at, row in enumerate(rows):
        row["name"] += " (Holdings Ltd.)" * (row["phone"] == PLACEHOLDER)
        row["phone"] = f"555-{at // 3}"
    (cause,) = monitor_with(events, rows).explain("e0.0")["causes"]
    assert (cause["field"], cause["value"], cause["kind"]) == ("name", "holdings ltd", "word")


@pytest.mark.parametrize("shape", JOINS)
def test_a_placeholder_is_found_in_a_table_of_one_field(shape):
    events, rows = town(shape=shape)
    rows = [{"record": row["record"], "phone": row["phone"]} for row in rows]
    assert named(monitor_with(events, rows).explain("e0.0")["causes"]) == [("phone", PLACEHOLDER)]


def test_a_black_hole_that_is_the_whole_log_has_the_one_cause():
    events, rows = town(entities=20, **DECOYS)
    assert named(monitor_with(events, rows, max_size=10).explain("e0.0")["causes"]) == [("phone", PLACEHOLDER)]


def test_rows_that_the_log_never_names_show_what_is_common():
    _, rows = town(**DECOYS)
    found = monitor_with(town(entities=20)[0], [row | {"phone": ""} for row in rows], max_size=10).explain("e0.0")
    assert (found["size"], found["causes"]) == (60, [])


def test_two_entities_joined_by_a_placeholder_need_no_alert():
    found = monitor_with(*town(joined=2)).explain("e0.0")
    assert (found["alert"], named(found["causes"])) == (None, [("phone", PLACEHOLDER)])


@pytest.mark.parametrize("shape", [chain, clique])
def test_what_one_large_entity_shares_is_no_cause_even_under_an_alert(shape):
    events, rows = town(joined=0, **DECOYS)
    same = {"name": "ann lee", "born": "1950", "phone": "555-9", "country": "GB"}
    rows += [
        {"record": f"r{n}", "row": f"x{n}"} | same | ({"name": "anne lee"} if n % 9 == 0 else {}) for n in range(40)
    ]
    monitor = monitor_with(events + shape(40), rows, max_size=10)
    found = monitor.explain("r0")
    assert found["alert"] and found["causes"] == monitor.snapshot().to_dict()["causes"] == []
    assert monitor.explain("e7.0")["causes"] == []


def test_an_acknowledged_cluster_has_no_cause():
    monitor = monitor_with(*town())
    monitor.acknowledge("e0.0")
    assert monitor.explain("e0.0")["causes"] == monitor.snapshot().to_dict()["causes"] == []


def test_one_cause_of_two_black_holes_is_listed_once():
    events, rows = town(joined=40)
    (cause,) = monitor_with(events + links("e19.0-e20.0", match=False), rows).snapshot().to_dict()["causes"]
    assert (cause["clusters"], cause["records"], cause["links"], cause["parts"]) == (2, 40, 38, 40)
    assert (cause["share_inside"], cause["share_elsewhere"]) == (pytest.approx(1 / 3), 0)


@pytest.mark.parametrize("shape", JOINS)
def test_the_rule_that_made_the_false_links_is_a_cause_with_no_fields(shape):
    (cause,) = monitor_with(town(shape=shape)[0], None, rules=True).explain("e0.0")["causes"]
    assert (cause["field"], cause["value"], cause["kind"], cause["sizes"]) == ("rule", "phone", "rule", [3] * 20)


@pytest.mark.parametrize("with_fields", [False, True])
def test_a_rule_that_is_common_elsewhere_is_a_cause_only_where_it_joins_groups(with_fields):
    events, rows = town()
    rows = [row | {"phone": ""} for row in rows] if with_fields else None
    events = [event | {"rule": "phone"} if 60 <= at < 300 else event for at, event in enumerate(events)]
    assert named(monitor_with(events, rows, rules=True).explain("e0.0")["causes"]) == [("rule", "phone")]
    draw = random.Random(0)
    events = [event | {"rule": draw.choice("ab")} for event in events]
    assert monitor_with(events, rows, rules=True).explain("e0.0")["causes"] == []


def test_a_rule_comes_after_the_value_for_which_it_did_the_linking():
    causes = monitor_with(*town(), rules=True).snapshot().to_dict()["causes"]
    assert named(causes) == [("phone", PLACEHOLDER), ("rule", "phone")]


def test_a_rule_comes_after_its_value_even_if_it_is_the_rarer_of_the_two():
    events, rows = town()
    rows = [row | {"phone": PLACEHOLDER} if at > 60 and at % 90 == 0 else row for at, row in enumerate(rows)]
    causes = monitor_with(events, rows, rules=True).explain("e0.0")["causes"]
    assert named(causes) == [("phone", PLACEHOLDER), ("rule", "phone")]


def test_a_word_that_repeats_a_better_cause_in_its_field_is_left_out():
    events, rows = town()
    for at, row in enumerate(rows):
        if row["phone"] == PLACEHOLDER:
            row["name"] += " holdings ltd" if at < 51 else " holdings"
        row["phone"] = f"555-{at // 3}"
    assert len(monitor_with(events, rows).explain("e0.0")["causes"]) == 1


def test_one_odd_record_is_no_second_entity():
    events, rows = town(joined=2)
    events = [event for event in events if not {event["left"], event["right"]} & {"e1.1", "e1.2"}]
    found = monitor_with(events, rows).explain("e0.0")
    assert (found["size"], found["causes"]) == (4, [])


def test_a_rare_rule_that_links_one_large_entity_is_no_cause():
    events, rows = town(joined=0)
    rows += [{"record": f"r{n}", "name": "ann lee", "born": "1950", "phone": "555-9"} for n in range(40)]
    found = monitor_with(events + chain(40, rule="rare"), rows, rules=True, max_size=10).explain("r0")
    assert found["alert"] and found["causes"] == []


@pytest.mark.parametrize(("shape", "causes"), [(chain, 1), (clique, 0)])
def test_with_one_field_a_value_is_a_cause_only_if_its_holders_are_seldom_linked(shape, causes):
    events, rows = town(joined=0)
    rows = [{"record": row["record"], "phone": row["phone"]} for row in rows]
    rows += [{"record": f"r{n}", "phone": PLACEHOLDER} for n in range(40)]
    assert len(monitor_with(events + shape(40), rows, max_size=10).explain("r0")["causes"]) == causes


def test_a_sample_of_a_large_run_finds_the_same_cause(monkeypatch):
    monkeypatch.setattr(background, "RECORDS_SAMPLED", 200)
    monitor = monitor_with(*town(**DECOYS))
    found = monitor.explain("e0.0")
    assert (named(found["causes"]), found["fields"]) == ([("phone", PLACEHOLDER)], [])
    assert monitor.snapshot().to_dict()["fields"][0]["clusters"] == 181


def test_a_table_of_clusters_has_causes_but_nothing_that_comes_from_its_row_order():
    _, rows = town()
    rows = [row | {"phone": PLACEHOLDER} if at < 45 else row for at, row in enumerate(rows)]
    ids = [row["record"] for row in rows]
    table = table_of([ids[:60], *(ids[at : at + 3] for at in range(60, 600, 3))])
    found = explain(table, "e0.0", records=pa.Table.from_pylist(rows), max_size=10)
    assert (found["hubs"], found["runaway"], found["growth"], found["merges"]) == ([], None, [], [])
    assert [(cause["value"], cause["records"], cause["parts"]) for cause in found["causes"]] == [
        (PLACEHOLDER, 50, None)
    ]


@pytest.mark.parametrize("seed", range(8))
def test_rates_and_conflicts_equal_their_definitions(seed):
    draw = random.Random(seed)
    graph = nx.gnm_random_graph(60, 35, seed)
    rows = [
        {"record": n, "x": draw.choice(["", "a", "A ", "b", f"v{n}"]), "y": f"w{draw.randrange(90)}"} for n in range(70)
    ]
    monitor = monitor_with([{"left": n} for n in graph] + [{"left": a, "right": b} for a, b in graph.edges], rows)
    clusters, rates = list(nx.connected_components(graph)), []
    values = {f: [{rows[n][f].strip().lower() for n in cluster} - {""} for cluster in clusters] for f in "xy"}
    for field, sets in values.items():
        sets = [each for each in sets if each]
        shared = sum(any(each & other for other in sets if other is not each) for each in sets)
        variation = sum(len(each) > 1 for each in sets) / len(sets)
        rates.append({"field": field, "clusters": len(sets), "variation": variation, "homonymy": shared / len(sets)})
    at = max(range(len(clusters)), key=lambda at: len(clusters[at]))
    found = monitor.explain(min(clusters[at]))
    assert found["fields"] == monitor.snapshot().to_dict()["fields"] == rates
    distinct = {field: len(sets[at]) for field, sets in values.items() if len(sets[at]) > 1}
    assert {each["field"]: each["distinct"] for each in found["conflicts"]} == distinct


def test_with_no_fields_there_is_nothing_to_say():
    monitor = Monitor(max_size=3)
    monitor.extend(chain(9))
    found, summary = monitor.explain("r0"), monitor.snapshot().to_dict()
    assert found["causes"] == found["conflicts"] == found["parts"] == summary["causes"] == summary["fields"] == []


def test_the_terminal_and_the_pages_show_values_as_text(cli, tmp_path, visit):
    odd = "<b>[/x]`n/a`"
    events, rows = town()
    rows = [
        {"left": row.pop("record"), "fields": row | {"phone": "", odd: odd * (row["phone"] == PLACEHOLDER)}}
        for row in rows
    ]
    log = write_lines(tmp_path / "log.jsonl", rows + events)
    for command in (("explain", "--record", "e0.0"), ("replay",)):
        assert odd in cli(command[0], log, *command[1:], "--out", tmp_path / command[0]).out
        page = visit((tmp_path / command[0] / "report.html").as_uri(), width=375)
        text = page.inner_text("main")
        assert all(
            words in text for words in (f'likeliest cause is {odd} = "{odd}"', "Conflicts", "first0 last0", "Homonymy")
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert (tmp_path / "explain/explain.json").exists()


@pytest.mark.parametrize(
    ("records", "rules", "words"),
    [
        ("placeholder", False, f'Treat "{PLACEHOLDER}" in phone as missing'),
        (None, True, 'Tighten the rule "phone"'),
        (None, False, "With `--records`, the value"),
        ("other ids", False, "match none of theirs"),
        ("no placeholder", False, "No one value or rule holds it together"),
    ],
)
def test_an_explanation_says_what_to_change_or_why_it_cannot(records, rules, words):
    events, rows = town()
    tables = {
        "placeholder": rows,
        "other ids": [row | {"record": f"x{row['record']}"} for row in rows],
        "no placeholder": [row | {"phone": ""} for row in rows],
    }
    run = monitor_with(events, tables.get(records), rules)._run
    (found,) = (ClusterAnalysis(each).explanation() for each in copy_clusters(run.view, ["e0.0"], run.records))
    (line,) = pipeline_change(found)
    assert words in line
    assert ("match none of theirs" in " ".join(run_sentences(run.summary().causes))) == (records == "other ids")


def test_the_titles_hold_the_baronets_together(data):
    given = {"threshold": 0.9, "records": data / "records/historical_50k.csv.gz"}
    summary = audit(data / "logs/historical_50k_no_tf.csv.gz", **given).to_dict()
    assert set(named(summary["causes"][:2])) == {("surname", "baronet"), ("first_name", "sir")}
    assert ("gender", "male") not in named(summary["causes"])


@pytest.mark.parametrize("name", TABLES)
def test_a_placeholder_planted_in_a_real_table_comes_first(data, name):
    log, table, holder, field, value = plant(name, "overwritten", "chain", 40, seed=1)
    given = {"threshold": TABLES[name][0], "records": table}
    for causes in (explain(log, holder, **given)["causes"], audit(log, **given).to_dict()["causes"]):
        assert named(causes)[0] == (field, value)
        assert not {"GB", "n/a"} & {cause["value"] for cause in causes}


@pytest.mark.parametrize("name", ["febrl4", "dblp_acm", "affiliations"])
def test_a_healthy_real_log_has_no_cause(data, name):
    given = {"threshold": TABLES[name][0], "records": data / f"records/{name}.csv.gz"}
    summary = audit(data / f"logs/{name}.csv.gz", **given).to_dict()
    assert summary["fields"] and summary["causes"] == summary["notices"] == []
