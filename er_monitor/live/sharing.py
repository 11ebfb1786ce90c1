"""Let many readers share one piece of work, so that their number does not decide how fast events are taken."""

import time
from collections import deque
from collections.abc import Callable
from threading import Lock
from typing import Generic, TypeVar

Result = TypeVar("Result")

CROWD, CROWD_SECONDS = 5, 1.0

# While a page is being made again, the one before may be given for this long. Then readers wait, and see that they do.
OLDEST_SECONDS = 3.0


class SharedPage:
    """A page that is made afresh for each reader, unless they come in a crowd: then once a second."""

    def __init__(self, render: Callable[[], str]) -> None:
        self._render, self._lock = render, Lock()
        self._arrivals = deque([-float("inf")] * CROWD, maxlen=CROWD)
        self._latest = -float("inf"), ""

    def get(self) -> str:
        """The page."""
        self._arrivals.append(arrived := time.monotonic())
        made, page = self._latest
        if arrived - min(self._arrivals[0], made) < CROWD_SECONDS:
            return page
        if not self._lock.acquire(blocking=arrived - made > OLDEST_SECONDS):
            return page
        try:
            if self._latest[0] == made:  # or another reader has made it while this one waited
                self._latest = time.monotonic(), self._render()
            return self._latest[1]
        finally:
            self._lock.release()


class SharedResult(Generic[Result]):
    """A result that is never older than the request for it. All who wait get the same one.

    While `position` moves, the work rests for twice as long as it took, which leaves ingest two thirds of the time.
    """

    def __init__(self, work: Callable[[], Result], position: Callable[[], int]) -> None:
        self._work, self._position, self._lock = work, position, Lock()
        self._latest: tuple[float, Result] | None = None
        self._rest_until, self._worked_at = 0.0, 0

    def get(self) -> Result:
        """The result of work that began after this call did."""
        arrived = time.monotonic()
        with self._lock:
            if not self._latest or self._latest[0] <= arrived:
                if self._position() != self._worked_at:
                    time.sleep(max(0, self._rest_until - time.monotonic()))
                started, used, self._worked_at = time.monotonic(), time.thread_time(), self._position()
                self._latest = started, self._work()
                self._rest_until = time.monotonic() + 2 * (time.thread_time() - used)
            return self._latest[1]
