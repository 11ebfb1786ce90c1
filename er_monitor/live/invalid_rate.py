"""The share of invalid events among the latest ones."""

from dataclasses import dataclass

from er_monitor.analysis.overview.verdict import RECENT_EVENTS
from er_monitor.model import Batch


@dataclass(frozen=True)
class InvalidRate:
    """Records which of the last `RECENT_EVENTS` events were invalid.

    >>> InvalidRate().after(Batch(invalid_unlisted=3)).share
    1.0
    """

    count: int = 0
    invalid: int = 0  # a bit for each event; the lowest is the latest

    def after(self, batch: Batch) -> "InvalidRate":
        """Return a copy with this batch added. Invalid events that are not listed count as its last."""
        valid = len(batch.events)
        unlisted = min(batch.invalid_unlisted, RECENT_EVENTS)
        added = valid + batch.invalid_count
        bits = self.invalid << min(added, RECENT_EVENTS) | (1 << unlisted) - 1
        for later, after in enumerate(sorted((bad.after for bad in batch.invalid), reverse=True)[:RECENT_EVENTS]):
            bits |= 1 << min(unlisted + later + max(0, valid - after), RECENT_EVENTS)
        return InvalidRate(min(self.count + added, RECENT_EVENTS), bits % 2**RECENT_EVENTS)

    @property
    def share(self) -> float:
        """The share of them that were invalid, or 0 before the first event."""
        return self.invalid.bit_count() / max(1, self.count)
