"""A lock that no thread can keep to itself."""

from threading import Lock, RLock, local


class Turn:
    """Reentrant. A plain lock lets a busy thread take it again at once, so that one source could starve the others.

    Here whoever waits holds the gate, and the thread that has just let go must pass that gate too.
    """

    def __init__(self) -> None:
        self._gate, self._lock, self._own = Lock(), RLock(), local()

    def take(self, seconds: float = -1) -> bool:
        """Wait for the turn, for ever or for up to twice so many seconds. If it came, call `release` afterwards."""
        if depth := getattr(self._own, "depth", 0):
            taken = self._lock.acquire()
        elif taken := self._gate.acquire(timeout=seconds):
            try:
                taken = self._lock.acquire(timeout=seconds)
            finally:
                self._gate.release()
        self._own.depth = depth + taken
        return taken

    def release(self) -> None:
        """End a turn."""
        self._own.depth -= 1
        self._lock.release()

    def __enter__(self) -> None:
        self.take()

    def __exit__(self, *_: object) -> None:
        self.release()
