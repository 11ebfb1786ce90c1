"""The page that shows a kept run's diff against its baseline."""

from flask import Flask, request

from er_monitor.errors import NotFound
from er_monitor.live.route_interface import LiveMonitor
from er_monitor.outputs import html
from er_monitor.outputs.pages.diff_page import DiffContent


def add_diff_page(app: Flask, monitor: LiveMonitor) -> None:
    """Register `/diff?run=NUMBER` on the app."""

    @app.get("/diff")
    def run_diff() -> str:
        series = monitor.health().context.run
        number = request.args.get("run", type=int)
        if not series or not any(run.number == number and run.baseline for run in series.runs):
            raise NotFound("No kept run has that number and a baseline. The live page lists the runs that are kept.")
        change, page = monitor.runs.diff(number or 0)
        if page:
            return html.render("diff", None, stored=DiffContent.from_json(page))
        headline = f"{change['verdict'].title()}: {'; '.join(change['verdict_reasons'])}."
        lines = [headline, "The details of this comparison named records, and were removed by `forget`."]
        return html.render(
            "diff", None, stored=DiffContent(lines, "bad" if change["regression"] else "plain", (), [], [])
        )
