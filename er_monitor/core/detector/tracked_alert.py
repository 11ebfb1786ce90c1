"""The detector's state for one black-hole alert, from which it tells when the alert must change."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled import black_hole_rules
from er_monitor.core.compiled.state import NEVER
from er_monitor.core.detector.alerts import Alert
from er_monitor.core.detector.black_hole_reasons import names_of, signs_named, with_size
from er_monitor.json_conversion import Json

# An acknowledgement lapses when its cluster has grown by this factor.
ACKNOWLEDGED_GROWTH = 1.5

# An alert's size and reasons are updated each time that its cluster exceeds its peak size by this factor.
NOTED_GROWTH = 1.1

# The rules that rest on gold, answers or declared limits. When one newly applies, an acknowledgement ends.
HARD_SIGNS = signs_named(
    ["many-entities", "answers", "max-size", "duplicate-free", "one-per-entity", "keep-apart", "known-foreign"]
)


class AcknowledgedEvidence(NamedTuple):
    """The evidence that a person saw when they acknowledged an alert. The alert itself holds the size."""

    entities: int
    breaches: int  # records and values beyond the declared limits
    signs: int


class WakeLimits(NamedTuple):
    """The counts at which the kernel pauses for an alert's cluster, even if the same rules apply as before."""

    records: int
    entities: int
    breaches: int


@dataclass(eq=False)
class TrackedAlert:
    """A black-hole alert, with the detector's private state for it."""

    alert: Alert
    size_class: int  # in which `StormLimit` counts it
    anchor: int  # the record number of `alert.member`
    worst: tuple[int, tuple[str, ...]]  # the size and reasons at its largest, which a resolved alert keeps
    told: int = 0  # the signs that its reasons cite
    seen: AcknowledgedEvidence | None = None  # while it is acknowledged
    relapsed: bool = False  # whether it has reopened; if so, its resolution is announced only after a delay
    downgraded: bool = False  # a status falls only once, so that it cannot flap

    def to_json(self) -> Json:
        """Return the form that a checkpoint stores, which leaves out `anchor`."""
        return {
            "alert": self.alert.id,
            "size_class": self.size_class,
            "size": self.worst[0],
            "reasons": list(self.worst[1]),
            "rules": names_of(self.told),
            "seen": self.seen and self.seen._asdict() | {"signs": names_of(self.seen.signs)},
            "relapsed": self.relapsed,
            "downgraded": self.downgraded,
        }

    @classmethod
    def from_json(cls, saved: Json, alert: Alert, anchor: int) -> "TrackedAlert":
        """Rebuild an instance from the result of `to_json`."""
        seen = saved["seen"] and AcknowledgedEvidence(**saved["seen"] | {"signs": signs_named(saved["seen"]["signs"])})
        worst, told = (saved["size"], tuple(saved["reasons"])), signs_named(saved["rules"])
        return cls(alert, saved["size_class"], anchor, worst, told, seen, saved["relapsed"], saved["downgraded"])

    def note_size(self, size: int) -> None:
        """Raise the peak size, which is otherwise updated only when the cluster has grown by a tenth."""
        peak, reasons = self.worst
        if size > peak:
            self.worst = size, with_size(reasons, peak, size)

    def wake_limits(self, max_ec: int) -> WakeLimits:
        """Return the counts at which the cluster has grown by a tenth, doubled, or outgrown its acknowledgement."""
        alert = self.alert
        records = min(math.ceil(NOTED_GROWTH * self.worst[0]), alert.opened_size << (alert.doublings + 1), NEVER)
        if not self.seen or alert.acknowledged_size is None:
            return WakeLimits(records, NEVER, NEVER)
        records = min(records, math.ceil(ACKNOWLEDGED_GROWTH * alert.acknowledged_size))
        return WakeLimits(records, max(max_ec, self.seen.entities + 1), self.seen.breaches + 1)

    def is_due(self, evidence: np.record, max_ec: int) -> bool:
        """Whether the evidence has changed enough to update the alert. The kernel pauses on the same test."""
        wake_limits = self.wake_limits(max_ec)
        grown = evidence["records"] >= wake_limits.records
        return (
            grown
            or int(evidence["margin_rules"]) & black_hole_rules.ALERTING != self.told
            or self._worsened(evidence, wake_limits)
        )

    def has_new_evidence(self, evidence: np.record, max_ec: int) -> bool:
        """Whether gold or a declared limit now shows what the person who acknowledged it had not seen."""
        if not self.seen:
            return False
        new_signs = int(evidence["margin_rules"]) & HARD_SIGNS & ~self.seen.signs
        return bool(new_signs) or self._worsened(evidence, self.wake_limits(max_ec))

    @staticmethod
    def _worsened(evidence: np.record, wake_limits: WakeLimits) -> bool:
        return int(evidence["entities"]) >= wake_limits.entities or breaches_of(evidence) >= wake_limits.breaches


def breaches_of(evidence: np.record) -> int:
    """Count the records, values and pairs by which a cluster breaks the declared limits."""
    return int(evidence["repeats"]) + int(evidence["excess"]) + int(evidence["joined_apart"])
