"""The report folder of an audit on Spark, and its result object in the Python API."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import pyarrow as pa

from er_monitor.errors import UsageError
from er_monitor.inputs.sources.open_source import source_name
from er_monitor.inputs.sources.staged_upload import staged
from er_monitor.json_conversion import to_json
from er_monitor.offline.api_results import AuditResult, ClusterCount
from er_monitor.offline.provenance import settings_table
from er_monitor.offline.replay import INITIAL
from er_monitor.offline.report_folder import create_out_folder, write_page
from er_monitor.offline.spark.cluster_export import write_parts
from er_monitor.offline.spark.executor_readers import absolute_location
from er_monitor.offline.spark.explain import explanations
from er_monitor.offline.spark.run_audit import SparkAudit
from er_monitor.outputs import exports, formatting, html
from er_monitor.outputs.pages import notices_and_inputs
from er_monitor.outputs.tables import Provenance, Table


def _provenance(log: SparkAudit) -> Provenance:
    """Describe the inputs and settings. There are no checksums, as the driver would have to read the whole log."""
    used = [
        [notices_and_inputs.path_shown(source_name(source)), formatting.count(log.stats["source", number])]
        for number, source in (*enumerate(log.sources), (INITIAL, log.options.initial))
        if source is not None
    ]
    skipped = [[bad.origin, bad.cause] for _, bad in log.stats.invalid[:20]]
    return Provenance(
        [
            Table("Inputs", ["Name", ">Rows used"], [*used]),
            notices_and_inputs.inputs(log.notices.inputs),
            settings_table(log.sources, log.options),
            Table("The first skipped rows", ["Where", "Why"], [*skipped]),
        ]
    )


@contextmanager
def reporting(folder: str | os.PathLike[str]) -> Iterator[Callable[[SparkAudit], None]]:
    """Check the output folder, and yield a function that writes a report into it.

    The executors write the clusters, and the driver writes the rest.
    """

    def write(log: SparkAudit) -> None:
        write_parts(log.cluster_table(), absolute_location(folder) / "clusters.parquet")
        (out / "summary.json").write_text(exports.json_text(log.summary))
        write_page(out, html.audit_html(replace(log.overview, explanations=explanations(log)), _provenance(log)))

    with staged(folder) as local:
        out = create_out_folder(local) or Path()
        yield write


class SparkResult(AuditResult):
    """The result of `audit` on Spark. `clusters()` returns a Spark data frame."""

    _audit: SparkAudit  # type: ignore[assignment]

    def __init__(self, log: SparkAudit) -> None:
        vars(self).update(
            vars(log.summary), clusters=ClusterCount.of(log.summary.clusters, log.cluster_table), _audit=log
        )

    @property
    def _current(self) -> NoReturn:
        raise UsageError("an audit on Spark gives no such table; join its clusters() with the gold instead")

    def worst_clusters(self, count: int = 20) -> pa.Table:
        """Return up to `count` clusters with the highest EC, and up to `count` of the largest."""
        return pa.Table.from_pylist(to_json(self._audit.detected.worst(self._audit.sums, count)))

    def report(self, folder: str | os.PathLike[str]) -> None:
        """Write the report that `replay --spark --out` writes."""
        with reporting(folder) as write:
            write(self._audit)
