"""The Python API. docs/python.md lists the options, which are those of the commands.

The examples share this `log`, a table of `left`, `right` and `score`.
Their `gold` says that A and X are one entity, and B and Y another.

    A --0.9-- X --0.6-- B --0.8-- Y
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from er_monitor.analysis import sample as samples
from er_monitor.analysis.summary import Summary
from er_monitor.audit.asking import ask
from er_monitor.audit.compare import compare
from er_monitor.audit.replay import feed, gold_of, reading_for, replay, start
from er_monitor.audit.run import Run
from er_monitor.audit.units import measure_units
from er_monitor.errors import InputError, UsageError
from er_monitor.inputs.chunk import ROWS
from er_monitor.inputs.formats.json_lines import JsonLines
from er_monitor.inputs.layouts import LOGS
from er_monitor.inputs.sources.files import read_chunks
from er_monitor.inputs.validation import to_batch
from er_monitor.json_form import Json, to_json
from er_monitor.model import Acknowledgement, Batch, Entry
from er_monitor.notices import Notices
from er_monitor.options import Options


def _listed(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


def _replayed(source: Any, options: Mapping[str, Any], all_fields: bool = True) -> Run:
    return replay(_listed(source), Options.from_python(options), all_fields=all_fields)


def _explained(run: Run, record: object) -> Json:
    return to_json(run.studies([str(record)])[0].explanation(notices=run.notices.all))


def audit(
    source: Any,
    *,
    gold: Any = None,
    sampling: str | None = None,
    threshold: float | None = None,
    **options: Any,
) -> Summary:
    """Replay a log: a path, a Kafka address, a data frame, or a list of them. `sampling` defaults to partial.

    >>> audit(log, gold=gold).to_dict()["ec"]  # one cluster holds two entities
    {'2': 1}
    >>> audit(log, gold=gold, threshold=0.7).to_dict()["ec"]
    {'1': 2}
    """
    run = _replayed(source, options | {"gold": gold, "sampling": sampling, "threshold": threshold})
    return run.summary()


def explain(source: Any, record: object, **options: Any) -> Json:
    """How a record's cluster came to be, and what would mend it.

    >>> merge = explain(log, "A")["merges"][0]
    >>> merge["left"], merge["right"], merge["score"]
    ('B', 'X', 0.6)
    """
    return _explained(_replayed(source, options), record)


def sweep(source: Any, *, at: Sequence[float] | None = None, **options: Any) -> Json:
    """The outcome at every threshold, or at those given.

    >>> sweep(log, gold=gold)["recommended"]
    0.8
    """
    return to_json(replay(_listed(source), Options.from_python(options).for_any_scores()).sweep(at))


def stability(source: Any, *, by: str = Options.by, tolerance: float = Options.tolerance, **options: Any) -> Json:
    """The measures of Niu et al., for folders of runs or for the segments of logs.

    >>> segmented = log.append_column("segment", [["north", "south", "south"]])
    >>> stability(segmented, by="segment", gold=gold)["units"]["a data frame"]["max_f"]
    1.0
    """
    return to_json(measure_units(_listed(source), Options.from_python(options, by=by, tolerance=tolerance), Notices()))


def diff(
    before: Any,
    after: Any,
    *,
    after_threshold: float | None = None,
    gate: Mapping[str, float] | Sequence[str] | None = None,
    **options: Any,
) -> Json:
    """What changed between two runs, and whether for the worse.

    >>> change = diff(log, log, after_threshold=0.7, gold=gold)
    >>> change["verdict"], change["split"]["count"]
    ('better', 1)
    >>> diff(log, log, after_threshold=0.85, gold=gold, gate={"pair_recall": 0.01})["verdict"]
    'worse'
    """
    given = Options.from_python(options, after_threshold=after_threshold, gate=gate)
    return to_json(compare(_listed(before), _listed(after), given, Notices())[0])


def sample(source: Any, size: int, *, seed: int = 0, **options: Any) -> Json:
    """The rows of a sheet to label.

    >>> [row["why"] for row in sample(log, 1, threshold=0.7)["rows"]]
    ['drawn', 'cluster-mate', 'near miss']
    """
    return to_json(samples.sample(_replayed(source, options, all_fields=False).view, size, seed))


def questions(
    source: Any,
    size: int,
    seed: int = 0,
    against: Any = None,
    *,
    against_threshold: float | None = None,
    **options: Any,
) -> list[Json]:
    """Pairs to judge. Set each row's `same` to yes or no, and pass the rows to `audit` or `diff` as `answers`.

    >>> rows = questions(log, 10, threshold=0.7)
    >>> audit(log, threshold=0.7, answers=[row | {"same": "yes"} for row in rows]).audited.pair_precision.value
    1.0
    """
    own = {"size": size, "seed": seed, "against": against, "against_threshold": against_threshold}
    return to_json(ask(_listed(source), Options.from_python(options, **own))[0].rows)


class Monitor:
    """Takes events as a pipeline makes them. Methods that add events return the alert changes that they caused.

    >>> monitor = Monitor(max_size=3)
    >>> [change["change"] for change in monitor.extend(log)]
    ['opened']
    >>> [change["change"] for change in monitor.add(left="B", right="X", match=False)]
    ['resolved']
    """

    def __init__(self, *, gold: Any = None, **options: Any) -> None:
        self._options = Options.from_python(options, gold=gold)
        if self._options.until is not None or self._options.acknowledge:
            raise UsageError("a Monitor takes neither `until` nor `acknowledge`; it has an acknowledge method")
        self._run = start([], self._options, Notices())
        self._reading = reading_for(self._run, self._options, all_fields=True)
        self._objects = JsonLines(LOGS, self._reading)
        if gold is not None:
            self.set_gold(gold)
        feed(self._run, [], self._options, self._reading)

    def add(self, **event: Any) -> list[Json]:
        """Add one event, given by its fields: `add(left="a", right="b", score=0.9)`."""
        return self.extend([event])

    def extend(self, events: Any) -> list[Json]:
        """Add a data frame, or mappings of fields. If one event is invalid, none is added."""
        if hasattr(events, "__arrow_c_stream__"):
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

    def snapshot(self) -> Summary:
        """What `audit` would return for the events so far."""
        self._run.records.check_limits()
        self._run.records.check_ids(self._run.view)
        return self._run.summary()

    def explain(self, record: object) -> Json:
        """What `explain` would return for the events so far."""
        return _explained(self._run, record)

    def _apply(self, entry: Entry) -> list[Json]:
        return to_json(self._run.apply(entry))

    def _batches(self, events: Iterable[Mapping[str, Any]]) -> Iterator[Batch]:
        numbered = enumerate(events, 1)
        while some := list(islice(numbered, ROWS)):
            yield to_batch(self._objects.parse_each(some, "event {}".format), self._reading)
