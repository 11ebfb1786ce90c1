"""Accuracy by subgroup, against a count of every pair."""

from collections import Counter

import networkx as nx
import pyarrow as pa
import pytest

import er_monitor
from er_monitor.analysis.groups.accuracy_by_group import measure_groups
from er_monitor.analysis.groups.grouping import MOST_VALUES, POOLED, Grouping
from er_monitor.analysis.overview.summary import summarise
from er_monitor.config import from_python
from er_monitor.core.snapshot import MEASURES
from er_monitor.errors import UsageError
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.json_conversion import to_json
from er_monitor.notices import Notices
from er_monitor.offline.replay import replay
from er_monitor.options import Options
from er_monitor.outputs.pages import groups_page
from tests.analysis.estimates.test_estimator import only, population
from tests.analysis.measures.test_accuracy import Stream, observed_in, view_of
from tests.helpers import assert_holds, chain, clique, links


def records_table(value_of):
    return pa.table({"record": list(value_of), "Kind": pa.array(value_of.values(), pa.string())})


def groups_in(view, value_of, notices=None, field="kind"):
    notices = notices or Notices()
    lookup = RecordFields(from_python("replay", {"records": records_table(value_of)}), view.settings, notices)
    return measure_groups(view, Grouping.of(view, lookup, field, notices))


def share(part, whole):
    return part / whole if whole else None


def pairwise(members, truth, together):
    """Each pair counts half for each end that is a member."""

    def total(pairs):
        return sum(len(pair & members) / 2 for pair in pairs)

    true, linked = {pair for pair in truth if truth[pair]}, set(filter(together, truth))
    return {
        "pair_precision": share(total(true & linked), total(linked)),
        "pair_recall": share(total(true & linked), total(true)),
    }


def bcubed(members, cluster_of, entity_of):
    def mean(given, other):
        mates = [[other[b] == other[a] for b in entity_of if given[b] == given[a]] for a in members & set(entity_of)]
        return share(sum(sum(each) / len(each) for each in mates), len(mates))

    return {"bcubed_precision": mean(cluster_of, entity_of), "bcubed_recall": mean(entity_of, cluster_of)}


@pytest.mark.parametrize("kind", ["partial", "entities", "labelled pairs", "all true pairs"])
def test_groups_equal_their_definition_and_add_up(kind):
    for seed in range(40):
        stream = Stream(seed)
        view, truth = stream.under(kind)
        value_of = {name: stream.rng.choice(["x", "x", "y", "", None]) for name in stream.names[1:]}
        groups = to_json(groups_in(view, value_of))
        if kind == "labelled pairs":
            entity_of, truth = {}, {pair: true for pair, true in truth.items() if true is not None}
        else:
            entity_of = stream.gold
            if kind == "all true pairs":
                graph = nx.empty_graph({*stream.size, *(record for pair in stream.gold for record in pair)})
                graph.add_edges_from(pair for pair, match in stream.gold.items() if match)
                entity_of = {record: min(part) for part in nx.connected_components(graph) for record in part}
            entity_of = {record: entity for record, entity in entity_of.items() if record in stream.cluster_of}
            truth = {pair: len({entity_of[r] for r in pair}) == 1 for pair in truth if pair <= entity_of.keys()}

        sizes = Counter(value_of.get(record) or "" for record in stream.size)
        assert {value: group["records"] for value, group in groups.items() if group["records"]} == sizes
        weighted = 0
        for value, group in groups.items():
            members = {name for name in stream.names if (value_of.get(name) or "") == value}
            expected = pairwise(members, truth, stream.together) | bcubed(members, stream.cluster_of, entity_of)
            assert_holds(group["observed"], expected, f"seed {seed}")
            weighted += (group["observed"]["bcubed_recall"] or 0) * len(members & entity_of.keys())
            for each in (group["estimated"] or {}).values():
                assert set(each.values()) == {None} or 0 <= each["low"] <= each["value"] <= each["high"] <= 1, seed
        assert weighted == pytest.approx((observed_in(view)["bcubed_recall"] or 0) * len(entity_of))


def test_under_full_gold_the_estimates_are_exact():
    events, gold = population(0, 60)
    gold["never seen"] = "e1"
    found = groups_in(view_of(events, gold, sampling="by-record"), {record: record[-1] for record in gold})
    for group in to_json(found).values():
        exact = {name: dict.fromkeys(("value", "low", "high"), group["observed"][name]) for name in MEASURES}
        assert_holds(group["estimated"], exact)
        assert not group["too_few_labels"]


def test_one_group_of_everything_has_the_intervals_of_the_whole():
    events, gold = population(1)
    view = view_of(events, only(gold, {f"e{n}" for n in range(0, 600, 5)}), sampling="entities")
    (group,) = groups_in(view, dict.fromkeys(gold, "all")).by_value.values()
    whole = summarise(view).estimated
    for name in MEASURES:
        assert (group.estimated[name].low, group.estimated[name].high) == (whole[name].low, whole[name].high)
        assert group.estimated[name].value == pytest.approx(whole[name].value, abs=0.01)


def uneven():
    """600 entities of three. Those of kind `merged` are joined in twos, and those of kind `rare` are few."""
    value_of = {
        f"e{n}/{k}": "rare" if n < 12 else "merged" if n < 300 else "sound" for n in range(600) for k in range(3)
    }
    events = [link for n in range(600) for link in clique(3, f"e{n}/")]
    events += [{"left": f"e{n}/0", "right": f"e{n + 1}/0"} for n in range(12, 300, 2)]
    return events, value_of


def test_a_sample_tells_the_groups_apart_and_names_one_with_too_few_labels():
    events, value_of = uneven()
    gold = {f"e{n}/{k}": f"e{n}" for n in range(0, 600, 7) for k in range(3)}
    found = groups_in(view_of(events, gold, sampling="entities"), value_of | {"e1/0": "unlabelled"})
    merged, sound, rare, unlabelled = (found.by_value[name] for name in ("merged", "sound", "rare", "unlabelled"))
    assert merged.observed["pair_precision"] == 1  # no two sampled entities meet
    assert merged.estimated["pair_precision"].value == pytest.approx(0.4, abs=0.02)
    assert sound.estimated["pair_precision"].low > 0.9
    assert [(each.labels, each.too_few_labels) for each in (sound, rare, unlabelled)] == [
        (43, False),
        (2, True),
        (0, True),
    ]
    assert unlabelled.estimated is None
    assert [row[3] for row in groups_page.table(found).rows] == ["43", "41", "2 (too few)", "0 (too few)"]


def test_answers_give_each_group_its_precision():
    events, value_of = uneven()
    log = pa.Table.from_pylist(events)
    rows = er_monitor.questions(log, 200)
    answers = [row | {"same": "yes" if row["left"][:-1] == row["right"][:-1] else "no"} for row in rows]
    run = replay([log], from_python("replay", {"records": records_table(value_of), "answers": answers}))
    found = measure_groups(run.view, Grouping.of(run.view, run.records, "kind", run.notices), run.answers).by_value
    for name, pair, record in (("merged", 0.4, 0.5), ("sound", 1, 1)):
        for each, truth in ((found[name].audited.pair_precision, pair), (found[name].audited.bcubed_precision, record)):
            assert truth - 0.15 < each.low <= truth <= each.high < truth + 0.15
    assert sum(group.audited.asked for group in found.values() if group.audited) == 200


def test_the_share_in_black_holes_needs_no_labels():
    view = view_of(chain(30) + links("a-b"), max_size=10)
    found = groups_in(view, {"r0": "x", "a": "x", "b": "y"}).by_value
    assert {name: group.in_black_holes for name, group in found.items()} == {"x": 0.5, "y": 0, "": 1}
    assert {(group.observed, group.estimated, group.audited, group.labels) for group in found.values()} == {(None,) * 4}


def test_rare_values_are_pooled_with_a_notice():
    value_of = {f"r{n}": "common" if n < 5 else POOLED if n < 15 else f"v{n}" for n in range(100)} | {"r99": ""}
    found = groups_in(view_of(chain(100)), value_of, notices := Notices()).by_value
    assert len(found) == MOST_VALUES + 2
    assert [found[name].records for name in ("common", POOLED, "")] == [5, 10 + 84 - (MOST_VALUES - 1), 1]
    assert [notice.code for notice in notices.all] == ["groups_pooled"]


def test_a_wrong_field_is_refused_and_a_table_of_other_ids_is_noticed():
    view = view_of(links("a-b"))
    with pytest.raises(UsageError, match="no field 'sex'; they have 'Kind'"):
        groups_in(view, {"a": "x"}, field="sex")
    with pytest.raises(UsageError, match="--records"):
        Grouping.of(view, RecordFields(Options(), view.settings, Notices()), "kind", Notices())
    assert list(groups_in(view, {"other": "x"}, notices := Notices()).by_value) == [""]
    assert [notice.code for notice in notices.all] == ["groups_unmatched"]
