"""Display names and formats for numbers, times and sentences. A missing value is shown as a dash."""

from datetime import UTC, datetime

import numpy as np

from er_monitor.core.snapshot import Histogram

MEASURE_NAMES = {
    "pair_precision": "Pairwise precision",
    "pair_recall": "Pairwise recall",
    "pair_f1": "Pairwise F1",
    "bcubed_precision": "B-cubed precision",
    "bcubed_recall": "B-cubed recall",
    "bcubed_f1": "B-cubed F1",
}
OBSERVED_NAMES = MEASURE_NAMES | {
    "cluster_precision": "Cluster precision",
    "cluster_recall": "Cluster recall",
    "cluster_f1": "Cluster F1",
    "adjusted_rand": "Adjusted Rand index",
    "v_measure": "V-measure",
}
STABILITY_NAMES = {"max_f": "maxF", "uni_f": "uniF", "com_f": "comF", "std_score": "STD score", "auc": "ROC-AUC"}
EC_MEANING = "Entity Composition (EC) is the number of real entities in a cluster."
ED_MEANING = "Entity Distribution (ED) is the number of clusters that a real entity is spread over."
NOTHING = "\N{EN DASH}"


def sentence(clause: str) -> str:
    """Capitalise a clause and add a full stop. A first word that may be a file name keeps its case."""
    first = clause.partition(" ")[0]
    text = clause[:1].upper() + clause[1:] if first.isalpha() else clause
    return text if text.endswith((".", "?")) else f"{text}."


def count(number: int | None) -> str:
    """Format a whole number with thousands separators."""
    return NOTHING if number is None else f"{number:,}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Format a number with its noun, such as "1 link" or "2 links"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def share(value: float | None) -> str:
    """Format a measure between 0 and 1 with three decimals."""
    return NOTHING if value is None else f"{value:.3f}"


def signed(value: float | None) -> str:
    """Format a change in a measure, with its sign and three decimals."""
    return NOTHING if value is None else f"{value:+z.3f}"


def score(value: float | None) -> str:
    """Format a score or threshold in the fewest digits that parse back to the same number.

    >>> score(2 / 3), score(1.0), score(-1e-05)  # after a flag, "-1e-05" would be taken for another
    ('0.6666666666666666', '1', '-0.00001')
    """
    if value is None:
        return NOTHING
    return np.format_float_positional(value, trim="-") if value < 0 else repr(float(value)).removesuffix(".0")


def pair_score(value: float | None) -> str:
    """Format the score of a pair for reading, to four significant digits. Thresholds need `score`, which is exact.

    >>> pair_score(2 / 3), pair_score(0.9), pair_score(0.99999), pair_score(-12.3456), pair_score(1.0)
    ('0.6667', '0.9', '>0.9999', '-12.35', '1')
    """
    if value is None:
        return NOTHING
    text = f"{value:.4g}"
    return ">0.9999" if text == "1" and value < 1 else text


def interval(low: float | None, high: float | None) -> str:
    """Format an interval as "low to high", or as "exact" if its ends are equal."""
    return NOTHING if low is None else "exact" if low == high else f"{low:z.3f} to {high:z.3f}"


def timestamp(seconds: float | None) -> str:
    """Format seconds since the epoch as a UTC date and time."""
    return NOTHING if seconds is None else datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def sizes(values: list[int], parts: int, shown: int = 6) -> str:
    """Format the first `shown` sizes out of `parts` in all, such as "9, 4 and 3 more"."""
    return ", ".join(map(count, values[:shown])) + (f" and {parts - shown:,} more" if parts > shown else "")


def highest(histogram: Histogram | None) -> int | None:
    """Return the largest value in a histogram, or None if it is empty."""
    return max(histogram or (), default=None)
