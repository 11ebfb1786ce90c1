"""A field's value has one text, whichever way it arrives."""

import datetime
import json

import pyarrow as pa
import pytest

from er_monitor import audit
from er_monitor.inputs.field_text import field_text, field_texts

VALUES = [
    ("x", "x"),
    (7, "7"),
    (123456789012.0, "123456789012"),
    (0.5, "0.5"),
    (True, "true"),
    (["a", "b"], "a, b"),
    ([1.0, 2.5], "1, 2.5"),
    ({"zip": 7, "open": False}, '{"zip": "7", "open": "false"}'),
    (datetime.date(1950, 1, 2), "1950-01-02"),
    (datetime.datetime(1950, 1, 2), "1950-01-02"),
    (datetime.datetime(1950, 1, 2, 3, 4), "1950-01-02 03:04:00"),
]


@pytest.mark.parametrize(("value", "text"), VALUES)
def test_a_column_and_a_single_value_agree(value, text):
    assert field_text(value) == text
    assert field_texts(pa.array([value, None]))[0].to_pylist() == [text, None]


@pytest.mark.parametrize("value", [["a", "b"], True, {"zip": 7}])
def test_a_value_in_an_event_equals_the_same_value_in_a_table(file, value):
    records = pa.table({"record": ["a"], "tag": [value]})

    def verdict(other):
        events = [{"left": "b", "fields": {"tag": other}}, {"left": "a", "right": "b", "score": 1}]
        log = file("log.jsonl", "\n".join(map(json.dumps, events)))
        return len(audit(log, records=records, one_per_entity="tag").black_holes)

    assert (verdict(value), verdict("something else")) == (0, 1)


def test_a_float_column_of_pairs_keeps_its_digits():
    log = pa.table({"unique_id_l": ["a"], "unique_id_r": ["b"], "ssn_l": [123456789012.0], "ssn_r": [123456789012]})
    assert not audit(log, one_per_entity="ssn").black_holes
