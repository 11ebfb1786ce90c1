"""Follow a Kafka topic in a child process.

kafka-python is pure Python. On a thread it would hold the interpreter lock against the engine and the scrapes.
The child sends batches, reports, notices, log records and errors down one pipe, and ends when the parent's end closes.
"""

import gc
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from operator import methodcaller
from threading import Lock, Thread

from er_monitor.errors import InputError, SourceUnavailable
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.interface import IDLE_SECONDS, Bookmark, Source
from er_monitor.inputs.sources.kafka.topic import KafkaTopic
from er_monitor.inputs.sources.transient_notices import DiscardedNotices
from er_monitor.model import Batch
from er_monitor.notices import InputInfo, NoticeCode, Notices, log


@dataclass(frozen=True)
class _TopicStatus:
    """The topic's status, sent by the child. The parent answers each with the latest journalled bookmark."""

    up: bool
    lag: int | None


class KafkaProcess(Source):
    """A source that runs a `KafkaTopic` in a child process and relays its batches."""

    lag_unit = KafkaTopic.lag_unit

    def __init__(self, url: str, reading: ReadContext, accept_loss: bool) -> None:
        super().__init__()
        self._notices = reading.notices
        self._arguments = url, replace(reading, notices=Notices()), accept_loss
        self.name = KafkaTopic(url, reading, follow=True).name  # this checks the settings, and connects to nothing

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        context = multiprocessing.get_context("spawn")
        pipe, childs_end = context.Pipe()
        child = context.Process(target=_child_main, args=(childs_end, *self._arguments, bookmark), daemon=True)
        child.start()
        childs_end.close()
        try:
            while not self.stop.is_set():
                match message := pipe.recv():
                    case _TopicStatus():
                        self.up, self.lag = message.up, message.lag
                        pipe.send(self.stored)
                    case methodcaller():
                        message(self._notices)
                    case logging.LogRecord():
                        log.handle(message)
                    case InputError():
                        raise message
                    case _:
                        yield message
        except (EOFError, OSError):
            self.up = False
            if not self.stop.wait(1):  # a supervisor's signal may reach the child first
                raise SourceUnavailable(
                    f"the process that reads {self.name} has died; start the monitor again"
                ) from None
        finally:
            self.up, self.lag = False, None
            child.kill()
            pipe.close()


class _Outbox:
    """The child's end of the pipe, as a queue that its two threads and its log can share."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._sending = pipe, Lock()

    def put_nowait(self, message: object) -> None:
        with self._sending:
            self._pipe.send(message)


class _RelayedNotices(Notices):
    """The child's notices. Each change is repeated in the parent, before the batch that caused it arrives."""

    def __init__(self, outbox: _Outbox) -> None:
        super().__init__(DiscardedNotices())  # the parent logs them
        self._outbox = outbox

    def add(self, code: NoticeCode, message: str, about: str | None = None, revise: bool = True) -> None:
        super().add(code, message, about, revise)
        self._outbox.put_nowait(methodcaller("add", code, message, about, revise))

    def withdraw(self, code: NoticeCode, about: str | None = None) -> None:
        super().withdraw(code, about)
        self._outbox.put_nowait(methodcaller("withdraw", code, about))

    def describe_input(self, info: InputInfo, merge: bool = False) -> None:
        super().describe_input(info, merge)
        self._outbox.put_nowait(methodcaller("describe_input", info, merge))


def _send_status(topic: KafkaTopic, outbox: _Outbox, pipe: Connection) -> None:
    """Send the topic's status to the parent repeatedly, and exit the process when the parent has gone."""
    with suppress(EOFError, OSError):
        while True:
            outbox.put_nowait(_TopicStatus(topic.up, topic.lag))
            topic.stored = pipe.recv()
            time.sleep(IDLE_SECONDS)
    os._exit(0)


def _child_main(pipe: Connection, url: str, reading: ReadContext, accept_loss: bool, bookmark: Bookmark) -> None:
    """Read the topic and send its batches to the parent. This is the child's main function."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal's Ctrl-C is the parent's to handle
    outbox = _Outbox(pipe)
    topic = KafkaTopic(url, replace(reading, notices=_RelayedNotices(outbox)), follow=True, accept_loss=accept_loss)
    log.handlers = [QueueHandler(outbox)]  # type: ignore[arg-type]  # a handler only puts
    log.setLevel(logging.INFO)
    gc.set_threshold(100_000)  # every message is a few objects, none of them in a cycle
    (reporter := Thread(target=_send_status, args=[topic, outbox, pipe], daemon=True)).start()
    with suppress(OSError):  # the parent has gone
        try:
            for item in topic.read(bookmark):
                outbox.put_nowait(item)
        except InputError as error:
            outbox.put_nowait(error)
            reporter.join()
