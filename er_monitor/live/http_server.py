"""What er-monitor's HTTP servers share: the access check, security headers, error responses, and listening."""

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flask import Flask, Response, abort, request, send_file
from werkzeug.exceptions import HTTPException

from er_monitor.errors import InputError, UsageError, quoted
from er_monitor.json_conversion import to_json
from er_monitor.live import waitress_server
from er_monitor.live.access import PASSWORD_VARIABLE, Access
from er_monitor.notices import log
from er_monitor.outputs import html

BODY_BYTES = 2**16

_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"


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
    with listener:
        bound, port = listener.getsockname()[:2]
        access = Access.from_environment(bound)
        if not access.loopback and not access.has_password:
            log.warning("%s is not loopback and %s is not set, so no page with ids is served", host, PASSWORD_VARIABLE)
        with waitress_server.running(create_app(access), listener):
            yield f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
