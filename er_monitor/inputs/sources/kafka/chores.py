"""What is done beside reading a topic that is followed: commit offsets, and say what holds reading back."""

import time
from collections.abc import Mapping
from contextlib import suppress

from kafka import OffsetAndMetadata, TopicPartition, errors

from er_monitor.inputs.sources.kafka.connection import Connection
from er_monitor.inputs.sources.trouble import Trouble
from er_monitor.notices import Notices

# Transactions and quotas both come and go, so a hold-up must last this long to be told, and a quota be gone as long.
HELD_SECONDS = 5

Offsets = Mapping[TopicPartition, int]


def open_transaction(name: str, partition: TopicPartition, offset: int) -> str:
    """The notice of messages that cannot be read yet."""
    return (
        f"{name}: a transaction is open at offset {offset} of partition {partition.partition}, so no message from "
        "there on is read until its producer commits or aborts it"
    )


class Chores:
    """None of this can stop reading: whatever goes wrong is a notice."""

    def __init__(self, name: str, url: str, group: str | None, notices: Notices) -> None:
        self._name, self._group = name, group
        self._stalled, self._throttled, self._uncommitted = (
            Trouble(notices, code, url) for code in ("source_stalled", "source_throttled", "commit_refused")
        )
        self._waiting: dict[tuple[TopicPartition, int], float] = {}  # since when a partition has stood at an offset

    def commit(self, connection: Connection, stored: Offsets) -> None:
        """Only so that lag tools can see the monitor: these offsets are never read back."""
        if self._group and stored:
            offsets = {partition: OffsetAndMetadata(offset, "", -1) for partition, offset in stored.items()}
            with suppress(errors.KafkaError):
                connection.clerk.commit_async(offsets, self._committed)

    def _committed(self, _: object, answer: object) -> None:
        if not isinstance(answer, Exception):
            self._uncommitted.set("")
        elif not isinstance(answer, errors.RetriableError | errors.Cancelled):
            self._uncommitted.set(
                f"{self._name}: offsets cannot be committed to the group {self._group!r} ({type(answer).__name__}). "
                "Nothing is lost, but lag tools do not see the monitor. Grant the right, or set group_id to another "
                "name or to none"
            )

    def mind_delays(self, connection: Connection, reached: Offsets, ends: Offsets) -> None:
        """Give or withdraw the notices of a quota and of a partition that has messages and does not move."""
        now = time.monotonic()
        throttled = now < connection.heard.throttled_until + HELD_SECONDS
        self._throttled.set(f"{self._name}: a quota on the broker slows reading down" if throttled else "")
        behind = [place for place in reached.items() if place[1] < ends.get(place[0], 0)]
        self._waiting = {place: self._waiting.get(place, now) for place in behind}
        stuck = dict(place for place, since in self._waiting.items() if now - since >= HELD_SECONDS)
        if not stuck:
            self._stalled.set("")
        elif not throttled:
            with suppress(errors.KafkaTimeoutError):
                stable = connection.reader.end_offsets(list(stuck), timeout_ms=1000)
                held = (open_transaction(self._name, *place) for place in stuck.items() if stable[place[0]] <= place[1])
                self._stalled.set(next(held, ""))
