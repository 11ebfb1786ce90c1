"""Write the report folders that `--out` asks for."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import pyarrow.parquet as pq

from er_monitor.analysis.listing import cluster_table
from er_monitor.analysis.measures.wrong_links import wrong_links
from er_monitor.analysis.status import Overview
from er_monitor.audit.replay import settings_for
from er_monitor.audit.run import Run
from er_monitor.core.detector.alerts import Change
from er_monitor.inputs.sources.files import parts_of
from er_monitor.inputs.sources.kinds import is_state_folder
from er_monitor.model import Gold
from er_monitor.notices import Notices, log
from er_monitor.options import Options, flag
from er_monitor.outputs import exports, html, words
from er_monitor.outputs.link_lists import describe_link_lists, write_link_lists
from er_monitor.outputs.pages import reading_page
from er_monitor.outputs.tables import Table

EXPLAINED = 6
EXPLAINED_RECORDS = 20_000
_READING_OPTIONS = (
    "columns",
    "gold_columns",
    "sides",
    "gold_sides",
    "header",
    "gold_header",
    "record_columns",
    "encoding",
    "until",
    "on_invalid",
    "acknowledge",
)


def _sha256(source: str) -> str:
    """Of a file, or of a folder's parts end to end."""
    parts = parts_of(Path(source))
    if is_state_folder(source) or not all(part.is_file() for part in parts):
        return "none: it is not a finished file"
    digest = hashlib.sha256()
    for part in parts:
        with part.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _inputs(sources: Sequence[str], options: Options, runs: Sequence[Run]) -> Table:
    counts: list[int | None] = [count for run in runs for count in run.events_per_source[:-1]]
    inputs = [("log", *each) for each in zip(sources, counts or [None] * len(sources), strict=True)]
    if options.initial:
        inputs.append(("initial clusters", options.initial, runs[0].events_per_source[-1] if runs else None))
    if options.gold:
        gold = runs[0].view.gold if runs else None
        labels = len(gold.records if isinstance(gold, Gold) else gold.left) if gold else None
        inputs.append(("gold", options.gold, labels))
    ends = [run.view.snapshot() for run in runs]
    left_out = (
        f"Invalid rows skipped: {sum(end.invalid for end in ends):,}. Rows that are no events: "
        f"{sum(end.skipped for end in ends):,}."
    )
    rows: list[Sequence[str]] = [
        [role, Path(name).name or name, words.count(count), _sha256(name)] for role, name, count in inputs
    ]
    return Table("Inputs", ["Role", "Name", ">Rows used", "SHA-256"], rows, left_out if runs else "")


def _settings(sources: Sequence[str], options: Options, runs: Sequence[Run]) -> Table:
    settings = settings_for(sources, options)
    given = {name: getattr(options, name) for name in _READING_OPTIONS if name in options.given}
    shown = asdict(settings) | {"threshold": settings.cutoff} | given
    if len(runs) == 2:
        shown["after_threshold"] = runs[1].view.settings.cutoff
    return Table("Settings", ["Option", "Value"], [[flag(k), str(v)] for k, v in shown.items() if v not in (None, ())])


def provenance(sources: Sequence[str], options: Options, notices: Notices, runs: Sequence[Run] = ()) -> html.Provenance:
    """All that someone would need to get the same figures again."""
    skipped: list[Sequence[str]] = [[bad.origin, bad.cause] for run in runs for bad in run.invalid[:20]]
    tables = [
        _inputs(sources, options, runs),
        reading_page.inputs(notices.inputs),
        _settings(sources, options, runs),
        Table("The first skipped rows", ["Where", "Why"], skipped),
    ]
    return html.Provenance(tables)


def _write_page(out: Path, page: str) -> None:
    (out / "report.html").write_text(page, "utf-8")
    log.info("wrote %s", out / "report.html")


def write_result(out: Path, command: str, result: object, origin: html.Provenance) -> None:
    """A command's result, as JSON and as a page."""
    (out / f"{command}.json").write_text(exports.json_text(result))
    _write_page(out, html.render(command, origin, result=result))


def write_audit(out: Path, run: Run, overview: Overview, changes: list[Change], origin: html.Provenance) -> None:
    """All the files of `replay --out`."""
    view = run.view
    (out / "summary.json").write_text(exports.json_text(overview.now))
    (out / "alerts.jsonl").write_text("".join(exports.json_lines(changes)))
    exports.write_timeline(out / "timeline.csv", overview.points)
    pq.write_table(cluster_table(view), out / "clusters.parquet", compression="zstd")
    links = wrong_links(view, run.answers.labelled_pairs() if run.answers else None)
    write_link_lists(out, links)
    origin = replace(origin, files=describe_link_lists(links) if links else [])
    clusters = view.open_clusters()
    members = [view.name(view.hub_of(clusters[hole.id])) for hole in overview.now.black_holes[:EXPLAINED]]
    explanations = [study.explanation(drawn=True) for study in run.studies(members, EXPLAINED_RECORDS)]
    overview = replace(overview, explanations=explanations, sweep=run.sweep() if run.scored else None)
    _write_page(out, html.audit_html(overview, origin))
