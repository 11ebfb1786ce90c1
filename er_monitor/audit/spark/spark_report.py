"""The report of an audit on Spark, as a folder and as the result that Python hands over."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import pyarrow as pa

from er_monitor.audit.folders import out_folder, write_page
from er_monitor.audit.provenance import settings_table
from er_monitor.audit.replay import INITIAL
from er_monitor.audit.results import AuditResult, Clusters
from er_monitor.audit.spark.audited_log import AuditedLog
from er_monitor.audit.spark.close_ups import explanations
from er_monitor.audit.spark.cluster_parts import write_parts
from er_monitor.audit.spark.tasks import anywhere
from er_monitor.errors import UsageError
from er_monitor.inputs.sources.kinds import source_name
from er_monitor.inputs.sources.staging import staged
from er_monitor.json_form import to_json
from er_monitor.outputs import exports, html, words
from er_monitor.outputs.pages import reading_page
from er_monitor.outputs.tables import Provenance, Table


def _provenance(log: AuditedLog) -> Provenance:
    """With no checksums, as the driver would have to read the whole log for them."""
    used = [
        [reading_page.path_shown(source_name(source)), words.count(log.account["source", number])]
        for number, source in (*enumerate(log.sources), (INITIAL, log.options.initial))
        if source is not None
    ]
    skipped = [[bad.origin, bad.cause] for _, bad in log.account.invalid[:20]]
    return Provenance(
        [
            Table("Inputs", ["Name", ">Rows used"], [*used]),
            reading_page.inputs(log.notices.inputs),
            settings_table(log.sources, log.options),
            Table("The first skipped rows", ["Where", "Why"], [*skipped]),
        ]
    )


@contextmanager
def reporting(folder: str | os.PathLike[str]) -> Iterator[Callable[[AuditedLog], None]]:
    """Check the folder, and give what writes a report there. The executors write the clusters, the driver the rest."""

    def write(log: AuditedLog) -> None:
        write_parts(log.cluster_table(), anywhere(folder) / "clusters.parquet")
        (out / "summary.json").write_text(exports.json_text(log.summary))
        write_page(out, html.audit_html(replace(log.overview, explanations=explanations(log)), _provenance(log)))

    with staged(folder) as local:
        out = out_folder(local) or Path()
        yield write


class SparkResult(AuditResult):
    """A summary that keeps its frames. `clusters()` is a Spark data frame."""

    _audit: AuditedLog  # type: ignore[assignment]

    def __init__(self, log: AuditedLog) -> None:
        vars(self).update(vars(log.summary), clusters=Clusters.of(log.summary.clusters, log.cluster_table), _audit=log)

    @property
    def _current(self) -> NoReturn:
        raise UsageError("an audit on Spark gives no such table; join its clusters() with the gold instead")

    def worst_clusters(self, count: int = 20) -> pa.Table:
        """The clusters with the highest EC, and the largest."""
        return pa.Table.from_pylist(to_json(self._audit.judged.worst(self._audit.sums, count)))

    def report(self, folder: str | os.PathLike[str]) -> None:
        """Write what `replay --spark --out` does."""
        with reporting(folder) as write:
            write(self._audit)
