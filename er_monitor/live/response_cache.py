"""Caches that let concurrent HTTP requests share one computation, so that many readers do not slow ingest."""

import time
from collections import deque
from collections.abc import Callable
from threading import Lock
from typing import Generic, TypeVar

Result = TypeVar("Result")

# A page is cached only while it gets this many requests within this many seconds.
BUSY_REQUESTS, BUSY_SECONDS = 5, 1.0

# While a page is being rendered, other requests get the previous one if it is at most this old. Otherwise they wait.
MAX_STALE_SECONDS = 3.0


class CachedPage:
    """A page that is rendered for each request when traffic is light, and once a second when it is heavy."""

    def __init__(self, render: Callable[[], str]) -> None:
        self._render = render
        self._lock = Lock()
        self._arrivals = deque([-float("inf")] * BUSY_REQUESTS, maxlen=BUSY_REQUESTS)
        self._latest = -float("inf"), ""

    def get(self) -> str:
        """Return the page's HTML."""
        self._arrivals.append(arrived := time.monotonic())
        rendered_at, page = self._latest
        if arrived - min(self._arrivals[0], rendered_at) < BUSY_SECONDS:
            return page
        if not self._lock.acquire(blocking=arrived - rendered_at > MAX_STALE_SECONDS):
            return page
        try:
            if self._latest[0] == rendered_at:  # otherwise another request rendered it meanwhile
                self._latest = time.monotonic(), self._render()
            return self._latest[1]
        finally:
            self._lock.release()


class CoalescedResult(Generic[Result]):
    """A result that is computed once for all the requests that wait for it, and is never older than they are.

    While events are arriving, each computation is followed by a pause of twice its processor time. That leaves
    ingest two thirds of the time.

    Args:
        work: Computes the result.
        position: Returns the engine's position, which shows whether events are arriving.
    """

    def __init__(self, work: Callable[[], Result], position: Callable[[], int]) -> None:
        self._work = work
        self._position = position
        self._lock = Lock()
        self._latest: tuple[float, Result] | None = None
        self._rest_until = 0.0
        self._computed_at = 0

    def get(self) -> Result:
        """Return the result of a computation that began after this call did."""
        arrived = time.monotonic()
        with self._lock:
            if not self._latest or self._latest[0] <= arrived:
                if self._position() != self._computed_at:
                    time.sleep(max(0, self._rest_until - time.monotonic()))
                self._computed_at = self._position()
                used = time.thread_time()
                self._latest = time.monotonic(), self._work()
                self._rest_until = time.monotonic() + 2 * (time.thread_time() - used)
            return self._latest[1]
