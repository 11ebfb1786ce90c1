"""The way in, for `replay --spark` and for `audit` on a Spark data frame. The steps of an audit are:

1. `event_rows` and `gold_rows`: the usual readers, which `tasks` runs on the executors.
2. `standing`: the verdicts that stand at the end.
3. `connected` and `placing`: the clusters, and the sums of their evidence.
4. `holes`: the detector's rules on those sums.
5. `truth` and `judging`: the measures.

`audited_log` takes them in order. `close_ups`, `cluster_parts` and `spark_report` add the report.
"""

import atexit
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from er_monitor.audit.spark import is_spark_frame
from er_monitor.errors import SourceUnavailable, UsageError, quoted
from er_monitor.inputs.sources.kinds import Kind, kind_of_source
from er_monitor.options import Options, declarations, flag

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from er_monitor.audit.spark.audited_log import AuditedLog

_NEEDS_HISTORY, _NEEDS_FIELDS = "it needs the events in order", "the records' fields are not read there"
_REFUSED = {
    "until": f"{_NEEDS_HISTORY}; filter the log instead",
    "window": _NEEDS_HISTORY,
    "openmetrics": _NEEDS_HISTORY,
    "records": _NEEDS_FIELDS,
    "record_columns": _NEEDS_FIELDS,
    "one_per_entity": _NEEDS_FIELDS,
    "group_by": _NEEDS_FIELDS,
    "answers": "questions are drawn and audited on one machine",
}


def _check(sources: Sequence[Any], options: Options) -> None:
    for name, why in _REFUSED.items():
        if name in options.given and getattr(options, name) is not False:
            raise UsageError(f"{(declarations()[name].flags or [flag(name)])[0]} cannot be used on Spark: {why}")
    for source in (*sources, options.initial, options.gold):
        if kind_of_source(source) in (Kind.STANDARD_INPUT, Kind.KAFKA, Kind.STATE_FOLDER):
            raise UsageError(f"on Spark, give files, folders of parts or data frames, and not {quoted(source)}")


def _spark_frames(sources: Sequence[Any], options: Options) -> list[Any]:
    return [each for each in (*sources, options.initial, options.gold) if is_spark_frame(each)]


def is_for_spark(sources: Sequence[Any], options: Options) -> bool:
    """Whether a master is named, or an input is a Spark data frame."""
    return options.spark is not None or bool(_spark_frames(sources, options))


def audit_on_spark(sources: Sequence[Any], options: Options) -> "AuditedLog":
    """Audit on the session of the first Spark data frame among the inputs, or else on the master of --spark."""
    _check(sources, options)
    if not find_spec("pyspark"):
        raise UsageError("--spark needs pyspark and Java 17 or later: pip install 'er-monitor[spark]'")
    from er_monitor.audit.spark.audited_log import AuditedLog
    from er_monitor.audit.spark.spark_report import reporting
    from er_monitor.audit.spark.work import Work

    frames = _spark_frames(sources, options)
    if any(frame.isStreaming for frame in frames):
        raise UsageError("a streaming data frame has no end to audit; read the table with spark.read")
    with (
        reporting(options.out) if options.out else nullcontext() as write,
        nullcontext(frames[0].sparkSession) if frames else _session(str(options.spark)) as spark,
    ):
        if type(spark).__module__.startswith("pyspark.sql.connect"):
            raise UsageError("Spark Connect is not supported; run the audit in a classic session")
        log = AuditedLog(Work(spark), sources, options)
        if write:
            write(log)
        return log


@contextmanager
def _session(master: str) -> Iterator["SparkSession"]:
    """The session that is running, or else one that lasts until Python ends. A failure of Spark's becomes one line."""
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
    """The last line of a trace that is no frame of it."""
    said = [line for line in str(error).splitlines() if line.strip() and not line[0].isspace()]
    hint = " (pyspark needs Java 17 or later, on the PATH or in JAVA_HOME)" * ("JAVA_GATEWAY" in str(error))
    return (said[-1].removeprefix(": ")[:500] if said else type(error).__name__) + hint
