"""The HTTP routes of the live page, the list of alerts and the search box."""

import time
from contextlib import suppress
from functools import lru_cache, partial
from threading import Semaphore
from urllib.parse import urlencode

from flask import Flask, abort, redirect, request
from werkzeug import Response

from er_monitor.core.detector.alerts import BLACK_HOLE
from er_monitor.errors import NotFound, possible_ids, quoted
from er_monitor.live.access import is_read_only
from er_monitor.live.explaining.cluster_routes import not_found_page
from er_monitor.live.response_cache import CachedPage
from er_monitor.live.route_interface import LiveMonitor
from er_monitor.outputs import html
from er_monitor.outputs.pages.alerts_page import AlertQuery
from er_monitor.outputs.pages.live_status import LiveStatus

# These pages are built from published results, so they show a stuck monitor and do not wait for it.
QUICK_ROUTES = ("/", "/alerts")

# Filtering the alerts by a member does need the engine. If that is stuck, only so many requests wait for it.
MEMBER_LOOKUPS = 2


def add_pages(app: Flask, monitor: LiveMonitor) -> None:
    """Register the routes on the app."""
    state = monitor.state
    member_lookups = Semaphore(MEMBER_LOOKUPS)

    def render(template: str, **values: object) -> str:
        health = monitor.health()
        overview = state.overview(health)
        analysed_position = state.analysis.summary.position if state.analysis else 0
        age = time.monotonic() - state.heartbeat
        status = LiveStatus(time.time() - age, age, health, analysed_position, state.latest_invalid)
        values |= {"overview": overview, "summary": overview.summary, "status": status, "opened": state.opened_times}
        return html.render(template, None, **values)

    @lru_cache(maxsize=32)
    def cached(
        template: str, may_change: bool, query: AlertQuery | None = None, holder: str | None = None
    ) -> CachedPage:
        return CachedPage(partial(render, template, may_change=may_change, query=query, holder=holder))

    def alert_holding(record: str) -> str | None:
        """Return the id of the open alert on this record's cluster, if there is such a record and such an alert."""
        if not member_lookups.acquire(timeout=1):
            abort(503, "The monitor is too busy to filter the alerts. Try again in a moment.")
        try:
            with state.locked_view() as view:
                alert = view.alert_on(int(view.cluster_of(view.record(record))))
        except NotFound:
            return None
        finally:
            member_lookups.release()
        return alert.id if alert else None

    @app.get("/")
    def home() -> str:
        return cached("audit", not is_read_only()).get()

    @app.get("/alerts")
    def alerts() -> str:
        query = AlertQuery.of(request.args)
        return cached("alerts", not is_read_only(), query, alert_holding(query.text) if query.text else None).get()

    @app.get("/find")
    def find() -> Response | tuple[str, int]:
        """Redirect to the record or, failing that, the alert with this id. Otherwise suggest similar ids."""
        text = request.args.get("record", "")
        with state.locked_view() as view, suppress(NotFound):
            return redirect(f"explain?{urlencode({'record': view.name(view.record(text))})}")
        for alert in state.snapshot.alerts if state.snapshot else ():
            if alert.id in possible_ids(text.lower()):
                listed = f"alerts?{urlencode({'state': 'all', 'text': alert.id})}"
                return redirect(f"explain?{urlencode({'alert': alert.id})}" if alert.kind == BLACK_HOLE else listed)
        message = (
            f"No record or alert is called {quoted(text)}. A record may have been deleted, or not have come yet. "
            "Where the log has source columns, an id reads source:id."
        )
        return not_found_page(state, message)
