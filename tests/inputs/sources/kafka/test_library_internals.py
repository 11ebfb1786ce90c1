"""The undocumented parts of kafka-python that we rely on are still there."""

import inspect
from pathlib import Path

import kafka
import pytest

from er_monitor.inputs.sources.kafka import library_internals


@pytest.mark.parametrize("name", ["THROTTLED_LOG", "BOOTSTRAP_FAILED_LOG", "SASL_METHOD"])
def test_kafka_python_still_has_the_text(name):
    source = "".join(path.read_text() for path in Path(kafka.__file__).parent.glob("net/**/*.py"))
    assert vars(library_internals)[name] in source


def test_a_kafka_python_consumer_still_builds_its_client_from_kafka_client():
    assert "config['kafka_client'](" in inspect.getsource(kafka.KafkaConsumer.__init__)
    assert callable(library_internals.new_network_client.close)
