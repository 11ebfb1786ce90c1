"""Work on a background thread: iterate ahead of the engine, or make a call that may have to be abandoned."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, Full, Queue
from threading import Event, Thread
from typing import Any, TypeVar

Item = TypeVar("Item")
_END = object()


def in_background(call: Callable[[], Item]) -> Future[Item]:
    """Start a call on its own thread. Unlike a thread of an executor, it does not keep Python from exiting."""
    future: Future[Item] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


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
