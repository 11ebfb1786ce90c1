"""The gate on real Splink runs, with no labels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from er_monitor import GateFailed, diff

splink_runs = pytest.importorskip("tests.splink_runs")

COUNT = 3000
UNUSED_RULES = (1, 2, 4, 6)  # that leaves first name and surname (0), postcode (3), and surname and birthplace (5)
BLOCKING_KEYS = ("first_name", "surname", "postcode_fake")


def predict(records, dead=(), seed=0):
    return splink_runs.predict(splink_runs.model(COUNT, seed), records, dead=(*UNUSED_RULES, *dead))


def spoilt(records, share, **values):
    """Give a random share of the records other values."""
    chosen = np.random.default_rng(1).random(len(records)) < share
    for field, value in values.items():
        column = pc.if_else(
            chosen, value if isinstance(value, pa.ChunkedArray) else pa.scalar(value, pa.string()), records[field]
        )
        records = records.set_column(records.column_names.index(field), field, column)
    return records


def gate(before, after, records, **options):
    """Whether the release is stopped, and the diff."""
    try:
        return False, diff(before, after, records=records, threshold=0.9, fail_on_regression=True, **options)
    except GateFailed as stopped:
        return True, stopped.result


@pytest.fixture(scope="module")
def people(data):
    return splink_runs.people(COUNT)


@pytest.fixture(scope="module")
def good(people):
    return predict(people)


def test_nulled_blocking_keys_are_stopped_and_named(people, good):
    records = spoilt(people, 0.3, **dict.fromkeys(BLOCKING_KEYS))
    stopped, found = gate(good, predict(records), records)
    assert (stopped, {cause["name"] for cause in found["causes"][:3]}) == (True, set(BLOCKING_KEYS))


def test_a_dead_blocking_rule_is_stopped_and_named(people, good):
    stopped, found = gate(good, predict(people, dead=[3]), people)
    assert (stopped, found["causes"][0]["kind"], found["causes"][0]["name"]) == (True, "rule", "3")


def test_a_broken_normaliser_is_stopped_and_named(people, good):
    """It no longer strips the padding that surnames come with."""
    padding = pc.binary_repeat(".", np.random.default_rng(2).integers(0, 12, len(people)))
    records = spoilt(people, 1, surname=pc.binary_join_element_wise(people["surname"], padding, ""))
    stopped, found = gate(good, predict(records), records)
    assert (stopped, found["causes"][0]["kind"], found["causes"][0]["name"]) == (True, "field", "surname")


def test_a_milder_break_is_named_but_needs_a_gate_of_its_own(people, good):
    records = spoilt(people, 0.5, surname=pc.utf8_upper(people["surname"]))
    stopped, found = gate(good, bad := predict(records), records)
    assert (stopped, found["causes"][0]["name"]) == (False, "surname")
    assert gate(good, bad, records, gate="lost_merges=0.02")[0]


def test_a_placeholder_is_stopped_and_named_and_its_fix_passes(people, good):
    records = spoilt(people, 0.03, postcode_fake="zz99 9zz", dob="1900-01-01")
    stopped, found = gate(good, bad := predict(records), records)
    assert (stopped, found["after"]["causes"][0]["value"] in ("zz99 9zz", "1900-01-01")) == (True, True)
    fixed = spoilt(people, 0.03, postcode_fake=None, dob=None)
    stopped, found = gate(bad, predict(fixed), fixed)
    assert (stopped, len(found["mended_black_holes"]) > 0) == (False, True)


def test_reshuffled_ids_are_stopped_by_their_gate(people, good):
    published = gate(good, good, people)[1].table("stable_ids")
    labels = published["id"].combine_chunks().dictionary_encode()
    reshuffled = published.set_column(1, "id", labels.dictionary[::-1].take(labels.indices))
    assert [gate(published, run, people, gate="moved_records=0.05")[0] for run in (published, reshuffled)] == [
        False,
        True,
    ]


def test_honest_changes_pass(people, good):
    earlier = predict(people[: round(COUNT / 1.05)])
    changes = {
        "re-run": (good, predict(people)),
        "5% new": (earlier, good),
        "retrained": (good, predict(people, seed=1)),
    }
    assert {name: gate(*runs, people)[0] for name, runs in changes.items()} == dict.fromkeys(changes, False)
