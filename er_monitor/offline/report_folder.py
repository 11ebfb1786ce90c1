"""Write the report folders that `--out` asks for."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from er_monitor.analysis.comparison.diff import Diff
from er_monitor.analysis.explanation.explain import Explanation
from er_monitor.analysis.measures.wrong_links import WrongLinks, wrong_links
from er_monitor.analysis.overview.cluster_lists import cluster_table, worst_clusters
from er_monitor.analysis.overview.status import Overview
from er_monitor.analysis.overview.summary import SummaryInputs
from er_monitor.errors import UsageError
from er_monitor.inputs.sources.open_source import is_state_folder
from er_monitor.notices import log
from er_monitor.offline.provenance import provenance
from er_monitor.offline.replayed_run import Run
from er_monitor.options import Options
from er_monitor.outputs import exports
from er_monitor.outputs.tables import Provenance
from er_monitor.outputs.wrong_link_files import describe_link_lists, write_link_lists

MAX_EXPLAINED_CLUSTERS = 6  # a report explains this many black holes
MAX_EXPLAINED_RECORDS = 20_000  # from at most this many records of each

_WRITTEN_BY = re.compile(rb"<!-- written by er-monitor (\w+) -->")


def create_out_folder(name: str | os.PathLike[str] | None) -> Path | None:
    """Create the folder of --out, if one is given. Call it before the work, so that a wrong path fails at once."""
    if not name:
        return None
    if is_state_folder(name):
        raise UsageError(f"--out {name} is the state folder of a watch; choose another")
    (folder := Path(name)).mkdir(parents=True, exist_ok=True)
    return folder


def write_page(out: Path, page: str, command: str = "replay") -> None:
    """Write a page as the folder's `report.html`. Another command's report there is renamed, not replaced."""
    path = out / "report.html"
    if path.is_file() and (earlier := _WRITTEN_BY.search(path.read_bytes()[-100:])) and earlier[1] != command.encode():
        kept = path.replace(out / f"{earlier[1].decode()}-report.html")
        log.warning("%s held the report of `%s`, which is now %s", path, earlier[1].decode(), kept)
    (out / f"{command}-report.html").unlink(missing_ok=True)
    path.write_text(f"{page}\n<!-- written by er-monitor {command} -->\n", "utf-8")
    log.info("wrote %s", path)


def write_result(out: Path, command: str, result: object, origin: Provenance) -> None:
    """Write a command's result as `COMMAND.json` and as `report.html`."""
    from er_monitor.outputs import html

    (out / f"{command}.json").write_text(exports.json_text(result))
    write_page(out, html.render(command, origin, result=result), command)


def write_id_tables(out: Path, result: Diff, inputs_to_keep: Sequence[Any]) -> None:
    """Write `changes.csv` and `stable_ids.csv`. The ids are not written over any of `inputs_to_keep`."""
    exports.write_changes(out / "changes.csv", result.id_tables.changes)
    path = out / "stable_ids.csv"
    if any(isinstance(each, str | Path) and Path(each).resolve() == path.resolve() for each in inputs_to_keep):
        log.warning("%s is left as it was, because it is BEFORE and the release was stopped", path)
    else:
        exports.write_table(path, result.id_tables.stable_ids)


def remove_stale_steps(out: Path, runs: int) -> None:
    """Remove the reports that an earlier, longer `trend` wrote on steps beyond this many runs."""
    for folder in out.glob("step-*"):
        number = folder.name.removeprefix("step-")
        if number.isdecimal() and int(number) > runs and (folder / "diff.json").is_file():
            for name in ("diff.json", "report.html"):
                (folder / name).unlink(missing_ok=True)
            if not any(folder.iterdir()):
                folder.rmdir()


@dataclass
class Audit:
    """The result of `replay`: a finished run, its summary, and the parts of its report, each computed on first use."""

    run: Run
    sources: Sequence[Any]
    options: Options

    def __post_init__(self) -> None:
        self._capture = SummaryInputs.of(self.run.view)
        self.summary = self.run.summary(self._capture)
        self._capture = replace(self._capture, links=None)

    def json_fields(self) -> Mapping[str, object]:
        return self.summary.json_fields()

    @cached_property
    def overview(self) -> Overview:
        """The summary, with its timeline and its worst clusters and entities."""
        points = self.run.timeline.up_to(self.summary) if self.run.timeline else []
        fragmented = self._capture.labelled.most_fragmented() if self._capture.labelled else []
        return Overview(self.summary, points, worst_clusters(self.run.view), fragmented)

    @cached_property
    def wrong_links(self) -> WrongLinks | None:
        """The false and the missed links, or None if there is neither gold nor an answer."""
        return wrong_links(self.run.view, self.run.answers.labelled_pairs() if self.run.answers else None)

    def write(self, out: Path) -> None:
        """Write all the files of `replay --out`."""
        run = self.run
        overview = replace(self.overview, explanations=self._explanations())
        with ThreadPoolExecutor(1) as pool:  # the sweep takes as long as all the rest, and only reads the engine
            swept = pool.submit(run.sweep, brief=True) if run.has_scores else None
            from er_monitor.outputs import html
            from er_monitor.outputs.prometheus_backfill import write_openmetrics

            self._write_tables(out)
            origin = provenance(self.sources, self.options, run.notices, [run])
            links = self.wrong_links
        origin = replace(origin, files=describe_link_lists(links) if links else [])
        overview = replace(overview, sweep=swept.result() if swept else None)
        write_page(out, html.audit_html(overview, origin))
        if self.options.openmetrics and run.timeline:
            write_openmetrics(out / "metrics.om", run.timeline.snapshots(self.summary))
        else:
            (out / "metrics.om").unlink(missing_ok=True)  # an earlier replay's

    def _write_tables(self, out: Path) -> None:
        (out / "summary.json").write_text(exports.json_text(self.summary))
        (out / "alerts.jsonl").write_text("".join(exports.json_lines(self.run.changes)))
        exports.write_timeline(out / "timeline.csv", self.overview.points)
        pq.write_table(cluster_table(self.run.view), out / "clusters.parquet", compression="zstd", use_dictionary=False)
        write_link_lists(out, self.wrong_links)

    def _explanations(self) -> list[Explanation]:
        view = self.run.view
        clusters = view.open_clusters()
        members = [
            view.name(view.hub_of(clusters[hole.id])) for hole in self.summary.black_holes[:MAX_EXPLAINED_CLUSTERS]
        ]
        return [study.explanation(drawn=True) for study in self.run.studies(members, MAX_EXPLAINED_RECORDS)]
