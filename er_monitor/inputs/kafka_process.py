"""Follow a Kafka topic in a child process.

kafka-python is pure Python. On a thread it would hold the interpreter lock against the engine and the scrapes.
The two processes exchange pickles over their own pipes, and the child ends when its input does.
"""

import gc
import logging
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from threading import Lock, Thread
from typing import IO, Any

from er_monitor.errors import InputError
from er_monitor.inputs.kafka import KafkaTopic
from er_monitor.inputs.options import Reading, log
from er_monitor.inputs.source import IDLE_SECONDS, Bookmark, Source
from er_monitor.model import Batch

_sending = Lock()


def _send(pipe: IO[bytes], message: Any) -> None:
    with _sending:
        pickle.dump(message, pipe)
        pipe.flush()


class KafkaProcess(Source):
    lag_unit = KafkaTopic.lag_unit

    def __init__(self, url: str, reading: Reading, accept_loss: bool) -> None:
        super().__init__()
        self._arguments = url, reading, True, accept_loss
        self.name = KafkaTopic(*self._arguments).name  # this checks the settings, and connects to nothing

    def read(self, bookmark: Bookmark) -> Iterator[tuple[Batch, Bookmark]]:
        command = [sys.executable, "-P", "-m", __name__]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as child:
            assert child.stdin and child.stdout
            try:
                _send(child.stdin, (self._arguments, bookmark))
                while not self.stop.is_set():
                    kind, *content = pickle.load(child.stdout)
                    if kind == "batch":
                        yield content[0], content[1]
                    elif kind == "health":
                        self.up, self.lag = content
                        _send(child.stdin, self.stored)
                    elif kind == "log":
                        log.log(content[0], "%s", content[1])
                    else:
                        raise InputError(content[0])
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                if not self.stop.wait(1):  # a supervisor's signal may reach the child first
                    raise InputError(f"the process that reads {self.name} has died; start the monitor again") from None
            finally:
                child.kill()


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _send(sys.stdout.buffer, ("log", record.levelno, record.getMessage()))


def _report(topic: KafkaTopic) -> None:
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            _send(sys.stdout.buffer, ("health", topic.up, topic.lag))
            topic.stored = pickle.load(sys.stdin.buffer)
            time.sleep(IDLE_SECONDS)
    os._exit(0)


def _work() -> None:
    arguments, bookmark = pickle.load(sys.stdin.buffer)
    log.handlers, topic = [_Forward()], KafkaTopic(*arguments)
    log.setLevel(logging.INFO)
    gc.set_threshold(100_000)  # every message is a few objects, none of them in a cycle
    (reporter := Thread(target=_report, args=[topic], daemon=True)).start()
    try:
        for batch, mark in topic.read(bookmark):
            _send(sys.stdout.buffer, ("batch", batch, mark))
    except InputError as error:
        _send(sys.stdout.buffer, ("error", str(error)))
        reporter.join()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):  # the parent has gone
        _work()
    os._exit(0)
