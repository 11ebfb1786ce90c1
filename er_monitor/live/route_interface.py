"""What the HTTP routes may ask of a live monitor."""

from dataclasses import dataclass
from typing import Protocol

from er_monitor.analysis.overview.status import MonitorHealth
from er_monitor.analysis.overview.summary import Summary
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.live.maintenance.erasure import ForgetResult
from er_monitor.live.shared_state import SharedState
from er_monitor.model import Acknowledgement, Batch
from er_monitor.options import Settings

POSTS = "http"  # the name of the source that posts count under. Posts are taken whether or not it is given


@dataclass(frozen=True)
class PostResult:
    """The response to a post of events."""

    events: int
    position: int  # after its last event
    repeated: bool  # whether an earlier post with this key had brought them
    journalled: bool  # false only without --state


class LiveMonitor(Protocol):
    """The interface between the routes and `Watch`. Any thread may use it, and every change goes through a commit.

    Attributes:
        board: The published snapshot and analysis, and locked reads of the engine.
        records: Looks up the fields of records.
        settings: The settings of the engine.
        journalled: Whether there is a state folder.
    """

    state: SharedState
    records: RecordFields
    settings: Settings
    journalled: bool

    def read_context(self) -> ReadContext:
        """Return the context in which to read one more source. It has notices of its own, which it may withdraw."""

    def health(self) -> MonitorHealth:
        """Return the state of the sources, the files and the threads. This never waits."""

    def summary(self, fresh: bool = True) -> Summary:
        """Return the summary at this moment. Unless it must be `fresh`, its causes may be a little older."""

    def post(self, batch: Batch, key: bytes | None, checksum: int, timeout: float) -> PostResult:
        """Commit posted events, unless a post with the same idempotency key was committed before.

        Args:
            batch: The events, all of them valid.
            key: A digest of the idempotency key, if there is one.
            checksum: The CRC-32 of the body.
            timeout: About how many seconds to wait for other commits.

        Raises:
            TimeoutError: Other commits took too long.
            StateError: The monitor is starting or stopping, or cannot write.
            InputError: The key came before with another body.
        """

    def acknowledge(self, seen: Acknowledgement) -> None:
        """Accept a cluster as one true entity, or withdraw that.

        Raises:
            NotFound: The cluster has no open alert.
            UsageError: It has changed too much since it was seen.
        """

    def forget(self, ids: list[str]) -> ForgetResult:
        """Delete these records, and erase their ids from memory and from the state folder."""
