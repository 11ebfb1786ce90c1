"""Messages with a schema frame, against a stand-in registry and without a broker."""

import json
from types import SimpleNamespace

import pytest
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import SerializationContext

from er_monitor.errors import NotFound, SourceUnavailable
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.kafka.decoding import MessageDecoder
from tests.inputs.sources.kafka.test_schema_registry import registry  # noqa: F401
from tests.servers import json_service

GOOD, DAMAGED = b'{"left": "a", "right": "b", "score": 1}', b"\1" + b"damaged " * 4


def message(value, key=None):
    return SimpleNamespace(key=key, value=value, headers=[], partition=0, offset=0)


def decoder_for(settings):
    return MessageDecoder("topic", "topic", ReadContext(), settings)


@pytest.mark.parametrize("answer", [{"error_code": 404, "message": "HTTP 404 Not Found"}, "<html>Not Found</html>"])
def test_a_damaged_message_does_not_block_a_topic_whose_registry_has_no_guids(answer):
    with json_service(lambda *_: (404, answer)) as url:
        decoder = decoder_for({"schema_registry_url": url})
        batches = [decoder.batch([message(value)]) for value in (DAMAGED, GOOD, DAMAGED, DAMAGED, GOOD)]
    assert [(len(batch.events), batch.invalid_count) for batch in batches] == [(0, 1), (1, 0), (0, 1), (0, 1), (1, 0)]


def test_an_outage_of_the_registry_makes_no_message_invalid():
    with json_service(lambda *_: (503, "down")) as url, pytest.raises(SourceUnavailable):
        decoder_for({"schema_registry_url": url}).batch([message(DAMAGED)])


def test_a_second_unknown_schema_before_any_event_blames_the_settings():
    decoder = decoder_for({})
    decoder.batch([message(DAMAGED)], is_reread=True)
    assert decoder.batch([message(DAMAGED)]).invalid_count == 1
    with pytest.raises(NotFound, match="schema_registry_url"):
        decoder.batch([message(DAMAGED)])


def test_avro_keys_and_decimals_of_variable_scale(registry):  # noqa: F811
    def record(name, **fields):
        return {"type": "record", "name": name, "fields": [{"name": n, "type": kind} for n, kind in fields.items()]}

    def avro(schema, row):
        return AvroSerializer(registry.client, json.dumps(schema))(row, SerializationContext(schema["name"], "value"))

    ids, types = {"left": "a", "right": "b"}, {"left": "string", "right": "string"}
    score = record("VariableScaleDecimal", scale="int", value="bytes")
    key = avro(record("Key", **types), ids)
    value = avro(record("Value", **types, score=score), ids | {"score": {"scale": 3, "value": b"\x03\xb6"}})
    events = decoder_for(registry.settings).batch([message(value, key), message(None, key)]).events
    assert (events.score[0], events.match[1], events.right.to_pylist()) == (0.95, 0, ["b", "b"])
