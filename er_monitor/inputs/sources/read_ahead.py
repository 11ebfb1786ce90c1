"""Iterate on a background thread, so that decoding overlaps with the engine's work."""

from collections.abc import Generator, Iterable
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread
from typing import Any, TypeVar

Item = TypeVar("Item")
_END = object()


def read_ahead(items: Iterable[Item], patience: float | None = None) -> Generator[Item | None, None, None]:
    """Yield the items of an iterable, which a background thread produces one item ahead.

    An exception of the iterable is raised here, after the items that preceded it.

    Args:
        items: The iterable. If it is a generator, it is closed when this one is.
        patience: If given, None is yielded whenever this many seconds pass without an item.
    """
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
