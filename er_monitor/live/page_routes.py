"""The HTTP routes of the live page, the list of alerts and the search box. The first two take no lock."""

import time
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import urlencode

from flask import Flask, redirect, request
from werkzeug import Response

from er_monitor.errors import NotFound, possible_ids, quoted
from er_monitor.live.response_cache import CachedPage
from er_monitor.live.route_interface import LiveMonitor
from er_monitor.outputs import html
from er_monitor.outputs.pages.alerts_page import AlertQuery
from er_monitor.outputs.pages.live_status import LiveStatus

QUICK_ROUTES = ("/", "/alerts")


def add_pages(app: Flask, watch: LiveMonitor) -> None:
    """Register the routes on the app."""
    board = watch.state

    def render(template: str, **values: object) -> str:
        overview = board.overview(health := watch.health())
        analysed = board.analysis.summary.position if board.analysis else 0
        age = time.monotonic() - board.heartbeat
        pulse = LiveStatus(time.time() - age, age, health, analysed, board.latest_invalid)
        return html.render(
            template,
            None,
            overview=overview,
            summary=overview.summary,
            status=pulse,
            opened=board.opened_times,
            **values,
        )

    front = CachedPage(partial(render, "audit"))

    @lru_cache(maxsize=32)
    def listing(choice: AlertQuery) -> CachedPage:
        return CachedPage(partial(render, "alerts", query=choice))

    @app.get("/")
    def home() -> str:
        return front.get()

    @app.get("/alerts")
    def alerts() -> str:
        return listing(AlertQuery.of(request.args)).get()

    @app.get("/find")
    def find() -> Response:
        """Redirect to the record or, failing that, the alert with this id."""
        text = request.args.get("record", "")
        with board.locked_view() as view, suppress(NotFound):
            return redirect(f"explain?{urlencode({'record': view.name(view.record(text))})}")
        for alert in board.snapshot.alerts if board.snapshot else ():
            if alert.id in possible_ids(text.lower()):
                listed = f"alerts?{urlencode({'state': 'all', 'text': alert.id})}"
                return redirect(f"explain?{urlencode({'alert': alert.id})}" if alert.status else listed)
        raise NotFound(
            f"No record or alert is called {quoted(text)}. A record may have been deleted, or not have come yet. "
            "Where the log has source columns, an id reads source:id."
        )
