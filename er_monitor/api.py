"""The Python API. docs/python.md lists the options, which are those of the commands."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from er_monitor import offline
from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.analysis.diff import diff as compare
from er_monitor.analysis.explain import Explanation
from er_monitor.analysis.sample import sample as draw
from er_monitor.analysis.stability import TOLERANCE
from er_monitor.analysis.summary import summarise
from er_monitor.analysis.sweep import sweep as sweep_monitor
from er_monitor.core import monitor as engine
from er_monitor.core.snapshot import Snapshot
from er_monitor.errors import InputError
from er_monitor.inputs.chunk import ROWS
from er_monitor.inputs.events import to_batch
from er_monitor.inputs.json_lines import JsonLines
from er_monitor.inputs.layouts import LOGS
from er_monitor.job import Job
from er_monitor.model import Acknowledgement, Batch, Entry
from er_monitor.units import measure_units


def _listed(source: Any) -> list[Any]:
    return list(source) if isinstance(source, list | tuple) else [source]


def _replayed(source: Any, job: Job) -> engine.Monitor:
    return offline.replay(_listed(source), job).monitor


def audit(
    source: Any,
    *,
    gold: Any = None,
    sampling: str | None = None,
    threshold: float | None = None,
    **options: Any,
) -> Snapshot:
    """Replay a log: a path, a Kafka address, a data frame, or a list of them. `sampling` defaults to partial."""
    return summarise(_replayed(source, Job(gold=gold, sampling=sampling, threshold=threshold, **options)))


def explain(source: Any, record: object, **options: Any) -> dict[str, Any]:
    """How a record's cluster came to be, and what would mend it."""
    return Explanation(ClusterCopy.of(_replayed(source, Job(**options)), str(record))).to_dict()


def sweep(source: Any, *, at: Sequence[float] | None = None, **options: Any) -> dict[str, Any]:
    """The outcome at every threshold, or at those given."""
    return sweep_monitor(_replayed(source, Job(**options).for_any_scores()), at)


def stability(source: Any, *, by: str = "file", tolerance: float = TOLERANCE, **options: Any) -> dict[str, Any]:
    """The measures of Niu et al., for folders of runs or for the segments of logs."""
    return measure_units(_listed(source), Job(**options), by, tolerance)


def diff(before: Any, after: Any, *, after_threshold: float | None = None, **options: Any) -> dict[str, Any]:
    """What changed between two runs."""
    runs = offline.replay_both(_listed(before), _listed(after), Job(**options), after_threshold)
    return compare(runs[0].monitor, runs[1].monitor)


def sample(source: Any, size: int, *, seed: int = 0, **options: Any) -> dict[str, Any]:
    """The rows of a sheet to label."""
    return draw(_replayed(source, Job(**options)), size, seed)


class Monitor:
    """Takes events as a pipeline makes them. Methods that add events return the alert changes they caused."""

    def __init__(self, *, gold: Any = None, **options: Any) -> None:
        self._job = Job(gold=gold, **options)
        if self._job.until is not None or self._job.acknowledge:
            raise InputError("a Monitor takes neither `until` nor `acknowledge`; it has an acknowledge method")
        self._engine = offline.replay([], self._job, check_gold=False).monitor
        self._reading = self._job.reading(self._engine.settings)
        self._objects = JsonLines(LOGS, self._reading.columns)

    def add(self, **event: Any) -> list[dict[str, Any]]:
        """Add one event, given by its fields: `add(left="a", right="b", score=0.9)`."""
        return self.extend([event])

    def extend(self, events: Any) -> list[dict[str, Any]]:
        """Add a data frame, or mappings of fields. If one event is invalid, none is added."""
        if hasattr(events, "__arrow_c_stream__"):
            batches = list(offline.read_entries(events, self._reading))
        else:
            batches = list(self._batches(events))
        for batch in batches:
            if isinstance(batch, Batch) and batch.invalid and self._job.on_invalid != "skip":
                raise InputError(str(batch.invalid[0]))
        return [change for batch in batches for change in self._apply(batch)]

    def acknowledge(self, record: object) -> list[dict[str, Any]]:
        """Silence the alert on this record's cluster, until the cluster grows by half."""
        self._engine.black_holes.acknowledgeable(str(record))
        return self._apply(Acknowledgement(str(record)))

    def set_gold(self, gold: Any) -> list[dict[str, Any]]:
        return self._apply(self._job.read_gold(gold))

    def snapshot(self) -> Snapshot:
        return summarise(self._engine)

    def explain(self, record: object) -> dict[str, Any]:
        return Explanation(ClusterCopy.of(self._engine, str(record))).to_dict()

    def _apply(self, entry: Entry) -> list[dict[str, Any]]:
        return [change.to_dict() for change in self._engine.apply(entry)]

    def _batches(self, events: Iterable[Mapping[str, Any]]) -> Iterable[Entry]:
        numbered = enumerate(events, 1)
        while some := list(islice(numbered, ROWS)):
            yield to_batch(self._objects.parse_each(some, "event {}".format), self._reading)
