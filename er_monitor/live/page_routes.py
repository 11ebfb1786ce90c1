"""The HTTP routes of the live page, the list of alerts and the search box. The first two take no lock."""

import time
from contextlib import suppress
from functools import lru_cache, partial
from urllib.parse import urlencode

from flask import Flask, redirect, request
from werkzeug import Response

from er_monitor.errors import NotFound, quoted, spellings
from er_monitor.live.interface import LiveMonitor
from er_monitor.live.sharing import SharedPage
from er_monitor.outputs import html
from er_monitor.outputs.pages.alerts_page import Choice
from er_monitor.outputs.pages.live_page import Pulse

QUICK_ROUTES = ("/", "/alerts")


def add_pages(app: Flask, watch: LiveMonitor) -> None:
    """Register the routes on the app."""
    board = watch.board

    def render(template: str, **values: object) -> str:
        overview = board.overview(health := watch.health())
        analysed = board.analysis.summary.position if board.analysis else 0
        age = time.monotonic() - board.heartbeat
        pulse = Pulse(time.time() - age, age, health, analysed, board.invalid)
        return html.render(
            template, None, overview=overview, summary=overview.now, status=pulse, opened=board.opened, **values
        )

    front = SharedPage(partial(render, "audit"))

    @lru_cache(maxsize=32)
    def listing(choice: Choice) -> SharedPage:
        return SharedPage(partial(render, "alerts", query=choice))

    @app.get("/")
    def home() -> str:
        return front.get()

    @app.get("/alerts")
    def alerts() -> str:
        return listing(Choice.of(request.args)).get()

    @app.get("/find")
    def find() -> Response:
        """Redirect to the record or, failing that, the alert with this id."""
        text = request.args.get("record", "")
        with board.locked_view() as view, suppress(NotFound):
            return redirect(f"explain?{urlencode({'record': view.name(view.record(text))})}")
        for alert in board.snapshot.alerts if board.snapshot else ():
            if alert.id in spellings(text.lower()):
                listed = f"alerts?{urlencode({'state': 'all', 'text': alert.id})}"
                return redirect(f"explain?{urlencode({'alert': alert.id})}" if alert.status else listed)
        raise NotFound(
            f"No record or alert is called {quoted(text)}. A record may have been deleted, or not have come yet. "
            "Where the log has source columns, an id reads source:id."
        )
