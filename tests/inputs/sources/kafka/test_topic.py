from unittest.mock import ANY

import pyarrow.csv
import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions

from er_monitor import InputError, audit
from tests.helpers import chain, free_port, links, wait_for
from tests.servers import Topic


def test_a_real_log_watched_through_kafka_ends_as_its_replay(data, topic, watch):
    log, gold = data / "logs/dblp_acm.csv.gz", data / "labels/dblp_acm.csv.gz"
    expected = audit(log, gold=gold, threshold=0.1).to_dict() | {"inputs": ANY}
    topic.send(pyarrow.csv.read_csv(log).to_pylist())
    watcher = watch(topic.url, "--gold", gold, "--threshold", 0.1)
    assert watcher.summary_at(expected["position"]) == expected
    assert watcher.metrics()["er_entity_composition_max"] == 21
    assert audit(topic.url, gold=gold, threshold=0.1).to_dict() == expected


def test_all_partitions_codecs_and_shapes_of_message(topic):
    for partition, codec in enumerate(("gzip", "snappy", "lz4", "zstd")):
        topic.send(chain(100, codec), partition, **{"compression.type": codec})
    topic.send(['{"left": "a"}\n{"left": "b"}\n', None, b"\xff", '{"left": "c"}\n{'])
    found = audit(topic.url, on_invalid="skip")
    assert (found.position, found.skipped, found.invalid) == (4 * 99 + 3, 1, 2)
    with pytest.raises(InputError, match="partition 0, offset 101, line 1: the line is not valid UTF-8"):
        audit(topic.url)


def test_a_restart_resumes_from_the_journal(topic, watch, tmp_path):
    for round_number in range(1, 4):
        topic.send(chain(31, f"r{round_number}/"), round_number % 2)
        watcher = watch(topic.url, "--state", tmp_path / "state")
        watcher.wait_for("er_events_total", 30 * round_number)
        watcher.wait_for('er_source_lag{unit="messages"}', 0)
        watcher.kill()
    assert audit(tmp_path / "state").position == 90


def test_notices_and_inputs_come_from_the_child_process_also_after_a_restart(topic, watch, tmp_path):
    topic.send([{"left": "a", "right": "b", "note": "no score"}] * 2)
    expected = audit(topic.url).to_dict()
    assert ([each["code"] for each in expected["notices"]], len(expected["inputs"])) == (["no_scores"], 1)
    for _ in range(2):
        watcher = watch(topic.url, "--state", tmp_path / "state")
        wait_for(lambda watcher=watcher: watcher.summary_at(2) == expected)
        watcher.kill()


def test_two_topics_each_keep_their_own_position(apache_kafka, watch, tmp_path):
    first, second = Topic(apache_kafka.address), Topic(apache_kafka.address)
    first.send(links("a-b b-c"))
    second.send(links("c-d"))
    both = f"{first.url},{second.name}"
    for url, events in ((first.url, 2), (both, 3)):
        watcher = watch(url, "--state", tmp_path / "state")
        assert watcher.summary_at(events)["largest_cluster"] == events + 1
        watcher.kill()
    found = audit(both).to_dict()
    assert (found["position"], [each["path"] for each in found["inputs"]]) == (3, [first.url, second.url])


def test_no_broker_and_bad_addresses_are_clear_errors(cli):
    assert "cannot be read" in cli("replay", f"kafka://127.0.0.1:{free_port()}/t").err
    refused = cli("replay", "kafka://user:secret@127.0.0.1:1/t")
    assert refused.status == 2
    assert "secret" not in refused.err


def test_a_missing_topic_is_named_and_awaited(apache_kafka, cli, watch):
    topic = Topic(apache_kafka.address, create=False)
    assert f"{topic.name!r} does not exist" in cli("replay", topic.url).err
    watcher = watch(topic.url)
    wait_for(lambda: f"{topic.name!r} does not exist" in watcher.log)
    topic.create()
    topic.send(links("a-b"))
    watcher.wait_for("er_events_total", 1)


def test_new_partitions_are_read_and_offsets_reach_the_group(apache_kafka, watch):
    topic = Topic(apache_kafka.address)
    topic.send(links("a-b"))
    watcher = watch(topic.url)
    watcher.wait_for("er_events_total", 1)
    topic.admin.create_partitions([NewPartitions(topic.name, 2)])[topic.name].result(60)
    wait_for(lambda: len(topic.admin.list_topics(topic.name, timeout=10).topics[topic.name].partitions) == 2)
    topic.send(links("b-c c-d"), partition=1)
    watcher.wait_for("er_largest_cluster_records", 4)

    def committed():
        request = [ConsumerGroupTopicPartitions("er-monitor", [TopicPartition(topic.name, 1)])]
        return topic.admin.list_consumer_group_offsets(request)["er-monitor"].result(60).topic_partitions[0].offset

    wait_for(lambda: committed() == 2)


def test_an_open_transaction_is_lag_and_a_notice_and_an_aborted_one_is_not_read(apache_kafka, watch):
    topic = Topic(apache_kafka.address)
    producer = topic.producer(**{"transactional.id": topic.name, "transaction.timeout.ms": 600_000})
    producer.init_transactions(60)
    for pairs, end in (("a-b", producer.commit_transaction), ("b-x", producer.abort_transaction), ("b-y y-z", None)):
        producer.begin_transaction()
        topic.send(links(pairs), producer=producer)
        if end:
            end(60)
    topic.send(links("b-c"))
    watcher = watch(topic.url)
    wait_for(lambda: "a transaction is open at offset 4 of partition 0" in watcher.log)
    watcher.wait_for('er_notices{code="source_stalled"}', 1)
    watcher.wait_for('er_source_lag{unit="messages"}', 3)
    found = audit(topic.url).to_dict()
    assert (found["position"], "source_stalled" in [each["code"] for each in found["notices"]]) == (1, True)
    producer.abort_transaction(60)
    assert watcher.summary_at(2)["records"] == 3
    wait_for(lambda: not watcher.metrics().get('er_notices{code="source_stalled"}'))


@pytest.mark.parametrize(("loss", "message"), [("retention", "lost to retention"), ("recreation", "recreated")])
def test_lost_offsets_stop_it_until_told_to_go_on(apache_kafka, watch, tmp_path, loss, message):
    topic = Topic(apache_kafka.address)
    arguments = topic.url, "--state", tmp_path / "state"
    topic.send(chain(4))
    first = watch(*arguments)
    first.wait_for("er_events_total", 3)
    assert first.stop() == 0
    if loss == "recreation":
        topic.admin.delete_topics([topic.name])[topic.name].result(60)
        topic.create()
    topic.send(chain(9, "later"))
    if loss == "retention":
        (deleted,) = topic.admin.delete_records([TopicPartition(topic.name, 0, 5)]).values()
        deleted.result(60)
    stopped = watch(*arguments)
    assert stopped.process.wait(60) == 2
    assert message in stopped.log
    summary = watch(*arguments, "--accept-data-loss").summary_at(9 if loss == "retention" else 11)
    assert message in {notice["code"]: notice["message"] for notice in summary["notices"]}["source_gap"]


def test_an_outage_shows_in_the_metrics_and_heals(apache_kafka, watch):
    topic = Topic(apache_kafka.address)
    topic.send(links("a-b"))
    running = watch(topic.url)
    running.wait_for("er_events_total", 1)
    apache_kafka.kill()
    try:
        late = watch(topic.url)
        for watcher in (running, late):
            watcher.wait_for("er_source_up", 0)
            wait_for(lambda watcher=watcher: watcher.metrics().get('er_notices{code="source_down"}'))
            assert 'er_source_lag{unit="messages"}' not in watcher.metrics()
    finally:
        apache_kafka.start()
    topic.send(links("b-c"))
    for watcher in (running, late):
        watcher.wait_for("er_events_total", 2)
        watcher.wait_for("er_source_up", 1)
