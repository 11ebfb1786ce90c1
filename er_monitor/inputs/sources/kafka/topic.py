"""Read every partition of a Kafka topic, from offsets that the journal stores."""

import time
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from er_monitor.errors import InputError, SourceUnavailable, UsageError
from er_monitor.inputs.formats.debezium import TableShape
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.bookmark_state import BookmarkState
from er_monitor.inputs.sources.interface import Bookmark, Source
from er_monitor.inputs.sources.kafka.connection import AuthenticationFailed, Connection
from er_monitor.inputs.sources.kafka.decoding import MessageDecoder
from er_monitor.inputs.sources.kafka.offset_commits_and_stalls import Housekeeping, open_transaction
from er_monitor.inputs.sources.kafka.settings import (
    DEFAULT_GROUP,
    TIMEOUT_MS,
    TopicAddress,
    all_settings,
    client_settings,
)
from er_monitor.inputs.sources.transient_notices import TransientNotice
from er_monitor.model import Batch
from er_monitor.notices import NoticeCode, log

BATCH_SECONDS = 0.2
PROBE_SECONDS = 2
_FATAL = (errors.KafkaConfigurationError, errors.UnsupportedCodecError, errors.IllegalArgumentError)
_GAP = (errors.OffsetOutOfRangeError, errors.LogTruncationError)


class _MessagesLost(SourceUnavailable):
    """Messages were deleted before they were read, so retrying is useless."""


def _identity(message: Any) -> list[int]:
    return [message.offset, message.timestamp, zlib.crc32(message.value or b"")]


def _offsets(positions: Bookmark, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
    return {each: positions[str(each.partition)]["next"] for each in partitions if str(each.partition) in positions}


class KafkaTopic(Source):
    """A Kafka topic as a source.

    The bookmark holds, for each partition, the `next` offset and the offset, timestamp and checksum of the `last`
    message. That message is read again on every connection: if it differs, the topic has been recreated.
    """

    lag_unit = "messages"

    def __init__(self, url: str, reading: ReadContext, follow: bool, accept_loss: bool = False) -> None:
        super().__init__()
        self._address = TopicAddress.parse(url)
        self._notices = reading.notices
        self._follow = follow
        self._accept_loss = accept_loss
        self._settings = client_settings(self._address, reading.kafka)
        self._group = self._settings.get("group_id", DEFAULT_GROUP) or None if follow else None
        self.name = f"kafka topic {self._address.topic}"
        self._decoder = MessageDecoder(self.name, url, reading, all_settings(reading.kafka))
        self._housekeeping = Housekeeping(self.name, url, self._group, reading.notices)
        self._state = BookmarkState(reading, accept_loss)
        self._down = TransientNotice(reading.notices, NoticeCode.SOURCE_DOWN, url)
        self._positions: Bookmark = {}
        self._ends: dict[TopicPartition, int] = {}
        self._has_connected = False

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        self._positions = self._state.restore(bookmark)
        self._decoder.changes.shape = TableShape(**self._state.remembered)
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
                if isinstance(error, _MessagesLost) or (
                    isinstance(error, AuthenticationFailed) and not self._has_connected
                ):
                    raise
                self._wait(str(error))
            except (*_FATAL, AssertionError, ValueError) as error:
                raise error if isinstance(error, InputError) else UsageError(f"Kafka: {error}") from None
            except errors.TopicAuthorizationFailedError:
                self._wait(f"the topic {self._address.topic!r} may not be read; grant this user Read on it")
            except (errors.KafkaError, OSError) as error:
                self._wait(f"Kafka at {self._address.servers} cannot be read: {error}")

    def _wait(self, cause: str) -> None:
        """Report the source as down and pause before a retry. A replay raises instead."""
        if not self._follow:
            raise SourceUnavailable(cause) from None
        self.up, self.lag = False, None
        self._down.set(f"{cause}; trying again")
        self.stop.wait(1)

    def _session(self, connection: Connection) -> Iterator[tuple[Batch, Bookmark]]:
        self._assign(connection, partitions := connection.partitions())
        probed = time.monotonic()
        yield Batch(), self._state.with_position(self._positions)
        while not self.stop.is_set() and (self._follow or self._unread_count()):
            reread, fresh, positions = self._poll(connection.fetcher, partitions)
            if positions != self._positions or reread:
                if (batch := self._decode(reread, fresh)) is None:
                    return
                self._positions = positions
                self._state.remembered = asdict(self._decoder.changes.shape)
                yield batch, self._state.with_position(positions)
            if not self.up and self._follow:
                log.info("reading %s: %d partitions", self.name, len(partitions))
                self._down.set("")
            self.up, self.lag = True, self._unread_count()
            if time.monotonic() - probed > PROBE_SECONDS:
                # In an outage a poll just returns nothing, so only a request reveals it.
                ends = connection.offset_client.end_offsets(partitions, timeout_ms=TIMEOUT_MS)
                if self._follow:
                    self._ends = ends
                    self._housekeeping.commit(connection, _offsets(self.stored, partitions))
                    self._housekeeping.report_delays(connection, _offsets(self._positions, partitions), ends)
                    if (found := connection.partitions()) != partitions:
                        self._assign(connection, partitions := found)
                probed = time.monotonic()

    def _decode(self, reread: list[Any], fresh: list[Any]) -> Batch | None:
        """Decode the `fresh` messages, retrying while the schema registry is down. Return None if stopped first."""
        while not self.stop.is_set():
            try:
                self._decoder.batch(reread, is_reread=True)  # so that the columns are known before a new message comes
                return self._decoder.batch(fresh)
            except SourceUnavailable as error:
                self._wait(str(error))
        return None

    def _unread_count(self) -> int:
        return sum(max(0, end - self._positions[str(p.partition)]["next"]) for p, end in self._ends.items())

    def _handle_loss(self, cause: str) -> None:
        """Raise because messages were lost, or add a notice if --accept-data-loss was given."""
        if not self._accept_loss:
            raise _MessagesLost(
                f"{self.name}: {cause}. To go on from the oldest message there is, add --accept-data-loss"
            )
        self._state.keep_notice(
            NoticeCode.SOURCE_GAP, f"{self.name}: {cause}; going on from the oldest message there is"
        )

    def _assign(self, connection: Connection, partitions: list[TopicPartition]) -> None:
        """Assign the partitions, check that no unread message has gone, and seek to the stored positions."""
        consumer = connection.fetcher
        starts = connection.offset_client.beginning_offsets(partitions, timeout_ms=TIMEOUT_MS)
        ends = connection.offset_client.end_offsets(partitions, timeout_ms=TIMEOUT_MS)
        if self._follow:
            self._ends = ends
        elif not self._ends:  # a replay ends where what is committed ends now
            self._ends = consumer.end_offsets(partitions, timeout_ms=TIMEOUT_MS)
            for partition, end in self._ends.items():
                if end < ends[partition]:
                    self._notices.add(NoticeCode.SOURCE_STALLED, open_transaction(self.name, partition, end))
        if len(self._positions) > len(partitions) or any(
            self._positions.get(str(p.partition), {}).get("next", 0) > ends[p] for p in partitions
        ):
            self._handle_loss("it ends before the offsets that were read, so it was recreated or cut short")
            self._positions = {}
        consumer.assign(partitions)
        for partition in partitions:
            key, start = str(partition.partition), starts[partition]
            stored = self._positions.setdefault(key, {"next": start})
            if stored["next"] < start:
                self._handle_loss(f"offsets {stored['next']} to {start - 1} of partition {key} were lost to retention")
                stored = self._positions[key] = {"next": start}
            consumer.seek(partition, max(start, stored["last"][0] if "last" in stored else stored["next"]))

    def _poll(self, consumer: KafkaConsumer, partitions: list[TopicPartition]) -> tuple[list[Any], list[Any], Bookmark]:
        """Poll for `BATCH_SECONDS`. Return the messages read again, the new messages, and the positions after them."""
        reread, messages = [], []
        positions = dict(self._positions)
        deadline = time.monotonic() + BATCH_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            for partition, polled in consumer.poll(int(left * 1000), max_records=2000).items():
                key = str(partition.partition)
                stored = positions[key]
                if polled[0].offset == stored.get("last", [None])[0] and _identity(polled[0]) != stored["last"]:
                    self._handle_loss(
                        f"offset {polled[0].offset} of partition {key} holds another message than before, "
                        "so it was recreated"
                    )
                    self._positions = {}
                    raise errors.OffsetOutOfRangeError(key)
                if polled[0].offset < stored["next"]:
                    reread.append(polled[0])
                end = float("inf") if self._follow else self._ends[partition]
                if fresh := [message for message in polled if stored["next"] <= message.offset < end]:
                    messages += fresh
                    positions[key] = {"next": fresh[-1].offset + 1, "last": _identity(fresh[-1])}
        for partition in partitions:  # the markers of transactions take up offsets, but are never polled
            stored, position = positions[str(partition.partition)], consumer.position(partition, timeout_ms=0)
            if position and position > stored["next"]:
                positions[str(partition.partition)] = stored | {"next": position}
        return reread, messages, positions
