"""The HTTP routes with which a person checks suspects, one question at a time."""

from contextlib import suppress
from dataclasses import replace

from flask import Blueprint, Response, abort, request

from er_monitor.analysis.explanation.cluster_lookup import ClusterRef
from er_monitor.core.detector.suspect_answers import NO, UNCHECKED, UNSURE, YES, ClusterCheck, suspect_answers
from er_monitor.errors import NotFound, quoted
from er_monitor.live import access
from er_monitor.live.http_server import json_response
from er_monitor.live.route_interface import LiveMonitor
from er_monitor.outputs import html
from er_monitor.outputs.pages.suspects_page import CheckStep

SMALLEST_CHECKED = 4

_BODY = 'Send {"members": [3 or 4 ids], "size": N, "left": ID, "right": ID, "same": "yes", "no", "unsure" or ""}.'
_CHANGED = "These records are no longer in one cluster. Load the page again."


class _CheckRoutes:
    def __init__(self, monitor: LiveMonitor) -> None:
        self._monitor = monitor
        self._state = monitor.state

    def page(self) -> str:
        """Show the next question about `record`, or else about the likeliest suspect that is unchecked."""
        finished = None
        with suppress(NotFound):  # the record that was checked last may have been deleted since
            finished = self._step(request.args.get("after", ""), start=False)
        record = request.args.get("record") or self._next_suspect()
        step = self._step(record, again=bool(request.args.get("again"))) if record else None
        return html.render(
            "check",
            step=step,
            finished=finished if finished and finished.outcome else None,
            journalled=self._monitor.journalled,
            read_only=access.is_read_only(),
        )

    def _next_suspect(self) -> str | None:
        suspects = self._state.ordered_suspects(self._monitor.records)
        return next((each.record for each in suspects if each.state == UNCHECKED), None)

    def _step(self, record: str, start: bool = True, again: bool = False) -> CheckStep | None:
        """Return the state of a cluster's latest check, and if `start`, begin one where there is none.

        With `again`, a finished check gives way to a new one about other members.
        """
        with self._state.locked_view() as view:
            cluster = ClusterRef.of(view, record)
            checks = view.checks
            standing = view.checks_on(int(view.cluster_of(view.record(record))))
        standing = [check for check in standing if cluster.size < check.lapses_at]
        unfinished = [check for check in standing if checks.outcome(check) == UNCHECKED]
        if start and not unfinished and (again or not standing):
            if cluster.size < SMALLEST_CHECKED:
                abort(422, f"The cluster of {quoted(record)} is too small to be a black hole, so it needs no check.")
            fresh = self._state.new_check(record, self._monitor.records)
            unfinished = [fresh] if len(fresh.members) >= 3 else []  # else every member has been asked about
        if not (check := next(reversed(unfinished if start and unfinished else standing), None)):
            return None
        question = checks.next_question(check)
        lookup = self._monitor.records
        fields = lookup.fields_of(question).to_pylist() if question and lookup.has_fields else []
        answered = {answer[:2]: (*answer, each) for each in standing for answer in checks.page_answers(each)}
        return CheckStep(
            cluster.hub, cluster.size, check, checks.outcome(check), question, fields, [*answered.values()]
        )

    def answer(self) -> Response:
        """Journal one answer, or undo it."""
        body = request.get_json()
        check = _check_in(body)
        checks = [check] if body["same"] else []
        if checks:
            with self._state.locked_view() as view:
                records = [view.record(member) for member in check.members]
                if tuple(map(view.name, records)) != check.members or len(set(map(view.cluster_of, records))) > 1:
                    abort(409, _CHANGED)
                checks = [check._replace(size=min(check.size, int(view.clusters().size[view.cluster_of(records[0])])))]
        by, at = access.signature()
        entry = suspect_answers(checks, [(body["left"], body["right"], body["same"])])
        self._monitor.submit(replace(entry, by=by, at=at))
        with self._state.locked_view() as view:
            outcome = view.checks.outcome(check)
        return json_response({"outcome": outcome or None, "journalled": self._monitor.journalled})


def _check_in(body: object) -> ClusterCheck:
    """Validate the body of an answer, and return the check that it belongs to."""
    match body:
        case {"members": list(members), "size": int(size), "left": str(left), "right": str(right), "same": str(same)}:
            are_ids = all(isinstance(member, str) for member in members) and len(set(members)) == len(members)
            is_pair = left != right and left in members and right in members
            if are_ids and is_pair and len(members) in (3, 4) and size > 0 and same in (YES, NO, UNSURE, ""):
                return ClusterCheck(tuple(members), size)
    return abort(400, _BODY)


def add_check_routes(blueprint: Blueprint, monitor: LiveMonitor) -> None:
    """Add `/check` and `/api/check` to a blueprint."""
    routes = _CheckRoutes(monitor)
    blueprint.get("/check")(routes.page)
    blueprint.post("/api/check")(routes.answer)
