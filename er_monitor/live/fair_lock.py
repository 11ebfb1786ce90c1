"""A reentrant lock that a busy thread cannot monopolise."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock, get_ident


class FairLock:
    """A reentrant lock that goes to a waiting thread before its last holder can take it again.

    With a plain lock, one busy source could starve the others. Here a waiting thread holds a gate, which the thread
    that has just released the lock must pass too.
    """

    def __init__(self) -> None:
        self._gate = Lock()
        self._lock = Lock()
        self._owner: int | None = None

    @contextmanager
    def held(self, timeout: float = -1) -> Iterator[None]:
        """Hold the lock. Raise `TimeoutError` if the gate or the lock takes over `timeout` seconds; -1 is no limit."""
        if self._owner == get_ident():
            yield
            return
        if not self._gate.acquire(timeout=timeout):
            raise TimeoutError
        try:
            if not self._lock.acquire(timeout=timeout):
                raise TimeoutError
        finally:
            self._gate.release()
        self._owner = get_ident()
        try:
            yield
        finally:
            self._owner = None
            self._lock.release()
