"""Messages from Confluent's serializers, through Apache Kafka. The schema registry is a stand-in."""

import json
import re
import sys
import uuid
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import unquote

import pyarrow.csv
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from er_monitor import InputError, audit
from tests.helpers import wait_for, write_lines
from tests.servers import Topic, json_service


class StandIn:
    """The routes of the registry's REST API that Confluent's client uses. A schema is kept as it was posted."""

    def __init__(self):
        self.schemas, self.status = [], 200

    def __call__(self, path, headers, body):
        if headers["Authorization"] != f"Basic {b64encode(b'me:secret').decode()}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if self.status != 200:
            return self.status, "down"
        kind, name, *rest = map(unquote, re.split("[/?]", path)[1:])
        if kind == "subjects" and body:
            number = len(self.schemas) + 1
            known = {"subject": name, "version": 1, "id": number, "guid": str(uuid.UUID(int=number))}
            self.schemas.append(json.loads(body) | known)
            return 200, self.schemas[-1]
        key, value = ("subject", name) if kind == "subjects" else (name.removesuffix("s"), rest[0] if rest else "")
        found = [schema for schema in self.schemas if str(schema.get(key)) == value]
        return (200, found[0]) if found else (404, {"error_code": 40403, "message": "Schema not found"})


@pytest.fixture
def registry():
    with json_service(stand_in := StandIn()) as url:
        stand_in.client = SchemaRegistryClient({"url": url, "basic.auth.user.info": "me:secret"})
        names = ("schema_registry_url", "schema_registry_username", "schema_registry_password")
        stand_in.settings = dict(zip(names, (url, "me", "secret"), strict=True))
        yield stand_in


def avro(registry, **config):
    pair = {
        "type": "record",
        "name": "Pair",
        "fields": [{"name": "a", "type": "string"}, {"name": "b", "type": "string"}],
    }
    time = {"type": "long", "logicalType": "timestamp-millis"}
    fields = {"pair": pair, "score": ["null", "double"], "time": time}
    schema = {"type": "record", "name": "Decision", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    return AvroSerializer(registry.client, json.dumps(schema), conf=config)


def protobuf(registry, **config):
    """A nested type that is not the file's first, with an import of its own and one of Google's."""
    files = [
        """name: "pair.proto" package: "er" syntax: "proto3" message_type { name: "Pair"
           field { name: "a" number: 1 type: TYPE_STRING } field { name: "b" number: 2 type: TYPE_STRING } }""",
        """name: "log.proto" package: "er" syntax: "proto3"
           dependency: ["pair.proto", "google/protobuf/timestamp.proto"]
           message_type { name: "Other" } message_type { name: "Log" nested_type { name: "Decision"
           field { name: "pair" number: 1 type_name: ".er.Pair" } field { name: "score" number: 2 type: TYPE_DOUBLE }
           field { name: "time" number: 3 type_name: ".google.protobuf.Timestamp" } } }""",
    ]
    (pool := descriptor_pool.DescriptorPool()).AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in files:
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("er.Log.Decision"))
    serialize = ProtobufSerializer(kind, registry.client, config)
    return lambda row, context: serialize(kind(**row | {"time": {"seconds": int(row["time"].timestamp())}}), context)


def json_schema(registry, **config):
    serialize = JSONSerializer('{"title": "Decision", "type": "object"}', registry.client, conf=config)
    return lambda row, context: serialize(row | {"time": row["time"].isoformat()}, context)


COLUMNS = {"left": "pair.a", "right": "pair.b"}
ROW = {"left": "007", "right": "9007199254740993", "score": 0.0}


def send(topic, serialize, rows):
    producer = topic.producer()
    for row in rows:
        context = SerializationContext(topic.name, "value", [])
        nested = {"pair": {"a": str(row["left"]), "b": str(row["right"])}, "score": row["score"]}
        value = serialize(nested | {"time": datetime(2026, 1, 5, tzinfo=UTC)}, context)
        producer.produce(topic.name, value, headers=context.headers)
    assert producer.flush(60) == 0


@pytest.mark.parametrize("in_header", [False, True])
@pytest.mark.parametrize("form", [avro, protobuf, json_schema])
def test_each_format_gives_the_summary_of_the_plain_log(apache_kafka, registry, data, tmp_path, form, in_header):
    rows = [ROW, *pyarrow.csv.read_csv(data / "logs/dblp_acm.csv.gz").to_pylist()[: 100 if in_header else 3000]]
    topic, options = Topic(apache_kafka.address), {"gold": data / "labels/dblp_acm.csv.gz", "threshold": 0.1}
    send(topic, form(registry, **({"schema.id.serializer": header_schema_id_serializer} if in_header else {})), rows)
    plain = [{name: row[name] for name in ROW} | {"time": "2026-01-05"} for row in rows]
    expected = audit(write_lines(tmp_path / "log.jsonl", plain), **options).to_dict()
    found = audit(topic.url, kafka=registry.settings, columns=COLUMNS, **options).to_dict()
    assert found["position"] == len(rows)
    assert found | {"inputs": None} == expected | {"inputs": None}


def test_a_registry_outage_waits_and_makes_no_event_invalid(apache_kafka, registry, watch, monkeypatch):
    topic = Topic(apache_kafka.address)
    send(topic, avro(registry), [ROW] * 3)
    with pytest.raises(InputError, match=r"registry .* cannot be read: it answers 401"):
        audit(topic.url, kafka=registry.settings | {"schema_registry_password": "wrong"}, on_invalid="skip")
    registry.status = 503
    for name, value in registry.settings.items():
        monkeypatch.setenv(f"ER_MONITOR_KAFKA_{name.upper()}", value)
    watcher = watch(topic.url, "--columns", "left=pair.a,right=pair.b")
    wait_for(lambda: "it answers 503" in watcher.log)
    watcher.wait_for("er_source_up", 0)
    registry.status = 200
    assert watcher.summary_at(3)["invalid"] == 0
    watcher.wait_for("er_source_up", 1)
    assert "secret" not in watcher.log


def test_a_damaged_or_unknown_frame_among_good_ones_is_one_invalid_event(apache_kafka, registry):
    topic, serialize = Topic(apache_kafka.address), avro(registry)
    send(topic, serialize, [ROW])
    topic.send([b"\0\0\0\0\1\xff", b"\0\0\0\0\x63abc", b"\0", None, {"pair": {"a": "x", "b": "y"}, "score": 1}])
    found = audit(topic.url, kafka=registry.settings, columns=COLUMNS, on_invalid="skip")
    assert (found.position, found.invalid, found.skipped) == (2, 3, 1)
    with pytest.raises(InputError, match="offset 1: the message does not fit its schema"):
        audit(topic.url, kafka=registry.settings, columns=COLUMNS)


def test_framed_messages_are_not_skipped_for_want_of_a_setting_or_the_extra(apache_kafka, registry, monkeypatch):
    topic = Topic(apache_kafka.address)
    send(topic, avro(registry), [ROW] * 2)
    with pytest.raises(InputError, match=r"offset 0: .*schema_registry_url.*er-monitor\[registry\]"):
        audit(topic.url, on_invalid="skip")
    registry.schemas.clear()
    with pytest.raises(InputError, match="does not know its schema"):
        audit(topic.url, kafka=registry.settings, on_invalid="skip")
    monkeypatch.delitem(sys.modules, "er_monitor.inputs.sources.kafka.schema_registry")
    monkeypatch.setitem(sys.modules, "confluent_kafka.schema_registry", None)
    with pytest.raises(InputError, match=r"er-monitor\[registry\]"):
        audit(topic.url, kafka=registry.settings)
