"""The entry point of `replay --spark`, and of `audit` on a Spark data frame. The steps of an audit are:

1. `read_events` and `read_gold`: the usual readers, which `executor_readers` runs on the executors.
2. `standing_decisions`: the decisions that stand at the end of the log.
3. `connected_components` and `clustering`: the clusters, and the sums of their evidence.
4. `black_holes`: the detector's rules on those sums.
5. `gold_metrics` and `decision_accuracy`: the measures.

`run_audit` runs them in order. `explain`, `cluster_export` and `report` write the report.
"""

import atexit
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from er_monitor.errors import SourceUnavailable, UsageError, quoted
from er_monitor.inputs.sources.open_source import SourceKind, kind_of_source
from er_monitor.offline.spark import is_spark_frame
from er_monitor.options import Options, declarations, flag

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from er_monitor.offline.spark.run_audit import SparkAudit

_SUPPORTED_MAJOR_VERSION = "4"  # 3.5 has no `DataFrame.toArrow`; `job` uses private attributes that 5 may change
_NEEDS_HISTORY = "it needs the events in order"
_NEEDS_FIELDS = "the records' fields are not read there"
_REFUSED = {
    "until": f"{_NEEDS_HISTORY}; filter the log instead",
    "window": _NEEDS_HISTORY,
    "openmetrics": _NEEDS_HISTORY,
    "records": _NEEDS_FIELDS,
    "record_columns": _NEEDS_FIELDS,
    "one_per_entity": _NEEDS_FIELDS,
    "group_by": _NEEDS_FIELDS,
    "keep_apart": "its pairs are checked on one machine",
    "answers": "questions are drawn and audited on one machine",
}


def _check(sources: Sequence[Any], options: Options) -> None:
    for name, why in _REFUSED.items():
        if name in options.given and getattr(options, name) is not False:
            raise UsageError(f"{(declarations()[name].flags or [flag(name)])[0]} cannot be used on Spark: {why}")
    if isinstance(options.gold, list | tuple):
        raise UsageError("on Spark, give --gold once; put several files in one folder")
    for source in (*sources, options.initial, options.gold):
        if kind_of_source(source) is SourceKind.DATABASE:
            raise UsageError("on Spark, read a database with spark.read.jdbc in Python, and pass that data frame")
        if kind_of_source(source) in (SourceKind.STANDARD_INPUT, SourceKind.KAFKA, SourceKind.STATE_FOLDER):
            raise UsageError(f"on Spark, give files, folders of parts or data frames, and not {quoted(source)}")


def _check_version(what: str, version: str) -> None:
    if version.partition(".")[0] != _SUPPORTED_MAJOR_VERSION:
        raise UsageError(
            f"the audit cannot run on {what} {version}: it needs version {_SUPPORTED_MAJOR_VERSION}.x. "
            "Use such a cluster with pip install 'er-monitor[spark]', or export the log and replay it on one machine"
        )


def _spark_frames(sources: Sequence[Any], options: Options) -> list[Any]:
    return [each for each in (*sources, options.initial, options.gold) if is_spark_frame(each)]


def is_for_spark(sources: Sequence[Any], options: Options) -> bool:
    """Return whether the audit must run on Spark: --spark names a master, or an input is a Spark data frame."""
    return options.spark is not None or bool(_spark_frames(sources, options))


def audit_on_spark(sources: Sequence[Any], options: Options) -> "SparkAudit":
    """Audit a log on Spark, and write the report if --out is given.

    The session is that of the first Spark data frame among the inputs, or else one on the master of --spark.

    Raises:
        UsageError: An option, a source or the session is not supported, or pyspark is not installed.
        SourceUnavailable: Spark failed.
        InputError: An input cannot be read.
    """
    _check(sources, options)
    if not find_spec("pyspark"):
        raise UsageError("--spark needs pyspark and Java 17 or later: pip install 'er-monitor[spark]'")
    import pyspark

    _check_version("pyspark", pyspark.__version__)
    if not find_spec("pandas"):
        raise UsageError(
            "Spark's Arrow functions need pandas, here and on the executors: pip install 'er-monitor[spark]'"
        )
    from er_monitor.offline.spark.job import SparkJob
    from er_monitor.offline.spark.report import reporting
    from er_monitor.offline.spark.run_audit import run_audit

    frames = _spark_frames(sources, options)
    if any(frame.isStreaming for frame in frames):
        raise UsageError("a streaming data frame has no end to audit; read the table with spark.read")
    with (
        reporting(options.out) if options.out else nullcontext() as write,
        nullcontext(frames[0].sparkSession) if frames else _session(str(options.spark)) as spark,
    ):
        if type(spark).__module__.startswith("pyspark.sql.connect"):
            raise UsageError("Spark Connect is not supported; run the audit in a classic session")
        _check_version("Spark", spark.version)
        log = run_audit(SparkJob(spark), sources, options)
        if write:
            write(log)
        return log


@contextmanager
def _session(master: str) -> Iterator["SparkSession"]:
    """Yield the active session, or start one that lasts until Python exits. Spark's errors become one-line messages."""
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    if master.startswith("local"):  # so the workers are on this machine
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    try:
        if not (spark := SparkSession.getActiveSession()):
            spark = SparkSession.builder.master(master).appName("er-monitor").getOrCreate()
            atexit.register(spark.stop)
        yield spark
    except (PySparkException, Py4JError) as error:
        raise SourceUnavailable(f"Spark failed on {quoted(master)}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    """Return the last line of a stack trace that is not a stack frame."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line[0].isspace()]
    hint = " (pyspark needs Java 17 or later, on the PATH or in JAVA_HOME)" if "JAVA_GATEWAY" in str(error) else ""
    return (lines[-1].removeprefix(": ")[:500] if lines else type(error).__name__) + hint
