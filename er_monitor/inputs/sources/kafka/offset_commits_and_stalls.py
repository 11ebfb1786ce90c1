"""Periodic tasks while a topic is followed: commit offsets, and report quotas and open transactions."""

import time
from collections.abc import Mapping
from contextlib import suppress

from kafka import OffsetAndMetadata, TopicPartition, errors

from er_monitor.inputs.sources.kafka.connection import Connection
from er_monitor.inputs.sources.transient_notices import TransientNotice
from er_monitor.notices import NoticeCode, Notices

# A partition must be stuck this long before it is reported, and a quota gone this long before its notice ends.
HELD_SECONDS = 5

Offsets = Mapping[TopicPartition, int]


def open_transaction(name: str, partition: TopicPartition, offset: int) -> str:
    """Return the message that says that an open transaction blocks a partition at `offset`."""
    return (
        f"{name}: a transaction is open at offset {offset} of partition {partition.partition}, so no message from "
        "there on is read until its producer commits or aborts it"
    )


class Housekeeping:
    """The periodic tasks of one topic. A failure here becomes a notice, and never stops reading."""

    def __init__(self, name: str, url: str, group: str | None, notices: Notices) -> None:
        self._name = name
        self._group = group
        self._stalled, self._throttled, self._uncommitted = (
            TransientNotice(notices, code, url)
            for code in (NoticeCode.SOURCE_STALLED, NoticeCode.SOURCE_THROTTLED, NoticeCode.COMMIT_REFUSED)
        )
        self._waiting: dict[tuple[TopicPartition, int], float] = {}  # since when a partition has stood at an offset

    def commit(self, connection: Connection, stored: Offsets) -> None:
        """Commit the journalled offsets, so that lag tools can see the monitor. They are never read back."""
        if self._group and stored:
            offsets = {partition: OffsetAndMetadata(offset, "", -1) for partition, offset in stored.items()}
            with suppress(errors.KafkaError):
                connection.offset_client.commit_async(offsets, self._committed)

    def _committed(self, _: object, answer: object) -> None:
        if not isinstance(answer, Exception):
            self._uncommitted.set("")
        elif not isinstance(answer, errors.RetriableError | errors.Cancelled):
            self._uncommitted.set(
                f"{self._name}: offsets cannot be committed to the group {self._group!r} ({type(answer).__name__}). "
                "Nothing is lost, but lag tools do not see the monitor. Grant the right, or set group_id to another "
                "name or to none"
            )

    def report_delays(self, connection: Connection, reached: Offsets, ends: Offsets) -> None:
        """Add or withdraw the notices of a broker quota, and of a partition that has messages but does not advance."""
        now = time.monotonic()
        throttled = now < connection.listener.throttled_until + HELD_SECONDS
        self._throttled.set(f"{self._name}: a quota on the broker slows reading down" if throttled else "")
        behind = [place for place in reached.items() if place[1] < ends.get(place[0], 0)]
        self._waiting = {place: self._waiting.get(place, now) for place in behind}
        stuck = dict(place for place, since in self._waiting.items() if now - since >= HELD_SECONDS)
        if not stuck:
            self._stalled.set("")
        elif not throttled:
            with suppress(errors.KafkaTimeoutError):
                stable = connection.fetcher.end_offsets(list(stuck), timeout_ms=1000)
                held = (open_transaction(self._name, *place) for place in stuck.items() if stable[place[0]] <= place[1])
                self._stalled.set(next(held, ""))
