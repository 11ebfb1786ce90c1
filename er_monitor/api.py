"""The Python API: one function for each command, and `Monitor` for events that arrive one by one.

A source is a path, an address, a data frame, or a list of them that is read as one log. Each command-line
option is a keyword argument. Every function raises `InputError`, or a subclass of it, for bad input.

The examples share this `log`, a table of `left`, `right` and `score`.
Their `gold` says that A and X are one entity, and B and Y another.

    A --0.9-- X --0.6-- B --0.8-- Y
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from inspect import cleandoc
from itertools import islice
from os import PathLike
from typing import Any, TypeVar, Unpack

import er_monitor.api_keyword_types as keywords
from er_monitor.analysis.overview.summary import Summary
from er_monitor.config import from_python, options_by_keyword
from er_monitor.errors import GateFailed, InputError, UsageError
from er_monitor.inputs.chunk import ROWS
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.json_lines import JsonLinesParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.records.loss_checks import LossChecks
from er_monitor.inputs.sources.files import is_frame, read_chunks
from er_monitor.json_conversion import Json, to_json
from er_monitor.model import Acknowledgement, Batch, Entry
from er_monitor.notices import Notices
from er_monitor.offline import commands
from er_monitor.offline.add_fast_path import AddFastPath
from er_monitor.offline.api_results import AuditResult, Result
from er_monitor.offline.replay import feed, load_gold, read_context_for, start_run
from er_monitor.offline.replayed_run import Run
from er_monitor.offline.report_folder import Audit
from er_monitor.options import NEED_AN_END
from er_monitor.outputs.exports import json_text

Documented = TypeVar("Documented", bound=Callable[..., Any])


def _documenting_options(command: str, refused: frozenset[str] = frozenset()) -> Callable[[Documented], Documented]:
    """Decorate a function so that its docstring lists the command's options, for `help()`."""

    def decorate(function: Documented) -> Documented:
        lines = [
            f"    {key}: {option.help}"
            for key, (_, option) in options_by_keyword(command).items()
            if key not in refused
        ]
        function.__doc__ = "\n".join([cleandoc(function.__doc__ or ""), "", "Keyword Args:", *lines])
        return function

    return decorate


def _listed(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


def _audit_result(audit: Any) -> AuditResult:
    if isinstance(audit, Audit):
        return AuditResult(audit)
    from er_monitor.offline.spark.report import SparkResult

    return SparkResult(audit)


def _run(command: str, sources: list[Any], options: Mapping[str, Any], **own: Any) -> Any:
    given = from_python(command, {**options, **own})
    done = commands.COMMANDS[command](sources, given)
    result = _audit_result(done.result) if command == "replay" else Result(command, done.result)
    if given.json:
        print(json_text(done.result), end="")
    if done.failure:
        raise GateFailed(done.failure, result)
    return result


@_documenting_options("replay")
def audit(
    source: Any,
    *,
    gold: Any = None,
    sampling: str | None = None,
    threshold: float | None = None,
    **options: Unpack[keywords.AuditKeywords],
) -> AuditResult:
    """Replay a finished log, and return its summary.

    Args:
        source: A path, an address, a data frame, or a list of them.
        gold: Records with their true entities, or labelled pairs: a path or a table.
        sampling: How the gold was made: "partial" (the default), "entities" or "by-record".
        threshold: The score from which a decision with no `match` is accepted. The default is 0.5.

    Returns:
        The summary. Its `to_dict()` is the object that `replay --json` prints.

    Raises:
        InputError: An input or option is invalid.
        GateFailed: `fail_on_alert` is set, and the verdict is not ok or an alert is open.

    >>> audit(log, gold=gold).to_dict()["ec"]  # one cluster holds two entities
    {'2': 1}
    >>> audit(log, gold=gold, threshold=0.7).to_dict()["ec"]
    {'1': 2}
    """
    return _run("replay", _listed(source), options, gold=gold, sampling=sampling, threshold=threshold)


replay = audit


@_documenting_options("explain")
def explain(source: Any, record: object, **options: Unpack[keywords.ExplainKeywords]) -> Result:
    """Explain how a record's cluster formed, and list the repairs that would split it.

    Args:
        source: A path, an address, a data frame, or a list of them.
        record: The id of any member of the cluster.

    Returns:
        A dict with the cluster's `size`, `members`, `merges`, `hubs`, `causes` and `repairs`.

    Raises:
        NotFound: The log has no such record.
        InputError: An input or option is invalid.

    >>> merge = explain(log, "A")["merges"][0]
    >>> merge["left"], merge["right"], merge["score"]
    ('B', 'X', 0.6)
    """
    return _run("explain", _listed(source), options, record=str(record))


@_documenting_options("sweep")
def sweep(source: Any, *, at: Sequence[float] | None = None, **options: Unpack[keywords.SweepKeywords]) -> Result:
    """Compute the clusters and their accuracy at each of many thresholds.

    Args:
        source: A path, an address, a data frame, or a list of them.
        at: The thresholds. By default about 100 are chosen from the scores.

    Returns:
        A dict with one entry in `thresholds` for each, and the `recommended` one if labels allow advice.

    Raises:
        InputError: An input or option is invalid.

    >>> sweep(log, gold=gold)["recommended"]
    0.8
    """
    return _run("sweep", _listed(source), options, at=at)


@_documenting_options("stability")
def stability(
    source: Any, *, by: str | None = None, tolerance: float | None = None, **options: Unpack[keywords.StabilityKeywords]
) -> Result:
    """Measure how stable a matcher's best threshold is across data sets, as Niu et al. define it.

    Args:
        source: One test unit or a list of them. A unit is a folder of logs, or one log when `by` divides it.
        by: What a data set is: "file" (the default), "segment" or "window".
        tolerance: The share of the best F that a relaxed threshold may lose. The default is 0.01.

    Returns:
        A dict whose `units` maps each unit's name to its measures.

    Raises:
        InputError: An input or option is invalid, or no gold is given.

    >>> segmented = log.append_column("segment", [["north", "south", "south"]])
    >>> stability(segmented, by="segment", gold=gold)["units"]["a data frame"]["max_f"]
    1.0
    """
    return _run("stability", _listed(source), options, by=by, tolerance=tolerance)


@_documenting_options("diff")
def diff(
    before: Any,
    after: Any,
    *,
    after_threshold: float | None = None,
    gate: Mapping[str, float] | Sequence[str] | None = None,
    **options: Unpack[keywords.DiffKeywords],
) -> Result:
    """Compare the clusters of two runs, and decide whether the later one is worse.

    Args:
        before: The source of the earlier run.
        after: The source of the later run.
        after_threshold: The later run's threshold, where it differs.
        gate: The measures that alone decide, each with the loss that is allowed.

    Returns:
        A dict of the changes. Its `verdict` is "worse", "better", "same" or "unknown".

    Raises:
        InputError: An input or option is invalid.
        GateFailed: A `fail_on_` option is set, and its condition is met.

    >>> change = diff(log, log, after_threshold=0.7, gold=gold)
    >>> change["verdict"], change["split"]["count"]
    ('better', 1)
    >>> diff(log, log, after_threshold=0.85, gold=gold, gate={"pair_recall": 0.01})["verdict"]
    'worse'
    """
    return _run("diff", [before, after], options, after_threshold=after_threshold, gate=gate)


@_documenting_options("trend")
def trend(sources: Iterable[Any], **options: Unpack[keywords.TrendKeywords]) -> Result:
    """Summarise a series of runs, and compare each with the one before.

    Args:
        sources: One source for each run, oldest first.

    Returns:
        A dict with one entry in `runs` for each.

    Raises:
        InputError: An input or option is invalid.

    >>> [run["change"] for run in trend([log[:2], log[:2], log], gold=gold)["runs"]]
    [None, 'same', 'worse']
    """
    if isinstance(sources, str | PathLike) or is_frame(sources) or not (runs := list(sources)):
        raise UsageError("trend takes a list of sources, one for each run")
    return _run("trend", runs, options)


@_documenting_options("sample")
def sample(source: Any, size: int, *, seed: int = 0, **options: Unpack[keywords.SampleKeywords]) -> Result:
    """Draw records at random, each with its candidates, as a sheet that reads back as by-record gold once labelled.

    Args:
        source: A path, an address, a data frame, or a list of them.
        size: The number of records to draw.
        seed: The same seed gives the same draw.

    Returns:
        A dict whose `rows` are the sheet.

    Raises:
        InputError: An input or option is invalid.

    >>> [row["why"] for row in sample(log, 1, threshold=0.7)["rows"]]
    ['drawn', 'cluster-mate', 'near miss']
    """
    return _run("sample", _listed(source), options, size=size, seed=seed)


@_documenting_options("questions")
def questions(
    source: Any,
    size: int,
    seed: int = 0,
    against: Any = None,
    **options: Unpack[keywords.QuestionsKeywords],
) -> list[Json]:
    """Draw pairs of records for a person to judge.

    Args:
        source: A path, an address, a data frame, or a list of them.
        size: The largest number of pairs to draw.
        seed: The same seed gives the same draw.
        against: An earlier run. If given, the pairs are those that one run joins and the other does not.

    Returns:
        The sheet's rows. Set each one's `same` to yes or no, and pass them to `audit` or `diff` as `answers`.

    Raises:
        InputError: An input or option is invalid.

    >>> rows = questions(log, 10, threshold=0.7)
    >>> audit(log, threshold=0.7, answers=[row | {"same": "yes"} for row in rows]).audited.pair_precision.value
    1.0
    """
    return _run("questions", _listed(source), options, size=size, seed=seed, against=against)["rows"]


@_documenting_options("watch")
def watch(source: Any, **options: Unpack[keywords.WatchKeywords]) -> Summary:
    """Follow live sources, and serve the live page and the metrics until interrupted.

    Args:
        source: A path or an address, or a list of them.

    Returns:
        The summary at the moment of stopping.

    Raises:
        StateError: The state folder is damaged, is in use, or cannot be written.
        InputError: An input or option is invalid.
    """
    from er_monitor.live.commands import watch as run_watch

    return run_watch.run(list(map(str, _listed(source))), from_python("watch", options))


@_documenting_options("demo")
def demo(**options: Unpack[keywords.DemoKeywords]) -> Summary | None:
    """Watch a simulated pipeline, or write its log and gold.

    Returns:
        The summary at the end, or None if the log was only written.
    """
    from er_monitor.live.commands import demo as run_demo

    return run_demo.run([], from_python("demo", options))


@_documenting_options("review")
def review(sheet: str | PathLike[str], **options: Unpack[keywords.ReviewKeywords]) -> None:
    """Serve a page on which to answer a sheet of questions, until interrupted.

    Args:
        sheet: The CSV file that `questions` wrote. Answers are saved into it.

    Raises:
        InputError: The sheet or an option is invalid.
    """
    from er_monitor.live.commands import review as run_review

    run_review.run([str(sheet)], from_python("review", options))


@_documenting_options("compact")
def compact(state: str | PathLike[str], **options: Unpack[keywords.CompactKeywords]) -> Json:
    """Replace the old history of a state folder with a checkpoint.

    Args:
        state: The state folder. A monitor may be running on it.

    Returns:
        A dict whose `folded` is the position at which history now begins.

    Raises:
        StateError: The state folder is damaged or cannot be written.
    """
    from er_monitor.live.commands import compact as run_compact

    return to_json(run_compact.run([str(state)], from_python("compact", options)))


def forget(state: str | PathLike[str], record: Any) -> Json:
    """Delete records, and erase their ids from every file of a state folder.

    Args:
        state: The state folder. A monitor may be running on it.
        record: An id, or a list of ids.

    Returns:
        A dict of what was erased.

    Raises:
        StateError: The state folder is damaged or cannot be written.
    """
    from er_monitor.live.commands import forget as run_forget

    return to_json(run_forget.run([str(state)], from_python("forget", {"record": list(map(str, _listed(record)))})))


@_documenting_options("replay", refused=NEED_AN_END)
class Monitor:
    """A monitor that takes events as a pipeline makes them, in the caller's own process and thread.

    Methods that change it return the alert changes that they caused: dicts of an alert's keys, with `change`.

    Args:
        gold: Records with their true entities, or labelled pairs: a path or a table.

    Raises:
        InputError: An input or option is invalid.

    >>> monitor = Monitor(max_size=3)
    >>> [change["change"] for change in monitor.extend(log)]
    ['opened']
    >>> [change["change"] for change in monitor.add(left="B", right="X", match=False)]
    ['resolved']
    """

    def __init__(self, *, gold: Any = None, **options: Unpack[keywords.MonitorKeywords]) -> None:
        self._options = from_python("replay", {**options, "gold": gold})
        if refused := sorted(NEED_AN_END.intersection(options) & self._options.given):
            raise UsageError(f"a Monitor does not take `{refused[0]}`; `audit` does")
        run = start_run([], self._options, Notices())
        self._reading = read_context_for(run, self._options, all_fields=True)
        self._singles = AddFastPath(run, self._reading, lambda events: list(self._batches(events)))
        self._objects = JsonLinesParser(LOGS, self._reading)
        if self._options.gold is not None:
            self.set_gold(self._options.gold)
        feed(self._run, [], self._options, self._reading, own_gold=self._options.gold is not None)

    def add(self, **event: Any) -> list[Json]:
        """Add one event, given by its fields: `add(left="a", right="b", score=0.9)`.

        Raises:
            InputError: The event is invalid, and `on_invalid` is not "skip".
        """
        changes = self._singles.add(event)
        return self.extend([event]) if changes is None else [to_json(change) for change in changes]

    def extend(self, events: Any) -> list[Json]:
        """Add many events.

        Args:
            events: A data frame, or an iterable of mappings like the keywords of `add`.

        Raises:
            InputError: An event is invalid, and `on_invalid` is not "skip". Then none is added.
        """
        if is_frame(events):
            batches = [to_batch(chunk, self._reading) for chunk in read_chunks(events, LOGS, self._reading)]
        else:
            batches = list(self._batches(events))
        for batch in batches:
            if batch.invalid and self._options.on_invalid != "skip":
                raise InputError(str(batch.invalid[0]))
        return [change for batch in batches for change in self._apply(batch)]

    def acknowledge(self, record: object = None, *, alert: str = "") -> list[Json]:
        """Silence an alert until it gets markedly worse. For lost matches, accept the new rate.

        Args:
            record: Any member of a black hole.
            alert: In place of that, the id of an alert of any kind.

        Raises:
            NotFound: There is no such record, or no such open alert.
        """
        if (record is None) == (not alert):
            raise UsageError("acknowledge takes either a record or alert=ID")
        acknowledgement = Acknowledgement("" if alert else str(record), alert=alert)
        self._run.engine.check(acknowledgement)
        return self._apply(acknowledgement)

    def set_gold(self, gold: Any) -> list[Json]:
        """Replace the gold with a path or a table. The AUC keeps the decisions that the old gold judged."""
        labels = load_gold(self._options.with_values(gold=gold), self._run.notices)
        if labels is None:
            raise UsageError("set_gold needs a path or a table")
        return self._apply(labels)

    def snapshot(self) -> AuditResult:
        """Return what `audit` would return for the events so far."""
        self._run.records.check_limits()
        self._run.records.check_ids(self._run.view)
        for agreement in LossChecks(self._run.records).agreements(self._run.view):
            self._run.apply(agreement)
        return AuditResult(Audit(self._run, [], self._options))

    def explain(self, record: object) -> Result:
        """Return what `explain` would return for the events so far."""
        return Result("explain", self._run.studies([str(record)])[0].explanation(notices=self._run.notices.all))

    @property
    def _run(self) -> Run:
        return self._singles.flush()

    def _apply(self, entry: Entry) -> list[Json]:
        return to_json(self._run.apply(entry))

    def _batches(self, events: Iterable[Mapping[str, Any]]) -> Iterator[Batch]:
        numbered = enumerate(events, 1)
        while some := list(islice(numbered, ROWS)):
            yield to_batch(self._objects.parse_each(some, "event {}".format), self._reading)
