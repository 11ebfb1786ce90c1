"""The HTTP server of `watch` and `demo`: metrics and health for anyone, ids only for those allowed."""

import hmac
import ipaddress
import json
import logging
import os
import socket
from collections.abc import Callable, Iterator
from threading import Semaphore, Thread
from typing import Any
from urllib.parse import urlsplit

import waitress
from flask import Flask, Response, abort, request, send_file
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from werkzeug.exceptions import HTTPException

from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.errors import InputError, UsageError, quoted
from er_monitor.json_form import to_json
from er_monitor.live.board import Board
from er_monitor.live.explainer import elsewhere, explanation_of, rejections_of
from er_monitor.notices import log
from er_monitor.outputs import html
from er_monitor.outputs.exports import json_lines
from er_monitor.outputs.metrics import live_metrics

PASSWORD_VARIABLE = "ER_MONITOR_PASSWORD"
PUBLIC_ROUTES = ("/metrics", "/healthz", "/readyz")

# Requests that show ids may take seconds. They get only some of the threads, so scrapes never wait.
THREADS, SLOW_THREADS, EXPLAINING = 12, 8, 2

_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"


class _LiveCollector(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[Metric]:
        return live_metrics(self._board.snapshot, self._board.health(), self._board.analysis)


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(to_json(value)) + "\n", status, mimetype="application/json")


def _check_access(loopback: bool, password: str) -> None:
    if password:
        given = request.authorization.password if request.authorization else None
        if not hmac.compare_digest((given or "").encode(errors="replace"), password.encode(errors="replace")):
            abort(Response("This page needs the password.\n", 401, {"WWW-Authenticate": 'Basic realm="er-monitor"'}))
    elif not loopback:
        abort(
            403,
            f"This page shows record ids. On a public address it is off until {PASSWORD_VARIABLE} is set.",
        )
    elif not _is_loopback(urlsplit(f"//{request.host}").hostname):  # a web page elsewhere, by DNS rebinding
        abort(403, f"Without {PASSWORD_VARIABLE}, this page answers only as localhost or a loopback address.")


def create_app(board: Board, loopback: bool, password: str) -> Flask:
    """The routes of a live monitor."""
    app, registry = Flask(__name__, static_folder=None), CollectorRegistry()
    app.config["MAX_CONTENT_LENGTH"] = 2**16
    registry.register(_LiveCollector(board))
    ProcessCollector(registry=registry)
    slow, explaining = Semaphore(SLOW_THREADS), Semaphore(EXPLAINING)

    @app.before_request
    def guard() -> None:
        if request.path in PUBLIC_ROUTES:
            return
        _check_access(loopback, password)
        if not board.snapshot:
            abort(503, "The journal is being replayed. Try again in a moment.")
        if not slow.acquire(blocking=False):
            abort(503, "The monitor is busy with other pages. Try again in a moment.")
        request.environ["er_monitor.slow"] = True

    @app.teardown_request
    def release(_: BaseException | None) -> None:
        if request.environ.pop("er_monitor.slow", False):
            slow.release()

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
            return _json({"error": message}, status)
        return Response(html.render("message", message=str(message), retry=status == 503), status)

    @app.get("/metrics")
    def metrics() -> Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(registry), content_type=content_type)

    @app.get("/healthz")
    def healthz() -> Response:
        return Response("ok\n", mimetype="text/plain")

    @app.get("/readyz")
    def readyz() -> Response:
        return Response(
            *(("ready\n", 200) if board.snapshot else ("replaying the journal\n", 503)), mimetype="text/plain"
        )

    @app.get("/api/summary")
    def summary() -> Response:
        return _json(board.summary())

    @app.get("/")
    def home() -> str:
        return html.audit_html(board.overview())

    @app.get("/assets/<name>")
    def asset(name: str) -> Response:
        return send_file(html.ASSETS.get(name) or abort(404), max_age=3600)

    def studied(work: Callable[..., Any], *arguments: object) -> Any:
        with board.lock:
            cluster = ClusterCopy.of(board.view, _record_asked_for(board))
        with explaining:
            return elsewhere(work, cluster, *arguments)

    @app.get("/api/explain")
    def explain_json() -> Response:
        return _json(studied(explanation_of, False))

    @app.get("/explain")
    def explain_page() -> str:
        return html.render("explain", found=studied(explanation_of, True))

    @app.get("/api/repair")
    def repair() -> Response:
        events = studied(rejections_of, request.args.get("number", 1, int)) or abort(404, "There is no such repair.")
        headers = {"Content-Disposition": "attachment; filename=repair.jsonl"}
        return Response("".join(json_lines(events)), 200, headers, "application/x-ndjson")

    @app.post("/api/acknowledge")
    def acknowledge() -> Response:
        body = request.get_json()  # a page elsewhere cannot send JSON without the browser asking first
        if not isinstance(body, dict) or not isinstance(body.get("record"), str):
            abort(400, 'Send {"record": "ID"}.')
        board.acknowledge(body["record"])
        return _json({"acknowledged": body["record"]})

    return app


def _record_asked_for(board: Board) -> str:
    if record := request.args.get("record"):
        return record
    now, name = board.view.snapshot(), request.args.get("alert", "")
    if status := request.args.get("status"):
        largest = next((hole for hole in now.black_holes if hole.status == status), None)
        name = largest.id if largest else abort(404, "No black hole has that status now.")
    if not name:
        abort(400, "Name a record or an alert: ?record=ID or ?alert=ID.")
    alerts = {alert.id: alert for alert in now.alerts}
    while name in alerts and (into := alerts[name].merged_into):
        name = into
    if (cluster := board.view.open_clusters().get(name)) is not None:
        return board.view.name(board.view.hub_of(cluster))
    return (alerts[name].member if name in alerts else "") or abort(
        404, f"There is no black-hole alert {quoted(name)}."
    )


def serve(board: Board, listen: str) -> str:
    """Serve on a thread for as long as the process lives. Returns the address of the live page."""
    host, _, port = listen.rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if not port.isdecimal() or int(port) > 65535:
        raise UsageError(f"--listen takes HOST:PORT, such as 127.0.0.1:9464, not {quoted(listen)}")
    try:
        listener = socket.create_server((host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {quoted(listen)} ({error}); choose another address with --listen") from None
    bound, port = listener.getsockname()[:2]
    loopback, password = _is_loopback(bound), os.environ.get(PASSWORD_VARIABLE, "")
    if not loopback and not password:
        log.warning(
            "%s is not loopback and %s is not set, so only metrics and health are served",
            host,
            PASSWORD_VARIABLE,
        )
    logging.getLogger("waitress").setLevel(logging.ERROR)
    server = waitress.create_server(
        create_app(board, loopback, password),
        sockets=[listener],
        threads=THREADS,
        connection_limit=900,
        asyncore_use_poll=True,
        channel_timeout=20,
        cleanup_interval=5,
        max_request_body_size=2**16,
        ident="er-monitor",
    )
    Thread(target=server.run, name="http", daemon=True).start()
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
