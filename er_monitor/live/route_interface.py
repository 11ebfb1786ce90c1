"""What the HTTP routes may ask of a live monitor."""

from dataclasses import dataclass
from typing import Protocol

from er_monitor.analysis.overview.status import MonitorHealth
from er_monitor.analysis.overview.summary import Summary
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.live.maintenance.erasure import ForgetResult
from er_monitor.live.shared_state import SharedState
from er_monitor.model import Batch, Entry
from er_monitor.options import Settings
from er_monitor.store.run_store import RunStore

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
        runs: The files of the runs that `watch --runs` keeps.
        settings: The settings of the engine.
        journalled: Whether there is a state folder.
    """

    state: SharedState
    records: RecordFields
    runs: RunStore
    settings: Settings
    journalled: bool

    def read_context(self) -> ReadContext:
        """Return the context in which to read one more source. It has notices of its own, which it may withdraw."""

    def health(self) -> MonitorHealth:
        """Return the state of the sources, the files and the threads. This never waits."""

    def failures(self) -> tuple[str, ...]:
        """Return why /healthz fails: a clause for each part that has stopped working. This never waits."""

    def posts_have_scores(self) -> bool:
        """Return whether any posted decision has had a score, in this run or an earlier one."""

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

    def refuse_post(self, refused: Batch, timeout: float) -> None:
        """Count a post that was refused, whose events `refused` gives as invalid. It raises as `post` does."""

    def submit(self, entry: Entry) -> None:
        """Commit something that a person did, such as an acknowledgement. Without --state this adds a notice.

        Raises:
            NotFound: The record or the alert that it names does not exist.
            UsageError: What the person saw is out of date.
            StateError: The journal cannot be written.
        """

    def forget(self, ids: list[str]) -> ForgetResult:
        """Delete these records, and erase their ids from memory and from the state folder."""
