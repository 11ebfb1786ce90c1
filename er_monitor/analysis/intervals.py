"""A point estimate with its confidence interval."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Interval:
    """A value with its 95% interval. All three are None where it is undefined."""

    value: float | None
    low: float | None
    high: float | None

    def __getitem__(self, name: str) -> float | None:
        """Return "value", "low" or "high" by name, as in the JSON form. This is part of the public API."""
        return vars(self)[name]
