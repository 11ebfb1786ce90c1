"""Read on another thread, so that decoding overlaps with the engine's work."""

from collections.abc import Generator, Iterable
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread
from typing import Any, TypeVar

Item = TypeVar("Item")
_END = object()


def read_ahead(items: Iterable[Item], patience: float | None = None) -> Generator[Item | None, None, None]:
    """The same items and errors, in order; and None whenever `patience` seconds pass without one."""
    queue: Queue[tuple[Any, BaseException | None]] = Queue(1)
    abandoned = Event()

    def put(item: Any, error: BaseException | None = None) -> bool:
        while not abandoned.is_set():
            with suppress(Full):
                queue.put((item, error), timeout=0.1)
                return True
        return False

    def read() -> None:
        try:
            if all(map(put, items)):
                put(_END)
        except BaseException as error:
            put(None, error)
        finally:
            if isinstance(items, Generator):
                items.close()

    reader = Thread(target=read, name="reader", daemon=True)
    reader.start()
    try:
        while True:
            try:
                item, error = queue.get(timeout=patience)
            except Empty:
                item = error = None
            if error:
                raise error
            if item is _END:
                return
            yield item
    finally:
        abandoned.set()
        reader.join(3)  # it may be waiting on a pipe that never ends
