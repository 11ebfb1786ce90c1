"""The bins into which the metrics, the charts and the terminal all group a histogram."""

from bisect import bisect_left

from er_monitor.core.snapshot import Histogram

BOUNDS = (1, 2, 3, 4, 5, 10, 20, 50, 100, 1000, float("inf"))
BIN_NAMES = ("1", "2", "3", "4", "5", "6-10", "11-20", "21-50", "51-100", "101-1000", "1001+")


def bin_counts(histogram: Histogram) -> list[int]:
    """Return the histogram's total count in each bin. `BOUNDS` has each bin's inclusive upper bound."""
    counts = [0] * len(BOUNDS)
    for value, count in histogram.items():
        counts[bisect_left(BOUNDS, value)] += count
    return counts
