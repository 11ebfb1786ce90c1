"""The settings that decide results. With the events and the gold, they determine every figure."""

import math
from dataclasses import dataclass

from er_monitor.errors import InputError, quoted

SAMPLINGS = ("partial", "entities", "by-record")
UNSEEN = ("singleton", "ignore")
DEFAULT_THRESHOLD = 0.5
MAX_WINDOW = 10_000_000
MAX_DUPLICATE_FREE_SOURCES = 16


@dataclass(frozen=True)
class Settings:
    threshold: float | None = None
    sampling: str = "partial"
    unseen: str = "singleton"
    window: int = 10_000
    max_ec: int = 5
    max_size: int | None = None
    duplicate_free: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        sources = self.duplicate_free
        object.__setattr__(self, "duplicate_free", (sources,) if isinstance(sources, str) else tuple(sources))
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError("--threshold must be a finite number")
        for name, choices in (("sampling", SAMPLINGS), ("unseen", UNSEEN)):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"--{name} must be one of {', '.join(choices)}, not {quoted(value)}")
        if not 1 <= self.window <= MAX_WINDOW:
            raise InputError(f"--window must be from 1 to {MAX_WINDOW:,}")
        if not 2 <= self.max_ec < 2**31:
            raise InputError("--max-ec must be 2 or more, and under 2^31")
        if self.max_size is not None and not 1 <= self.max_size < 2**31:
            raise InputError("--max-size must be 1 or more, and under 2^31")
        if len(self.duplicate_free) > MAX_DUPLICATE_FREE_SOURCES:
            raise InputError(f"--duplicate-free takes at most {MAX_DUPLICATE_FREE_SOURCES} sources")

    @property
    def cutoff(self) -> float:
        """The score from which a decision with no `match` is accepted."""
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold

    @property
    def complete_gold(self) -> bool:
        """Whether gold promises to list every record of each of its entities."""
        return self.sampling != "partial"
