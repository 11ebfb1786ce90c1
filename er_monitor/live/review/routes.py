"""The routes of the review page."""

from dataclasses import dataclass
from typing import get_type_hints

from flask import Flask, Response, abort, request

from er_monitor.analysis.questions.question_encoding import Pair
from er_monitor.inputs.answers import EMPTY, NO, UNSURE, YES, answers_in
from er_monitor.live.access import Access, signature
from er_monitor.live.http_server import guarded_app, json_response
from er_monitor.live.review.answer_recording import Action, Labellers
from er_monitor.live.review.sheet_file import EditConflict, SheetContents, SheetFile
from er_monitor.notices import Notices
from er_monitor.outputs import html
from er_monitor.outputs.pages.review_page import outcomes, sample_outcome
from er_monitor.outputs.question_sheet import SIDES, Fields


@dataclass(frozen=True)
class Card:
    """A question as the page receives it. It has no score and no weight, which could bias the answer."""

    left: str
    right: str
    answer: str
    fields: list[tuple[str, str, str]]  # the name, and its value in each record
    by: str  # who answered it, and when
    at: str


def _card(pair: Pair, sheet: SheetContents, records: Fields) -> Card:
    """Build a question's card. The fields of --records take precedence over those in the sheet."""
    row = sheet.rows[pair][0]
    grid = sheet.grid
    cells = [cell.removeprefix("'") for cell in grid.cells[row.at]]
    in_sheet = dict(zip((name.removeprefix("'") for name in grid.cells[grid.header]), cells, strict=False))
    left, right = (
        {name.removesuffix(side): value for name, value in in_sheet.items() if name.endswith(side)}
        | {name: value for name, value in records.get(record, {}).items() if value}
        for side, record in zip(SIDES, (row.left, row.right), strict=True)
    )
    names = dict.fromkeys([*records.get(row.left, ()), *left, *right])
    fields = [(name, left.get(name, ""), right.get(name, "")) for name in names]
    return Card(row.left, row.right, sheet.answer_to(pair), fields, *sheet.signature_of(pair))


def _action(body: object) -> Action:
    """Return the action in a request's body, or abort with 400."""
    types = get_type_hints(Action)
    given = {name: body[name] for name in types if name in body} if isinstance(body, dict) else {}
    if not {"left", "right", "answer", "was"} <= given.keys() or any(
        type(given[name]) is not types[name] for name in given
    ):
        abort(400, 'Send {"left": ID, "right": ID, "answer": ANSWER, "was": THE ANSWER THAT IT REPLACES}.')
    if given["answer"] not in (YES, NO, UNSURE, EMPTY):
        abort(400, "An answer is yes, no, unsure or empty.")
    return Action(**given)


def create_app(sheet: SheetFile, records: Fields, access: Access) -> Flask:
    """Build the app that serves the page, its questions and its result, and saves answers."""
    app = guarded_app(access)
    labellers = Labellers(sheet)

    def check_sheet(sheet_id: object) -> None:
        if sheet_id not in (None, sheet.id):
            abort(503, "The server now has another sheet. Start er-monitor review on this page's sheet, or reload.")

    @app.get("/")
    def home() -> str:
        return html.render("review", name=sheet.name, sheet_id=sheet.id, user=signature()[0])

    @app.get("/api/questions")
    def questions() -> Response:
        check_sheet(request.args.get("sheet"))
        now = sheet.read()
        return json_response({"questions": [_card(pair, now, records) for pair in now.rows]})

    @app.post("/api/answer")
    def answer() -> Response:
        action = _action(body := request.get_json())
        check_sheet(body.get("sheet"))
        labellers.save(action, *signature())
        now = sheet.read()
        if action.pair not in now.rows:
            raise EditConflict("the pair has left the sheet")
        by, at = now.signature_of(action.pair)
        return json_response({"saved": now.answer_to(action.pair), "by": by, "at": at})

    @app.get("/result")
    def result() -> str:
        if sheet.read().grid.is_sample:
            return html.render("review_result", outcomes=[sample_outcome(sheet.name)])
        answers = answers_in([row for rows in sheet.read().rows.values() for row in rows], Notices())
        return html.render("review_result", outcomes=outcomes(answers, sheet.name))

    return app
