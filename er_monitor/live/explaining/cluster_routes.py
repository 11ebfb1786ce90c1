"""The HTTP routes for one cluster: its explanation, its members and its repairs."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pyarrow as pa
from flask import Blueprint, Response, abort, request

from er_monitor.analysis.explanation.cluster_copy import MOST_RECORDS
from er_monitor.analysis.explanation.cluster_lookup import ClusterRef, members_of, still_joined
from er_monitor.analysis.explanation.explain import Explanation
from er_monitor.analysis.explanation.repairs import rejections
from er_monitor.analysis.overview.similar_ids import similar_ids
from er_monitor.core.detector.alerts import Alert
from er_monitor.errors import NotFound, quoted
from er_monitor.live import access
from er_monitor.live.explaining.check_routes import add_check_routes
from er_monitor.live.explaining.explainer import AnalysedCluster, Explainer
from er_monitor.live.explaining.repair_instructions import RepairInstructions
from er_monitor.live.http_server import json_response
from er_monitor.live.route_interface import LiveMonitor
from er_monitor.live.shared_state import SharedState
from er_monitor.outputs import html
from er_monitor.outputs.exports import json_lines
from er_monitor.outputs.pages import members_page
from er_monitor.outputs.tables import RecordId

BLUEPRINT = "cluster"

# How long a page request waits before it shows "in progress": briefly for a large cluster, longer for a small one.
WAIT_SECONDS, SMALL_WAIT_SECONDS = 0.05, 2.0

WARNING_HEADER = "Repair-Warning"
CHANGED = "The cluster has changed since this repair was previewed. Load its page again, and choose from the new ones."


class _Routes:
    def __init__(self, monitor: LiveMonitor) -> None:
        self._monitor = monitor
        self._state = monitor.state
        self._explainer = Explainer(monitor.state, monitor.records)
        self._instructions = RepairInstructions(monitor)

    def _alerts_asked_for(self) -> list[Alert]:
        """Return the alert that the query names, if any, followed by each alert that it was merged into."""
        now = self._state.snapshot
        name = request.args.get("alert", "")
        assert now
        if request.args.get("record"):
            return []
        if status := request.args.get("status"):
            largest = next((hole for hole in now.black_holes if hole.status == status), None)
            return [largest or abort(404, "No black hole has that status now.")]
        if not name:
            abort(400, "Name a record or an alert: ?record=ID or ?alert=ID.")
        alerts = {alert.id: alert for alert in now.alerts if alert.status}
        found = []
        while name in alerts:
            found.append(alerts[name])
            name = alerts[name].merged_into or ""
        return found or abort(404, f"There is no black-hole alert {quoted(name)}.")

    def _subject(self, alerts: list[Alert]) -> ClusterRef:
        with self._state.locked_view() as view:
            return ClusterRef.of(view, alerts[-1].member if alerts else request.args["record"])

    def _analysed(self, subject: ClusterRef, hurried: bool = False) -> AnalysedCluster | None:
        """Wait for the analysis. None if the client disconnects, or if `hurried` and it is not done soon."""
        job = self._explainer.job_for(subject)
        deadline = time.monotonic() + (WAIT_SECONDS if job.queue else SMALL_WAIT_SECONDS)
        has_disconnected: Callable[[], bool] = request.environ.get("waitress.client_disconnected", bool)
        return job.wait(lambda: not has_disconnected() and not (hurried and time.monotonic() > deadline))

    def _awaited(self, subject: ClusterRef) -> AnalysedCluster:
        return self._analysed(subject) or abort(503, "The explanation was given up. Try again in a moment.")

    def _explanation(self, analysed: AnalysedCluster, subject: ClusterRef) -> Explanation:
        """Add the current alert and notices, as a shared analysis may predate an acknowledgement."""
        found = analysed.explanation
        alert = subject.alert
        suspected = alert.firing if alert else found.suspected
        notices = self._monitor.health().context.notices
        return replace(found, record=subject.record, alert=alert, suspected=suspected, notices=notices)

    def explain_json(self) -> Response:
        subject = self._subject(self._alerts_asked_for())
        return json_response(self._explanation(self._awaited(subject), subject))

    def explain_page(self) -> str | tuple[str, int]:
        alerts = self._alerts_asked_for()
        ended = next((alert for alert in alerts[:1] if not alert.is_open), None)
        try:
            subject = self._subject(alerts)
        except NotFound as error:
            if not ended:
                return not_found_page(self._state, str(error))
            return html.render("explain", subject=None, found=None, ended=ended)
        is_browser = "text/html" in request.accept_mimetypes.values()  # its script then asks again, and waits
        analysed = self._analysed(subject, hurried=True) if is_browser else self._awaited(subject)
        found = analysed and self._explanation(analysed, subject)
        ways = []
        if analysed and analysed.repairs:
            ways = self._instructions.offered(
                *next(iter(analysed.repairs.items())), request.url_root, bool(request.authorization)
            )
        abilities: dict[str, Any] = {"journalled": self._monitor.journalled, "read_only": access.is_read_only()}
        return html.render("explain", subject=subject, found=found, ended=ended, ways=ways, **abilities)

    def members(self) -> str:
        subject = self._subject(self._alerts_asked_for())
        with self._state.locked_view() as view:
            names = members_of(view, subject.record)
        listed = members_page.listing(
            subject.record, names, request.args.get("text", ""), request.args.get("page", 1, int)
        )
        return html.render("members", listed=listed, notices=self._monitor.health().context.notices)

    def _repair_asked_for(self) -> tuple[str, pa.Table, str]:
        """Find the repair that the query names, by `number` or by the `id` of its preview.

        Returns:
            Its id, its pairs, and a warning if its preview may no longer hold.
        """
        name = request.args.get("id", "")
        if not name or not self._explainer.previewed(name):
            repairs = self._awaited(self._subject(self._alerts_asked_for())).explanation.repairs
            by_number = {repair.number: repair.id for repair in repairs}
            name = name or by_number.get(request.args.get("number", 1, int)) or abort(404, "There is no such repair.")
        repair = self._explainer.previewed(name)
        with self._state.locked_view() as view:
            if not repair or not still_joined(view, repair.pairs):
                abort(409, CHANGED)
            now = ClusterRef.of(view, repair.pairs["left"][0].as_py())
        # A cluster that was analysed only in part has more links than its preview, which then promises nothing.
        if now.size == repair.size and (now.links == repair.links or now.size > MOST_RECORDS):
            return name, repair.pairs, ""
        warning = (
            f"The cluster had {repair.size:,} records and {repair.links:,} links when this repair was previewed, and "
            f"now has {now.size:,} and {now.links:,}. The repair may no longer resolve the alert."
        )
        return name, repair.pairs, warning

    def repair(self) -> Response:
        wanted = request.args.get("format", "jsonl")
        sources = self._instructions.sources()
        numbered = {str(number): name for number, name in enumerate(sources, 1)}
        if wanted not in ("jsonl", "log"):
            abort(400, f"format must be jsonl or log, not {quoted(wanted)}.")
        source = numbered.get(request.args.get("source", "1")) or abort(400, f"source must be 1 to {len(sources)}.")
        name, pairs, warning = self._repair_asked_for()
        if wanted == "jsonl":
            return _download(f"repair-{name}.jsonl", "".join(json_lines(rejections(pairs))), warning)
        if not (log_format := self._instructions.log_format(source)) or not log_format.can_reject(pairs):
            abort(
                422,
                f"These rejections cannot be appended to {source} as it is written. "
                "Download them with format=jsonl, and post them to /api/events.",
            )
        return _download(log_format.file_name(name), log_format.text(pairs), warning)


def not_found_page(state: SharedState, message: str) -> tuple[str, int]:
    """Render the 404 page for the query's `record`, with links to the ids that are most like it."""
    text = request.args.get("record", "").strip()
    suggestions = list(map(RecordId, similar_ids(text, *state.view_and_lock())))
    return html.render("not_found", message=message, retry=False, suggestions=suggestions), 404


def _download(name: str, text: str, warning: str) -> Response:
    kinds = {"jsonl": "application/x-ndjson", "csv": "text/csv", "tsv": "text/tab-separated-values"}
    headers = {"Content-Disposition": f"attachment; filename={name}"} | ({WARNING_HEADER: warning} if warning else {})
    return Response(text, 200, headers, kinds[name.partition(".")[2]])


def cluster_routes(monitor: LiveMonitor) -> Blueprint:
    """Return the routes as a blueprint, to register on the monitor's app."""
    routes = _Routes(monitor)
    blueprint = Blueprint(BLUEPRINT, __name__)
    blueprint.get("/explain")(routes.explain_page)
    blueprint.get("/members")(routes.members)
    blueprint.get("/api/explain")(routes.explain_json)
    blueprint.get("/api/repair")(routes.repair)
    add_check_routes(blueprint, monitor)
    return blueprint
