"""The series of whole runs that `watch --runs` has taken. It holds no record id, apart from the latest diff."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from er_monitor.json_conversion import Json


@dataclass(frozen=True)
class KeptRun:
    """One run of the series: its size, and how it compared with its baseline.

    Attributes:
        number: Its place in the series, from 1.
        name: The name of its file or subfolder.
        stamp: Identifies the version of its files that was read.
        time: When the monitor took it, in seconds since the epoch.
        position: The monitor's position after its last event.
        baseline: The name of the run with which it is compared. None for the first run.
        passed: Whether it is no regression. None until it has been compared.
        accepted: Whether a person accepted it as the baseline, though it did not pass.
        verdict: The release verdict against the baseline.
        lost: The share of the baseline's merges that it lost.
        gained: The merges that it gained, as a share of the baseline's.
        moved: The share of the records that have another cluster id.
    """

    number: int
    name: str
    stamp: str
    time: float
    position: int
    records: int
    clusters: int
    largest_cluster: int
    black_holes: int
    baseline: str | None = None
    passed: bool | None = None
    accepted: bool = False
    verdict: str | None = None
    lost: float | None = None
    gained: float | None = None
    moved: float | None = None

    @property
    def is_good(self) -> bool:
        """Whether later runs may be compared with it."""
        return bool(self.passed or self.accepted)


@dataclass(frozen=True)
class OverallChange:
    """The merges that the latest run has lost and gained `since` an earlier one, as shares of that one's merges."""

    since: str
    lost: float | None
    gained: float | None


@dataclass(frozen=True)
class RunSeries:
    """The kept runs that have been compared, oldest first.

    Attributes:
        runs: There is at least one.
        change: The JSON of the latest run's diff against its baseline.
        overall: The change since the oldest kept run that is good.
    """

    runs: Sequence[KeptRun]
    change: Json | None = None
    overall: OverallChange | None = None

    @property
    def latest(self) -> KeptRun:
        """The run that the summary and the metrics describe."""
        return self.runs[-1]

    @property
    def baseline(self) -> str | None:
        """The name of the latest run's baseline."""
        return self.latest.baseline

    @property
    def overall_lost(self) -> float | None:
        """The share of merges lost over all kept runs."""
        return self.overall.lost if self.overall else None

    def json_fields(self) -> Mapping[str, object]:
        series = [{key: value for key, value in vars(run).items() if key != "stamp"} for run in self.runs]
        latest = {"name": self.latest.name, "baseline": self.baseline, "passed": self.latest.passed}
        return latest | {"change": self.change, "overall": self.overall, "series": series}
