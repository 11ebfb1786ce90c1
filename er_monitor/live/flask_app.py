"""The Flask app of a live monitor: its routes, and the limits on how many slow requests run at once."""

from collections.abc import Iterator
from threading import Semaphore

from flask import Flask, Response, abort, request
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from er_monitor.live import post_events
from er_monitor.live.access import Access, signature
from er_monitor.live.explaining.cluster_routes import BLUEPRINT, cluster_routes
from er_monitor.live.http_server import guarded_app, json_response
from er_monitor.live.maintenance.erasure import checked_ids
from er_monitor.live.page_routes import QUICK_ROUTES, add_pages
from er_monitor.live.route_interface import LiveMonitor
from er_monitor.live.runs.diff_route import add_diff_page
from er_monitor.live.summary_route import add_summary_route
from er_monitor.live.waitress_server import THREADS
from er_monitor.model import Acknowledgement
from er_monitor.outputs.prometheus_metrics import live_metrics

PUBLIC_ROUTES = ("/metrics", "/healthz", "/readyz")

# Other requests may take seconds. They get only some of the threads, so scrapes and the quick pages never wait.
# Those about a cluster have as many again of their own, so they never crowd out the summary or an acknowledgement.
SLOW_THREADS = (THREADS - post_events.POSTS_AT_ONCE - 8) // 2


class _LiveCollector(Collector):
    def __init__(self, monitor: LiveMonitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        state = self._monitor.state
        return live_metrics(state.snapshot, self._monitor.health(), state.analysis)


def create_app(monitor: LiveMonitor, access: Access) -> Flask:
    """Build the app. Metrics and health are open to anyone, and routes that show ids need `access`."""
    app = guarded_app(access, PUBLIC_ROUTES, post_events.POST_BYTES)
    state = monitor.state
    registry = CollectorRegistry()
    registry.register(_LiveCollector(monitor))
    ProcessCollector(registry=registry)
    post_events.register(app, monitor)
    slow, explaining = Semaphore(SLOW_THREADS), Semaphore(SLOW_THREADS)

    @app.before_request
    def admit() -> None:
        if request.path in (*PUBLIC_ROUTES, post_events.ROUTE) or request.endpoint == "asset":
            return
        if not state.snapshot:
            abort(503, "The journal is being replayed. Try again in a moment.")
        if request.path in QUICK_ROUTES:
            return
        threads = explaining if request.blueprint == BLUEPRINT else slow
        if not threads.acquire(blocking=False):
            abort(503, "The monitor is busy with other pages. Try again in a moment.")
        request.environ["er_monitor.threads"] = threads

    @app.teardown_request
    def release(_: BaseException | None) -> None:
        if threads := request.environ.pop("er_monitor.threads", None):
            threads.release()

    @app.get("/metrics")
    def metrics() -> Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(registry), content_type=content_type)

    @app.get("/healthz")
    def healthz() -> Response:
        failures = monitor.failures()
        return Response("\n".join(failures or ["ok"]) + "\n", 503 if failures else 200, mimetype="text/plain")

    @app.get("/readyz")
    def readyz() -> Response:
        text, status = ("ready\n", 200) if state.snapshot else ("replaying the journal\n", 503)
        return Response(text, status, mimetype="text/plain")

    add_summary_route(app, monitor)
    add_pages(app, monitor)
    add_diff_page(app, monitor)
    app.register_blueprint(cluster_routes(monitor))

    @app.post("/api/acknowledge")
    def acknowledge() -> Response:
        return _acknowledge(monitor, withdrawn=False)

    @app.post("/api/unacknowledge")
    def unacknowledge() -> Response:
        return _acknowledge(monitor, withdrawn=True)

    @app.post("/api/forget")
    def forget() -> Response:
        body = request.get_json()
        if not isinstance(body, dict) or "record" not in body:
            abort(400, 'Send {"record": "ID"}, or {"record": ["ID", ...]}.')
        ids = checked_ids(body["record"] if isinstance(body["record"], list) else [body["record"]])
        return json_response(monitor.forget(ids))

    return app


def _acknowledge(monitor: LiveMonitor, withdrawn: bool) -> Response:
    """Commit the acknowledgement in the current request, or its withdrawal, with who made it and when."""
    body = request.get_json()
    names = {key: body[key] for key in ("record", "alert") if body.get(key)} if isinstance(body, dict) else {}
    name = next(iter(names.values()), None)
    if not name or not isinstance(name, str) or not all(_is_count(body.get(key)) for key in ("size", "ec")):
        abort(400, 'Send {"record": "ID"} or {"alert": "ID"}, and perhaps the "size" and "ec" that you saw.')
    by, at = signature()
    record, alert = (name, "") if "record" in names else ("", name)
    seen = Acknowledgement(record, body.get("size"), body.get("ec"), withdrawn=withdrawn, alert=alert, by=by, at=at)
    monitor.submit(seen)
    return json_response({"unacknowledged" if withdrawn else "acknowledged": name, "journalled": monitor.journalled})


def _is_count(value: object) -> bool:
    return value is None or (type(value) is int and 0 <= value < 2**31)
