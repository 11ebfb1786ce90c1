"""Read every partition of a Kafka topic, from positions that the caller keeps."""

import time
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from er_monitor.errors import InputError, NotFound, SourceUnavailable, UsageError
from er_monitor.inputs.reading import Reading
from er_monitor.inputs.sources.carried import Carried
from er_monitor.inputs.sources.kafka.chores import Chores, open_transaction
from er_monitor.inputs.sources.kafka.client import DEFAULT_GROUP, TIMEOUT_MS, Address, all_settings, client_settings
from er_monitor.inputs.sources.kafka.connection import Connection, Refused
from er_monitor.inputs.sources.kafka.messages import Messages
from er_monitor.inputs.sources.source import Bookmark, Source
from er_monitor.inputs.sources.trouble import Trouble
from er_monitor.model import Batch
from er_monitor.notices import log

BATCH_SECONDS = 0.2
PROBE_SECONDS = 2
_FATAL = (errors.KafkaConfigurationError, errors.UnsupportedCodecError, errors.IllegalArgumentError)
_GAP = (errors.OffsetOutOfRangeError, errors.LogTruncationError)


class _Lost(SourceUnavailable):
    """Messages have gone that were never read. Waiting cannot bring them back."""


def _identity(message: Any) -> list[int]:
    return [message.offset, message.timestamp, zlib.crc32(message.value or b"")]


def _offsets(marks: Bookmark, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
    return {each: marks[str(each.partition)]["next"] for each in partitions if str(each.partition) in marks}


class KafkaTopic(Source):
    """A bookmark holds, per partition, the `next` offset and the identity of the `last` message.

    That message is read again on every connection: if it differs, the topic is not the one it was.
    """

    lag_unit = "messages"

    def __init__(self, url: str, reading: Reading, follow: bool, accept_loss: bool = False) -> None:
        super().__init__()
        self._address, self._notices = Address.parse(url), reading.notices
        self._follow, self._accept_loss = follow, accept_loss
        self._settings = client_settings(self._address, reading.kafka)
        self._group = self._settings.get("group_id", DEFAULT_GROUP) or None if follow else None
        self.name = f"kafka topic {self._address.topic}"
        self._messages = Messages(self.name, url, reading, all_settings(reading.kafka))
        self._chores = Chores(self.name, url, self._group, reading.notices)
        self._carried, self._down = Carried(reading, accept_loss), Trouble(reading.notices, "source_down", url)
        self._marks: Bookmark = {}
        self._ends: dict[TopicPartition, int] = {}
        self._has_connected = False

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        self._marks = self._carried.take_from(bookmark)
        while not self.stop.is_set():
            try:
                with closing(Connection(self._address, self._settings, self._group)) as connection:
                    self._has_connected = True
                    yield from self._session(connection)
                return
            except _GAP:
                continue  # the next connection finds out what is missing
            except SourceUnavailable as error:
                # Credentials that worked may be in the middle of a change. Those that never did are wrong.
                if isinstance(error, _Lost) or (isinstance(error, Refused) and not self._has_connected):
                    raise
                self._wait(str(error))
            except (*_FATAL, AssertionError, ValueError) as error:
                raise error if isinstance(error, InputError) else UsageError(f"Kafka: {error}") from None
            except errors.TopicAuthorizationFailedError:
                self._wait(f"the topic {self._address.topic!r} may not be read; grant this user Read on it")
            except (errors.KafkaError, OSError) as error:
                self._wait(f"Kafka at {self._address.servers} cannot be read: {error}")

    def _wait(self, cause: str) -> None:
        if not self._follow:
            raise SourceUnavailable(cause) from None
        self.up, self.lag = False, None
        self._down.set(f"{cause}; trying again")
        self.stop.wait(1)

    def _session(self, connection: Connection) -> Iterator[tuple[Batch, Bookmark]]:
        self._assign(connection, partitions := connection.partitions())
        probed = time.monotonic()
        yield Batch(), self._carried.put_in(self._marks)
        while not self.stop.is_set() and (self._follow or self._behind()):
            again, fresh, marks = self._poll(connection.reader, partitions)
            if marks != self._marks or again:
                if (batch := self._decode(again, fresh)) is None:
                    return
                self._marks = marks
                yield batch, self._carried.put_in(marks)
            if not self.up and self._follow:
                log.info("reading %s: %d partitions", self.name, len(partitions))
                self._down.set("")
            self.up, self.lag = True, self._behind()
            if time.monotonic() - probed > PROBE_SECONDS:
                # In an outage a poll just returns nothing, so only a question shows the trouble.
                ends = connection.clerk.end_offsets(partitions, timeout_ms=TIMEOUT_MS)
                if self._follow:
                    self._ends = ends
                    self._chores.commit(connection, _offsets(self.stored, partitions))
                    self._chores.mind_delays(connection, _offsets(self._marks, partitions), ends)
                    if (found := connection.partitions()) != partitions:
                        self._assign(connection, partitions := found)
                probed = time.monotonic()

    def _decode(self, again: list[Any], fresh: list[Any]) -> Batch | None:
        """The batch of the fresh messages, however long the schema registry takes. None if `stop` comes first."""
        while not self.stop.is_set():
            try:
                with suppress(NotFound):
                    self._messages.batch(again)  # it shows how the topic is read until a new message comes
                return self._messages.batch(fresh)
            except SourceUnavailable as error:
                self._wait(str(error))
        return None

    def _behind(self) -> int:
        return sum(max(0, end - self._marks[str(p.partition)]["next"]) for p, end in self._ends.items())

    def _lost(self, cause: str) -> None:
        if not self._accept_loss:
            raise _Lost(f"{self.name}: {cause}. To go on from the oldest message there is, add --accept-data-loss")
        self._carried.doubt("source_gap", f"{self.name}: {cause}; going on from the oldest message there is")

    def _assign(self, connection: Connection, partitions: list[TopicPartition]) -> None:
        consumer = connection.reader
        starts = connection.clerk.beginning_offsets(partitions, timeout_ms=TIMEOUT_MS)
        ends = connection.clerk.end_offsets(partitions, timeout_ms=TIMEOUT_MS)
        if self._follow:
            self._ends = ends
        elif not self._ends:  # a replay ends where what is committed ends now
            self._ends = consumer.end_offsets(partitions, timeout_ms=TIMEOUT_MS)
            for partition, end in self._ends.items():
                if end < ends[partition]:
                    self._notices.add("source_stalled", open_transaction(self.name, partition, end))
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

    def _poll(self, consumer: KafkaConsumer, partitions: list[TopicPartition]) -> tuple[list[Any], list[Any], Bookmark]:
        """The messages that were read again, the new ones, and the marks after them."""
        again, messages, marks, deadline = [], [], dict(self._marks), time.monotonic() + BATCH_SECONDS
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
                    again.append(polled[0])
                end = float("inf") if self._follow else self._ends[partition]
                if fresh := [message for message in polled if mark["next"] <= message.offset < end]:
                    messages += fresh
                    marks[key] = {"next": fresh[-1].offset + 1, "last": _identity(fresh[-1])}
        for partition in partitions:  # the markers of transactions take up offsets, but are never polled
            mark, position = marks[str(partition.partition)], consumer.position(partition, timeout_ms=0)
            if position and position > mark["next"]:
                marks[str(partition.partition)] = mark | {"next": position}
        return again, messages, marks
