"""The names and number formats that the terminal and the pages share."""

from datetime import UTC, datetime

from er_monitor.core.snapshot import Histogram

MEASURE_NAMES = {
    "pair_precision": "Pairwise precision",
    "pair_recall": "Pairwise recall",
    "pair_f1": "Pairwise F1",
    "bcubed_precision": "B-cubed precision",
    "bcubed_recall": "B-cubed recall",
    "bcubed_f1": "B-cubed F1",
}
STABILITY_NAMES = {
    "max_f": "maxF",
    "uni_f": "uniF",
    "com_f": "comF",
    "std_score": "STD score",
    "auc": "ROC-AUC",
}
NOTHING = "\N{EN DASH}"


def count(number: int | None) -> str:
    """A whole number with its thousands marked."""
    return NOTHING if number is None else f"{number:,}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """A number and its noun, such as "1 link" or "2 links"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def share(value: float | None) -> str:
    """A measure from 0 to 1."""
    return NOTHING if value is None else f"{value:.3f}"


def signed(value: float | None) -> str:
    """A change in such a measure."""
    return NOTHING if value is None else f"{value:+.3f}"


def score(value: float | None) -> str:
    """A score or a threshold."""
    return NOTHING if value is None else f"{value:.12g}"


def interval(low: float | None, high: float | None) -> str:
    """The two ends of an interval."""
    return NOTHING if low is None else f"{low:.3f} to {high:.3f}"


def moment(seconds: float | None) -> str:
    """Seconds since the epoch, as a date and time."""
    return NOTHING if seconds is None else datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def sizes(values: list[int], parts: int, shown: int = 6) -> str:
    """The first few sizes of so many parts."""
    return ", ".join(map(count, values[:shown])) + (f" and {parts - shown:,} more" if parts > shown else "")


def highest(histogram: Histogram | None) -> int | None:
    """The largest value that occurs."""
    return max(histogram or (), default=None)
