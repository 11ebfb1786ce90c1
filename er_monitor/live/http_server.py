"""What er-monitor's HTTP servers share: access control, security headers, error responses, and listening."""

import hmac
import ipaddress
import json
import logging
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import waitress
from flask import Flask, Response, abort, request, send_file
from waitress import wasyncore
from werkzeug.exceptions import HTTPException

from er_monitor.errors import InputError, UsageError, quoted
from er_monitor.json_conversion import to_json
from er_monitor.notices import log
from er_monitor.outputs import html

PASSWORD_VARIABLE = "ER_MONITOR_PASSWORD"
THREADS = 64
BODY_BYTES = 2**16

_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Access:
    """The access rule for pages with record ids: the password or, if none is set, a request from this machine."""

    loopback: bool
    password: str

    def check(self) -> None:
        """Abort the current request with 401 or 403 unless it is allowed."""
        if self.password:
            given = request.authorization.password if request.authorization else None
            if not hmac.compare_digest((given or "").encode(errors="replace"), self.password.encode(errors="replace")):
                challenge = {"WWW-Authenticate": 'Basic realm="er-monitor"'}
                abort(Response("This page needs the password.\n", 401, challenge))
        elif not self.loopback:
            abort(403, f"This page shows record ids. On a public address it is off until {PASSWORD_VARIABLE} is set.")
        elif not _is_loopback(urlsplit(f"//{request.host}").hostname):  # a web page elsewhere, by DNS rebinding
            abort(403, f"Without {PASSWORD_VARIABLE}, this page answers only as localhost or a loopback address.")


def json_response(value: object, status: int = 200) -> Response:
    """Return a result as a JSON response."""
    return Response(json.dumps(to_json(value)) + "\n", status, mimetype="application/json")


def guarded_app(access: Access, public: tuple[str, ...] = (), body_bytes: int = BODY_BYTES) -> Flask:
    """Build an app that serves the pages' assets, and in which every path but the `public` ones needs `access`.

    A route that changes anything must read its body with `request.get_json()`. That refuses other content types, and a
    page elsewhere cannot send JSON without the browser asking first.
    """
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = body_bytes

    @app.before_request
    def guard() -> None:
        if request.path not in public:
            access.check()

    @app.after_request
    def secure(response: Response) -> Response:
        response.headers.update({"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"})
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(InputError)
    def refuse(error: HTTPException | InputError) -> Response:
        status, message = (
            (error.http_status, str(error)) if isinstance(error, InputError) else (error.code or 500, error.description)
        )
        if request.path.startswith("/api/"):
            return json_response({"error": message}, status)
        return Response(html.render("message", message=str(message), retry=status == 503), status)

    @app.get("/assets/<name>")
    def asset(name: str) -> Response:
        return send_file(html.ASSETS.get(name) or abort(404), max_age=3600)

    return app


@contextmanager
def serve_in_background(create_app: Callable[[Access], Flask], listen: str) -> Iterator[str]:
    """Serve an app on background threads, and give the URL of its home page. The port is free again afterwards.

    Raises:
        UsageError: `listen` is not HOST:PORT, or cannot be bound.
    """
    host, _, port = listen.rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if not port.isdecimal() or int(port) > 65535:
        raise UsageError(f"--listen takes HOST:PORT, such as 127.0.0.1:9464, not {quoted(listen)}")
    try:
        listener = socket.create_server((host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {quoted(listen)} ({error}); choose another address with --listen") from None
    bound, port = listener.getsockname()[:2]
    access = Access(_is_loopback(bound), os.environ.get(PASSWORD_VARIABLE, ""))
    if not access.loopback and not access.password:
        log.warning("%s is not loopback and %s is not set, so no page with ids is served", host, PASSWORD_VARIABLE)
    logging.getLogger("waitress").setLevel(logging.ERROR)
    app = create_app(access)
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
        max_request_body_size=app.config["MAX_CONTENT_LENGTH"] + 1,
        ident="er-monitor",
    )
    thread = Thread(target=server.run, name="http", daemon=True)
    thread.start()
    try:
        yield f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
    finally:
        _stop_waitress(server, channels)
        thread.join()


def _stop_waitress(server: Any, channels: dict[int, Any]) -> None:
    """Stop a waitress server from another thread. It has no public way, so this alone uses its private parts."""
    server.task_dispatcher.shutdown(timeout=1)  # responses that are under way may finish
    server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))  # its loop ends when it has no channel
