"""Read every partition of a Kafka topic, from positions that the caller keeps."""

import time
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import accumulate
from threading import Thread
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from er_monitor.errors import InputError, SourceUnavailable, UsageError
from er_monitor.inputs.chunk import MAX_LINE_BYTES
from er_monitor.inputs.formats.json_lines import JsonLines
from er_monitor.inputs.layouts import LOGS
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.carried import Carried
from er_monitor.inputs.sources.kafka.client import DEFAULT_GROUP, TIMEOUT_MS, Address, client_settings
from er_monitor.inputs.sources.source import Bookmark, Source
from er_monitor.inputs.sources.trouble import Trouble
from er_monitor.inputs.validation import to_batch
from er_monitor.model import Batch
from er_monitor.notices import log

BATCH_SECONDS = 0.2
PROBE_SECONDS = 2
METADATA_MS = 3000
_FATAL = (errors.KafkaConfigurationError, errors.UnsupportedCodecError, errors.IllegalArgumentError)
_GAP = (errors.OffsetOutOfRangeError, errors.LogTruncationError)


class _Unavailable(Exception):
    """The topic cannot be read now, and perhaps can later."""


def _identity(message: Any) -> list[int]:
    return [message.offset, message.timestamp, zlib.crc32(message.value or b"")]


class KafkaTopic(Source):
    """A bookmark holds, per partition, the `next` offset and the identity of the `last` message.

    That message is read again on every connection: if it differs, the topic is not the one it was.
    """

    lag_unit = "messages"

    def __init__(self, url: str, reading: Reading, follow: bool, accept_loss: bool = False) -> None:
        super().__init__()
        self._address, self._reading = Address.parse(url), reading
        self._follow, self._accept_loss = follow, accept_loss
        self._settings = client_settings(self._address, reading.kafka)
        self._settings["group_id"] = self._settings.get("group_id", DEFAULT_GROUP) or None if follow else None
        self._json = JsonLines(LOGS, reading, url)
        self._carried, self._down = Carried(reading, accept_loss), Trouble(reading.notices, "source_down", url)
        self.name = f"kafka topic {self._address.topic}"
        self._marks: Bookmark = {}
        self._ends: dict[TopicPartition, int] = {}

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        self._marks = self._carried.take_from(bookmark)
        while not self.stop.is_set():
            try:
                yield from self._session()
                return
            except _GAP:
                continue  # the next connection finds out what is missing
            except (*_FATAL, AssertionError, ValueError) as error:
                raise error if isinstance(error, InputError) else UsageError(f"Kafka: {error}") from None
            except (_Unavailable, errors.KafkaError, OSError) as error:
                cause = (
                    str(error)
                    if isinstance(error, _Unavailable)
                    else f"Kafka at {self._address.servers} cannot be read: {error}"
                )
                if not self._follow:
                    raise SourceUnavailable(cause) from None
                self.up, self.lag = False, None
                self._down.set(f"{cause}; trying again")
                self.stop.wait(1)

    def _session(self) -> Iterator[tuple[Batch, Bookmark]]:
        """One consumer's life. After any error it is closed, since its next poll could spin for ever."""
        consumer = KafkaConsumer(
            **self._settings,
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=100,
            metadata_max_age_ms=METADATA_MS,
            reconnect_backoff_max_ms=1000,
            metrics_enabled=False,
        )
        try:
            partitions = self._partitions(consumer)
            self._assign(consumer, partitions)
            if not self.up and self._follow:
                log.info("reading %s: %d partitions", self.name, len(partitions))
            self._down.set("")
            self.up, probed = True, time.monotonic()
            yield Batch(), self._carried.put_in(self._marks)
            while not self.stop.is_set() and (self._follow or self._behind()):
                before = dict(self._marks)
                messages = self._poll(consumer, partitions)
                if self._marks != before:
                    yield self._batch(messages), self._carried.put_in(self._marks)
                if time.monotonic() - probed > PROBE_SECONDS:
                    # In an outage a poll just returns nothing, so only a question shows the trouble.
                    ends = consumer.end_offsets(partitions, timeout_ms=TIMEOUT_MS)
                    probed = time.monotonic()
                    if self._follow:
                        self._ends = ends
                        self._commit(consumer, partitions)
                        if (found := self._partitions(consumer)) != partitions:
                            self._assign(consumer, partitions := found)
                self.lag = self._behind()
        finally:
            with suppress(errors.KafkaError):
                consumer.close(autocommit=False, timeout_ms=500)

    def _partitions(self, consumer: KafkaConsumer) -> list[TopicPartition]:
        topic = self._address.topic
        answers: list[set[int]] = []

        def ask() -> None:
            with suppress(Exception):  # the consumer is closed under it when no answer comes
                consumer.bootstrap()
                answers.append(consumer.partitions_for_topic(topic))

        asking = Thread(target=ask, daemon=True)  # neither call heeds a timeout
        asking.start()
        asking.join(TIMEOUT_MS / 1000)
        if not answers:
            raise _Unavailable(
                f"Kafka at {self._address.servers} cannot be read: there is no answer, or TLS or SASL failed"
            )
        if not (numbers := answers[0]):
            raise _Unavailable(f"the topic {topic!r} does not exist at {self._address.servers}, or may not be read")
        return [TopicPartition(topic, number) for number in sorted(numbers)]

    def _behind(self) -> int:
        return sum(max(0, end - self._marks[str(p.partition)]["next"]) for p, end in self._ends.items())

    def _lost(self, cause: str) -> None:
        if not self._accept_loss:
            raise SourceUnavailable(
                f"{self.name}: {cause}. To go on from the oldest message there is, add --accept-data-loss"
            )
        self._carried.doubt("source_gap", f"{self.name}: {cause}; going on from the oldest message there is")

    def _assign(self, consumer: KafkaConsumer, partitions: list[TopicPartition]) -> None:
        starts = consumer.beginning_offsets(partitions, timeout_ms=TIMEOUT_MS)
        ends = consumer.end_offsets(partitions, timeout_ms=TIMEOUT_MS)
        self._ends = ends if self._follow or not self._ends else self._ends
        if len(self._marks) > len(partitions) or any(
            self._marks.get(str(p.partition), {}).get("next", 0) > ends[p] for p in partitions
        ):
            self._lost("it ends before the offsets that were read, so it was recreated or cut short")
            self._marks = {}
        consumer.assign(partitions)
        for partition in partitions:
            key, start = str(partition.partition), starts[partition]
            mark = self._marks.setdefault(key, {"next": start})
            if mark["next"] < start:
                self._lost(f"offsets {mark['next']} to {start - 1} of partition {key} were lost to retention")
                mark = self._marks[key] = {"next": start}
            consumer.seek(partition, max(start, mark["last"][0] if "last" in mark else mark["next"]))

    def _poll(self, consumer: KafkaConsumer, partitions: list[TopicPartition]) -> list[Any]:
        """The marks move only on return, so that an error half-way loses no message."""
        messages, marks, deadline = [], dict(self._marks), time.monotonic() + BATCH_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            for partition, polled in consumer.poll(int(left * 1000), max_records=2000).items():
                key = str(partition.partition)
                mark = marks[key]
                if polled[0].offset == mark.get("last", [None])[0] and _identity(polled[0]) != mark["last"]:
                    self._lost(
                        f"offset {polled[0].offset} of partition {key} holds another message than before, "
                        "so it was recreated"
                    )
                    self._marks = {}
                    raise errors.OffsetOutOfRangeError(key)
                if polled[0].offset < mark["next"]:
                    self._batch(polled[:1])  # read before, but it shows how the topic is read until a new one comes
                end = float("inf") if self._follow else self._ends[partition]
                if fresh := [message for message in polled if mark["next"] <= message.offset < end]:
                    messages += fresh
                    marks[key] = {"next": fresh[-1].offset + 1, "last": _identity(fresh[-1])}
        for partition in partitions:  # the markers of transactions take up offsets, but are never polled
            mark, position = marks[str(partition.partition)], consumer.position(partition, timeout_ms=0)
            if position and position > mark["next"]:
                marks[str(partition.partition)] = mark | {"next": position}
        self._marks = marks
        return messages

    def _commit(self, consumer: KafkaConsumer, partitions: list[TopicPartition]) -> None:
        """Only so that lag tools can see the monitor: these offsets are never read back."""
        marks = {partition: self.stored.get(str(partition.partition)) for partition in partitions}
        if self._settings["group_id"] and any(marks.values()):
            with suppress(errors.KafkaError):
                consumer.commit_async({p: OffsetAndMetadata(mark["next"], "", -1) for p, mark in marks.items() if mark})

    def _batch(self, messages: list[Any]) -> Batch:
        kept = [message for message in messages if message.value is not None]
        values = [message.value.rstrip(b"\n") for message in kept]
        if max(map(len, values), default=0) > MAX_LINE_BYTES:
            values = [value.replace(b"\n", b" ") if len(value) > MAX_LINE_BYTES else value for value in values]
        first_lines = cache(lambda: [0, *accumulate(value.count(b"\n") + 1 for value in values)])

        def origin(line: int) -> str:
            at = bisect_right(first_lines(), line) - 1
            place = f"partition {kept[at].partition}, offset {kept[at].offset}"
            return f"{self.name}, {place}, line {line - first_lines()[at] + 1}"

        batch = to_batch(self._json.parse(b"\n".join(values) + b"\n", origin), self._reading)
        return replace(batch, skipped=batch.skipped + len(messages) - len(kept))
