"""What people's answers on pairs show of the clusters. They confirm a black hole as gold does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """Any cluster that holds all of these records holds at least this many entities."""

    records: tuple[str, ...]
    entities: int
    reason: str  # as the alert gives it; it names no record


@dataclass(frozen=True)
class Findings:
    """An entry for a monitor. It replaces the findings before it."""

    all: tuple[Finding, ...] = ()
