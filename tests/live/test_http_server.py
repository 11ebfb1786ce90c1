import socket

import waitress
from flask import Flask
from waitress import wasyncore


def test_waitress_has_the_private_parts_that_stop_it():
    server = waitress.create_server(Flask(__name__), channels := {}, sockets=[socket.create_server(("127.0.0.1", 0))])
    assert callable(server.trigger.pull_trigger)
    assert server.task_dispatcher.shutdown(timeout=5)
    assert server in channels.values()
    wasyncore.close_all(channels)
    assert not channels
