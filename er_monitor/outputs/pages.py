"""HTML pages. A report carries its scripts and styles inside it; a live page loads them from its server."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from er_monitor import __version__
from er_monitor.errors import printable
from er_monitor.outputs import charts, tables, words
from er_monitor.outputs.view import View

_WEB = Path(__file__).with_name("web")
_PLOTLY = Path(find_spec("plotly").origin).with_name("package_data")  # type: ignore[union-attr, arg-type]
ASSETS = {"plotly.js": _PLOTLY / "plotly.min.js", "page.js": _WEB / "page.js", "page.css": _WEB / "page.css"}

_templates = Environment(
    loader=FileSystemLoader(_WEB),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "charts": charts,
    "tables": tables,
    "words": words,
    "version": __version__,
    "asset": lambda name: Markup(ASSETS[name].read_text("utf-8")),
}
_templates.filters["printable"] = printable
_templates.tests |= {
    "record": lambda cell: isinstance(cell, tables.Record),
    "alert": lambda cell: isinstance(cell, tables.AlertId),
}


def _render(template: str, live: bool = False, **values: Any) -> str:
    return _templates.get_template(template).render({"live": live, "provenance": None, "explained": (), **values})


def live_page(view: View) -> str:
    return _render("audit.html", live=True, view=view, now=view.now)


def explain_page(found: dict[str, Any]) -> str:
    return _render("explain.html", live=True, found=found)


def message_page(message: str, retry: bool) -> str:
    return _render("message.html", live=True, message=message, retry=retry)


def audit_report(view: View, provenance: dict[str, Any]) -> str:
    explained = [found["alert"]["id"] for found in view.explanations]
    return _render("audit.html", view=view, now=view.now, provenance=provenance, explained=explained)


def result_report(command: str, result: dict[str, Any], provenance: dict[str, Any]) -> str:
    return _render(f"{command}.html", result=result, provenance=provenance)
