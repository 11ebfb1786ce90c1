"""Run a WSGI app on waitress. This is the one module that uses its private parts, which a test checks by name."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

import waitress
from flask import Flask
from waitress import wasyncore
from waitress.buffers import OverflowableBuffer
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser

THREADS = 64
DRAINED_BYTES = 2**30  # a longer body is refused at once, so a client that does not listen sees a reset


def _draining_channel(limit: int) -> type[HTTPChannel]:
    """Return a connection class that reads a body to its end, but keeps little more than `limit` bytes of it.

    The app then refuses it with 413. waitress would refuse it at the header and close the connection, and a client
    that is still sending, as Python's urllib is, would see only a reset.
    """

    class Buffer(OverflowableBuffer):
        def append(self, data: bytes) -> None:
            if len(self) <= limit:
                super().append(data)

    class Parser(HTTPRequestParser):
        def parse_header(self, header: bytes) -> None:
            super().parse_header(header)
            if self.body_rcv is not None:
                self.body_rcv.buf = Buffer(self.adj.inbuf_overflow)

    class Channel(HTTPChannel):
        parser_class = Parser

    return Channel


@contextmanager
def running(app: Flask, listener: socket.socket) -> Iterator[None]:
    """Serve an app on background threads for the duration of the block, and then close the socket."""
    logging.getLogger("waitress").setLevel(logging.ERROR)
    channels = dict[int, Any]()
    server = waitress.create_server(
        app,
        channels,
        sockets=[listener],
        threads=THREADS,
        connection_limit=900,
        asyncore_use_poll=True,
        channel_timeout=20,
        cleanup_interval=5,
        max_request_body_size=DRAINED_BYTES,
        ident="er-monitor",
    )
    server.channel_class = _draining_channel(app.config["MAX_CONTENT_LENGTH"])
    thread = Thread(target=server.run, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown(timeout=1)  # responses that are under way may finish
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))  # its loop ends when it has no channel
        thread.join()
