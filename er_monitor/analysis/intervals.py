"""A figure that is known only so well."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Interval:
    """A value with its 95% interval. All three are None where it is undefined."""

    value: float | None
    low: float | None
    high: float | None

    def __getitem__(self, name: str) -> float | None:
        """Released programs index it as they would its JSON."""
        return vars(self)[name]
