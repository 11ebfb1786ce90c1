import socket

import waitress
from flask import Flask
from waitress import wasyncore
from waitress.adjustments import Adjustments

from er_monitor.live.waitress_server import _draining_channel


def test_waitress_has_the_private_parts_that_stop_it():
    server = waitress.create_server(Flask(__name__), channels := {}, sockets=[socket.create_server(("127.0.0.1", 0))])
    assert callable(server.trigger.pull_trigger)
    assert server.task_dispatcher.shutdown(timeout=5)
    assert server in channels.values()
    wasyncore.close_all(channels)
    assert not channels


def test_waitress_has_the_private_parts_by_which_a_long_body_is_drained():
    parser = _draining_channel(10).parser_class(Adjustments())
    parser.received(b"POST / HTTP/1.1\r\nContent-Length: 80\r\n\r\n")
    for _ in range(10):
        parser.received(b"x" * 8)
    assert (parser.completed, parser.error, parser.get_body_stream().read()) == (True, None, b"x" * 16)
    assert waitress.server.BaseWSGIServer.channel_class.parser_class is type(parser).__base__
