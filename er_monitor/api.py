"""The Python API. docs/python.md lists the options, which are those of the commands.

The examples share this `log`, a table of `left`, `right` and `score`.
Their `gold` says that A and X are one entity, and B and Y another.

    A --0.9-- X --0.6-- B --0.8-- Y
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import islice
from os import PathLike
from typing import Any

from er_monitor.analysis.summary import Summary
from er_monitor.audit import commands
from er_monitor.audit.folders import Audit
from er_monitor.audit.replay import feed, gold_of, reading_for, start
from er_monitor.audit.results import AuditResult, Result
from er_monitor.audit.run import Run
from er_monitor.audit.singles import Singles
from er_monitor.config import from_python
from er_monitor.errors import GateFailed, InputError, UsageError
from er_monitor.inputs.chunk import ROWS
from er_monitor.inputs.formats.json_lines import JsonLines
from er_monitor.inputs.layouts import LOGS
from er_monitor.inputs.sources.files import is_frame, read_chunks
from er_monitor.inputs.validation import to_batch
from er_monitor.json_form import Json, to_json
from er_monitor.model import Acknowledgement, Batch, Entry
from er_monitor.notices import Notices
from er_monitor.outputs.exports import json_text

# What a replay can do, and a Monitor cannot, as it has no end.
_NEED_AN_END = frozenset(("until", "acknowledge", "answers", "out", "openmetrics", "fail_on_alert", "json", "spark"))


def _listed(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


def _audit_result(audit: Any) -> AuditResult:
    if isinstance(audit, Audit):
        return AuditResult(audit)
    from er_monitor.audit.spark.spark_report import SparkResult

    return SparkResult(audit)


def _run(command: str, sources: list[Any], options: Mapping[str, Any], **own: Any) -> Any:
    given = from_python(command, {**options, **own})
    done = getattr(commands, command)(sources, given)
    result = _audit_result(done.result) if command == "replay" else Result(command, done.result)
    if given.json:
        print(json_text(done.result), end="")
    if done.failure:
        raise GateFailed(done.failure, result)
    return result


def audit(
    source: Any,
    *,
    gold: Any = None,
    sampling: str | None = None,
    threshold: float | None = None,
    **options: Any,
) -> AuditResult:
    """Replay a log: a path, a Kafka address, a data frame, or a list of them. `sampling` defaults to partial.

    >>> audit(log, gold=gold).to_dict()["ec"]  # one cluster holds two entities
    {'2': 1}
    >>> audit(log, gold=gold, threshold=0.7).to_dict()["ec"]
    {'1': 2}
    """
    return _run("replay", _listed(source), options, gold=gold, sampling=sampling, threshold=threshold)


replay = audit


def explain(source: Any, record: object, **options: Any) -> Result:
    """How a record's cluster came to be, and what would mend it.

    >>> merge = explain(log, "A")["merges"][0]
    >>> merge["left"], merge["right"], merge["score"]
    ('B', 'X', 0.6)
    """
    return _run("explain", _listed(source), options, record=str(record))


def sweep(source: Any, *, at: Sequence[float] | None = None, **options: Any) -> Result:
    """The outcome at every threshold, or at those given.

    >>> sweep(log, gold=gold)["recommended"]
    0.8
    """
    return _run("sweep", _listed(source), options, at=at)


def stability(source: Any, *, by: str | None = None, tolerance: float | None = None, **options: Any) -> Result:
    """The measures of Niu et al., for folders of runs or for the segments of logs.

    >>> segmented = log.append_column("segment", [["north", "south", "south"]])
    >>> stability(segmented, by="segment", gold=gold)["units"]["a data frame"]["max_f"]
    1.0
    """
    return _run("stability", _listed(source), options, by=by, tolerance=tolerance)


def diff(
    before: Any,
    after: Any,
    *,
    after_threshold: float | None = None,
    gate: Mapping[str, float] | Sequence[str] | None = None,
    **options: Any,
) -> Result:
    """What changed between two runs, and whether for the worse.

    >>> change = diff(log, log, after_threshold=0.7, gold=gold)
    >>> change["verdict"], change["split"]["count"]
    ('better', 1)
    >>> diff(log, log, after_threshold=0.85, gold=gold, gate={"pair_recall": 0.01})["verdict"]
    'worse'
    """
    return _run("diff", [before, after], options, after_threshold=after_threshold, gate=gate)


def trend(sources: Iterable[Any], **options: Any) -> Result:
    """Quality over a series of runs, oldest first.

    >>> [run["change"] for run in trend([log[:2], log[:2], log], gold=gold)["runs"]]
    [None, 'same', 'worse']
    """
    if isinstance(sources, str | PathLike) or is_frame(sources) or not (runs := list(sources)):
        raise UsageError("trend takes a list of sources, one for each run")
    return _run("trend", runs, options)


def sample(source: Any, size: int, *, seed: int = 0, **options: Any) -> Result:
    """The rows of a sheet to label.

    >>> [row["why"] for row in sample(log, 1, threshold=0.7)["rows"]]
    ['drawn', 'cluster-mate', 'near miss']
    """
    return _run("sample", _listed(source), options, size=size, seed=seed)


def questions(
    source: Any,
    size: int,
    seed: int = 0,
    against: Any = None,
    **options: Any,
) -> list[Json]:
    """Pairs to judge. Set each row's `same` to yes or no, and pass the rows to `audit` or `diff` as `answers`.

    >>> rows = questions(log, 10, threshold=0.7)
    >>> audit(log, threshold=0.7, answers=[row | {"same": "yes"} for row in rows]).audited.pair_precision.value
    1.0
    """
    return _run("questions", _listed(source), options, size=size, seed=seed, against=against)["rows"]


def _live(command: str, operands: list[Any], options: Mapping[str, Any], **own: Any) -> Any:
    given = from_python(command, {**options, **own})
    return import_module(f"er_monitor.live.commands.run_{command}").run(list(map(str, operands)), given)


def watch(source: Any, **options: Any) -> Summary:
    """Follow one live source or a list of them, and serve the page and the metrics, until interrupted."""
    return _live("watch", _listed(source), options)


def demo(**options: Any) -> Summary | None:
    """Watch a simulated pipeline, or write its log and gold."""
    return _live("demo", [], options)


def review(sheet: str | PathLike[str], **options: Any) -> None:
    """Serve the page on which to answer a sheet of questions, until interrupted."""
    _live("review", [sheet], options)


def compact(state: str | PathLike[str], **options: Any) -> Json:
    """Fold the history of a state folder into a checkpoint."""
    return to_json(_live("compact", [state], options))


def forget(state: str | PathLike[str], record: Any) -> Json:
    """Delete a record, or a list of them, and erase the ids from a state folder."""
    return to_json(_live("forget", [state], {}, record=list(map(str, _listed(record)))))


class Monitor:
    """Takes events as a pipeline makes them. Methods that add events return the alert changes that they caused.

    >>> monitor = Monitor(max_size=3)
    >>> [change["change"] for change in monitor.extend(log)]
    ['opened']
    >>> [change["change"] for change in monitor.add(left="B", right="X", match=False)]
    ['resolved']
    """

    def __init__(self, *, gold: Any = None, **options: Any) -> None:
        self._options = from_python("replay", options | {"gold": gold})
        if refused := sorted(_NEED_AN_END.intersection(options) & self._options.given):
            raise UsageError(f"a Monitor does not take `{refused[0]}`; `audit` does")
        run = start([], self._options, Notices())
        self._reading = reading_for(run, self._options, all_fields=True)
        self._singles = Singles(run, self._reading, lambda events: list(self._batches(events)))
        self._objects = JsonLines(LOGS, self._reading)
        if self._options.gold is not None:
            self.set_gold(self._options.gold)
        feed(self._run, [], self._options, self._reading, own_gold=self._options.gold is not None)

    def add(self, **event: Any) -> list[Json]:
        """Add one event, given by its fields: `add(left="a", right="b", score=0.9)`."""
        changes = self._singles.add(event)
        return self.extend([event]) if changes is None else [to_json(change) for change in changes]

    def extend(self, events: Any) -> list[Json]:
        """Add a data frame, or mappings of fields. If one event is invalid, none is added."""
        if is_frame(events):
            batches = [to_batch(chunk, self._reading) for chunk in read_chunks(events, LOGS, self._reading)]
        else:
            batches = list(self._batches(events))
        for batch in batches:
            if batch.invalid and self._options.on_invalid != "skip":
                raise InputError(str(batch.invalid[0]))
        return [change for batch in batches for change in self._apply(batch)]

    def acknowledge(self, record: object) -> list[Json]:
        """Silence the alert on this record's cluster, until the cluster grows by half."""
        self._run.monitor.check(acknowledgement := Acknowledgement(str(record)))
        return self._apply(acknowledgement)

    def set_gold(self, gold: Any) -> list[Json]:
        """Replace the gold. Decisions that were judged by the old one stay so in the AUC."""
        labels = gold_of(self._options.changed(gold=gold), self._run.notices)
        if labels is None:
            raise UsageError("set_gold needs a path or a table")
        return self._apply(labels)

    def snapshot(self) -> AuditResult:
        """What `audit` would return for the events so far."""
        self._run.records.check_limits()
        self._run.records.check_ids(self._run.view)
        return AuditResult(Audit(self._run, [], self._options))

    def explain(self, record: object) -> Result:
        """What `explain` would return for the events so far."""
        return Result("explain", self._run.studies([str(record)])[0].explanation(notices=self._run.notices.all))

    @property
    def _run(self) -> Run:
        return self._singles.settled()

    def _apply(self, entry: Entry) -> list[Json]:
        return to_json(self._run.apply(entry))

    def _batches(self, events: Iterable[Mapping[str, Any]]) -> Iterator[Batch]:
        numbered = enumerate(events, 1)
        while some := list(islice(numbered, ROWS)):
            yield to_batch(self._objects.parse_each(some, "event {}".format), self._reading)
