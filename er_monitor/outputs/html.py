"""Render the HTML templates. A report embeds its scripts and styles; a live page loads them from its server."""

import re
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup, escape

from er_monitor import __version__
from er_monitor.analysis.overview.status import Overview
from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.errors import printable
from er_monitor.outputs import alert_text, formatting, tables
from er_monitor.outputs.pages import (
    accuracy_page,
    alerts_page,
    causes_page,
    cluster_page,
    diff_page,
    groups_page,
    live_status,
    notices_and_inputs,
    runs_page,
    stability_page,
    summary_charts,
    summary_page,
    suspects_page,
    sweep_page,
    trend_page,
)
from er_monitor.outputs.tables import Provenance

_WEB = Path(__file__).with_name("web")
# Found without importing plotly, whose Python API is slow to load and is not used.
_PLOTLY = Path(find_spec("plotly").origin).with_name("package_data")  # type: ignore[union-attr, arg-type]
ASSETS = {"plotly.js": _PLOTLY / "plotly.min.js"} | {p.name: p for p in _WEB.iterdir() if p.suffix in (".js", ".css")}

# A command or an option between backticks. An id may hold backticks too, and must keep them.
_CODE = re.compile(r"(?<!\S)`([a-z-][\w =.-]*)`(?!\w)")

_PARAGRAPH = re.compile(r"<(p|li)[ >].*?</\1>", re.DOTALL)


def _template_source(name: str) -> str:
    """Read a template, with the lines of each paragraph joined. Paragraphs keep their white space, for ids' sake."""
    return _PARAGRAPH.sub(lambda found: re.sub(r"\n\s*", " ", found[0]), (_WEB / name).read_text("utf-8"))


def _prose(text: str) -> Markup:
    """Escape a sentence for HTML, and show the commands between its backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(printable(text)))))


def _cell_class(text: str) -> str:
    """Classify a table cell by how it may wrap. Only a word that is too long for any column may be broken."""
    if max(map(len, text.split()), default=0) > 16:
        return "long breakable" if len(text) > 28 else "short breakable"
    return "long" if len(text) > 28 else "short"


_templates = Environment(
    loader=FunctionLoader(_template_source),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "accuracy_page": accuracy_page,
    "alert_kinds": KINDS,
    "alert_text": alert_text,
    "alerts_page": alerts_page,
    "summary_charts": summary_charts,
    "summary_page": summary_page,
    "causes_page": causes_page,
    "suspects_page": suspects_page,
    "cluster_page": cluster_page,
    "diff_page": diff_page,
    "runs_page": runs_page,
    "groups_page": groups_page,
    "live_status": live_status,
    "notices_and_inputs": notices_and_inputs,
    "stability_page": stability_page,
    "sweep_page": sweep_page,
    "trend_page": trend_page,
    "formatting": formatting,
    "version": __version__,
    "asset": lambda name: Markup(ASSETS[name].read_text("utf-8")),
}
_templates.filters |= {"printable": printable, "prose": _prose, "cell_class": _cell_class}
_templates.tests |= {
    "record": lambda cell: isinstance(cell, tables.RecordId),
    "wordy": lambda table: len(table.header) > 2 and any(len(cell) > 28 for row in table.rows for cell in row),
    "alert": lambda cell: isinstance(cell, tables.AlertId),
}


def render(template: str, provenance: Provenance | None = None, **values: object) -> str:
    """Render a template as HTML.

    Args:
        template: The name of a file in `web/`, without ".html".
        provenance: What a report was made from. Without it, the result is a live page.
        **values: The template's variables.
    """
    shared = {"live": provenance is None, "provenance": provenance, "explained": (), "status": None}
    return _templates.get_template(f"{template}.html").render(shared | values)


def audit_html(overview: Overview, provenance: Provenance) -> str:
    """Render the audit report."""
    explained = [found.alert.id for found in overview.explanations if found.alert]
    return render("audit", provenance, overview=overview, summary=overview.summary, explained=explained, opened={})
