"""`watch` under load, and under kill -9. It needs Apache Kafka: see docs/development.md.

python -m benchmarks.operations load | crashes [KILLS]
"""

import json
import random
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
from kafka import KafkaConsumer, TopicPartition

from benchmarks import real, workloads
from er_monitor import audit
from tests.helpers import Watcher, write_lines
from tests.servers import ApacheKafka, Topic

MESSAGES = 2_000_000


def bare_rate(topic: Topic) -> float:
    with closing(KafkaConsumer(bootstrap_servers=topic.address, auto_offset_reset="earliest")) as consumer:
        consumer.assign([TopicPartition(topic.name, 0)])
        first = count = sum(map(len, consumer.poll(30_000).values()))
        started = time.perf_counter()
        while count < MESSAGES:
            count += sum(map(len, consumer.poll(1000, max_records=2000).values()))
        return (count - first) / (time.perf_counter() - started)


def load(folder: Path, broker: ApacheKafka) -> None:
    topic, gold = Topic(broker.address), workloads.gold(folder, MESSAGES, 1)
    topic.send(pq.read_table(workloads.log(folder, "usual", MESSAGES)).to_pylist())
    bare = bare_rate(topic)
    watcher = Watcher(folder / "log", topic.url, "--state", folder / "state", "--gold", gold, "--sampling", "entities")
    samples = []
    while not samples or samples[-1][2] < MESSAGES:
        asked = time.perf_counter()
        if position := watcher.metrics().get("er_events_total"):
            samples.append((asked, time.perf_counter() - asked, position))
        time.sleep(0.1)
    times, waits, positions = np.array(samples).T
    rate = (positions[-1] - positions[0]) / (times[-1] - times[0])
    print(f"a bare poll loop: {bare:,.0f} messages a second; watch: {rate:,.0f}, which is {rate / bare:.2f} of it")
    print(f"scrapes under that load: {np.quantile(waits, 0.99) * 1000:.0f} ms at the 99th percentile of {len(waits)}")
    delays, producer = [], topic.producer()
    for count in range(1, 21):
        sent = time.perf_counter()
        topic.send([{"left": "a", "right": "b"}], producer=producer)
        watcher.wait_for("er_events_total", MESSAGES + count)
        delays.append(time.perf_counter() - sent)
    print(f"from producer to /metrics: {max(delays):.2f} s at worst of {len(delays)}")
    print(f"journal: {watcher.metrics()['er_journal_bytes'] / MESSAGES:.1f} bytes a decision")
    watcher.stop()


def crashes(folder: Path, broker: ApacheKafka, kills: int) -> None:
    """Half of the kills go to each source. Each falls at a random moment after fresh events were sent."""
    log, gold = real.log_path("historical_50k_no_tf"), real.DATA / "labels/historical_50k.csv.gz"
    events, expected = pyarrow.csv.read_csv(log).to_pylist(), audit(log, gold=gold, threshold=0.9).to_dict()
    expected["inputs"] = ANY
    rng, topic, path = random.Random(0), Topic(broker.address), write_lines(folder / "log.jsonl", [])
    step = -(-len(events) // (kills // 2))
    for name, source, send in (
        ("file", path, lambda some: write_lines(path, some)),
        ("Kafka", topic.url, topic.send),
    ):
        arguments = folder / "log", source, "--state", folder / name, "--gold", gold, "--threshold", 0.9
        for number, start in enumerate(range(0, len(events), step), 1):
            watcher = Watcher(*arguments)
            if rng.random() < 0.8:
                watcher.wait_for("er_source_up", 1)
            else:
                time.sleep(rng.uniform(0.5, 2.5))  # while it starts, or replays its journal
            if name == "Kafka" and number % 10 == 0:
                broker.kill()
                broker.start()
            send(events[start : start + step])
            time.sleep(rng.uniform(0, 0.3))
            watcher.kill()
        watcher = Watcher(*arguments)
        same = watcher.summary_at(len(events)) == expected
        watcher.stop()
        changes = [
            (line["position"], line["change"], line["id"])
            for line in map(json.loads, (folder / name / "alerts.jsonl").open())
        ]
        print(
            f"{name}: {number} kills; equal to an unbroken run: {same}; repeated alert lines: "
            f"{len(changes) - len(set(changes))}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        (kafka := ApacheKafka(Path(name))).start()
        try:
            load(Path(name), kafka) if sys.argv[1] == "load" else crashes(Path(name), kafka, int([*sys.argv, 100][2]))
        finally:
            kafka.kill()
