"""Write what `--out` asks for."""

import hashlib
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.analysis.explain import explain_with_drawing
from er_monitor.analysis.sweep import sweep
from er_monitor.cli.common import log
from er_monitor.inputs.files import parts_of
from er_monitor.job import Job
from er_monitor.journal import is_state_folder
from er_monitor.model import Gold
from er_monitor.offline import Run
from er_monitor.outputs import exports, pages, words
from er_monitor.outputs.tables import Table
from er_monitor.outputs.view import View

EXPLAINED = 6
EXPLAINED_RECORDS = 20_000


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


def _provenance(sources: Sequence[str], job: Job, runs: Sequence[Run]) -> dict[str, Any]:
    counts: list[Any] = [count for run in runs for count in run.events_per_source[:-1]] or [None] * len(sources)
    inputs = [("log", source, count) for source, count in zip(sources, counts, strict=True)]
    if job.initial:
        inputs.append(("initial clusters", job.initial, runs[0].events_per_source[-1] if runs else None))
    if job.gold:
        gold = runs[0].monitor.gold if runs else None
        inputs.append(("gold", job.gold, gold and len(gold.records if isinstance(gold, Gold) else gold.left)))
    settings = job.settings_for(sources)
    given = {
        name: getattr(job, name)
        for name in ("columns", "gold_columns", "encoding", "until", "on_invalid", "acknowledge")
    }
    shown = asdict(settings) | {"threshold": settings.cutoff} | given
    if len(runs) == 2:
        shown["after_threshold"] = runs[1].monitor.settings.cutoff
    ends = [run.monitor.snapshot() for run in runs]
    left_out = (
        f"Invalid rows skipped: {sum(end.invalid for end in ends):,}. Rows that are no events: "
        f"{sum(end.skipped for end in ends):,}."
    )
    rows: list[Sequence[str]] = [
        [role, Path(name).name or name, words.count(count), _sha256(name)] for role, name, count in inputs
    ]
    return {
        "tables": [
            Table("Inputs", ["Role", "Name", ">Rows used", "SHA-256"], rows, left_out if runs else ""),
            Table(
                "Settings",
                ["Option", "Value"],
                [["--" + k.replace("_", "-"), str(v)] for k, v in shown.items() if v not in (None, ())],
            ),
            Table(
                "The first skipped rows",
                ["Where", "Why"],
                [[bad.origin, bad.cause] for run in runs for bad in run.invalid[:20]],
            ),
        ],
        "notes": job.notes,
    }


def _write_page(out: Path, html: str) -> None:
    (out / "report.html").write_text(html, "utf-8")
    log.info("wrote %s", out / "report.html")


def write_result(out: Path, args: Namespace, job: Job, result: dict[str, Any], runs: Sequence[Run] = ()) -> None:
    sources = args.sources if "sources" in args else [args.before, args.after]
    exports.write_json(out / f"{args.command}.json", result)
    _write_page(out, pages.result_report(args.command, result, _provenance(sources, job, runs)))


def write_audit(out: Path, args: Namespace, job: Job, run: Run, view: View) -> None:
    """The sweep comes last, because it uses the monitor up."""
    monitor = run.monitor
    exports.write_json(out / "summary.json", view.now.to_dict())
    exports.write_timeline(out / "timeline.csv", view.points)
    exports.write_clusters(out / "clusters.parquet", monitor.graph)
    provenance, clusters = _provenance(args.sources, job, [run]), monitor.black_holes.open_clusters()
    members = [monitor.black_holes.refreshed(clusters[hole.id]).member for hole in view.now.black_holes[:EXPLAINED]]
    explanations = [explain_with_drawing(ClusterCopy.of(monitor, member, EXPLAINED_RECORDS)) for member in members]
    view = replace(view, explanations=explanations, sweep=sweep(monitor) if run.scored else None)
    _write_page(out, pages.audit_report(view, provenance))
