"""The route /api/summary, which answers at once under load, and with every figure up to date when the load ends."""

import time
from concurrent.futures import wait
from functools import partial

from flask import Flask, Response

from er_monitor.inputs.sources.read_ahead import in_background
from er_monitor.json_conversion import Json
from er_monitor.live.http_server import json_response
from er_monitor.live.response_cache import CoalescedResult
from er_monitor.live.route_interface import LiveMonitor

# Up to this position a full summary is quick enough to be computed for each request, even under load.
SMALL_EVENTS = 200_000
# A full summary is begun only after this long with no new event, so that a gap between two batches starts none.
IDLE_SECONDS = 0.05
POLL_SECONDS = 0.01


def add_summary_route(app: Flask, monitor: LiveMonitor) -> None:
    """Register the route on the app.

    A full summary scans the links and the gold. A request waits for one only while no event arrives, and otherwise
    gets the published summary. Either covers every commit that had returned when the request came.
    """
    state = monitor.state
    full = CoalescedResult(lambda: monitor.summary().to_dict(), lambda: state.position)

    def published() -> Json:
        """Return the latest snapshot, with the slow figures of the latest analysis and the position of that."""
        summary, analysed_position = state.published_summary(monitor.health().context)
        is_behind = analysed_position != summary.position
        return summary.to_dict() | ({"analysed_position": analysed_position} if is_behind else {})

    def has_events_after(position: int) -> bool:
        return state.incoming_position > position and state.has_analysis

    @app.get("/api/summary")
    def summary() -> Response:
        assert state.snapshot
        if state.snapshot.position <= SMALL_EVENTS:
            return json_response(full.get())
        is_busy = partial(has_events_after, state.snapshot.position)
        idle_at = time.monotonic() + IDLE_SECONDS
        computing = None
        while not is_busy():
            if time.monotonic() < idle_at:
                time.sleep(POLL_SECONDS)
                continue
            computing = computing or in_background(full.get)
            if wait([computing], POLL_SECONDS).done:
                return json_response(computing.result())
        return json_response(published())
