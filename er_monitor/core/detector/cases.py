"""One black-hole alert, with what must be remembered to tell when it changes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from er_monitor.core.compiled import predicates as sign
from er_monitor.core.compiled.state import NEVER
from er_monitor.core.detector.alerts import Alert
from er_monitor.core.detector.rules import names_of, signs_named
from er_monitor.json_form import Json

# An acknowledgement lapses when its cluster has grown by this factor.
MARKED_GROWTH = 1.5

# An alert's size and reasons are written down again each time that its cluster is larger than ever by this factor.
NOTED_GROWTH = 1.1

# Signs that are evidence from outside the log's own shape. A new one ends an acknowledgement.
HARD_SIGNS = signs_named(["many-entities", "answers", "max-size", "duplicate-free", "one-per-entity", "known-foreign"])


class Seen(NamedTuple):
    """The evidence that an acknowledgement covers, beside the size, which the alert holds."""

    entities: int
    breaches: int  # records and values beyond the declared limits
    signs: int


class Wakes(NamedTuple):
    """The counts at which an alert must be looked at, though its rules are the same."""

    records: int
    entities: int
    breaches: int


@dataclass(eq=False)
class Case:
    """An alert, and the detector's memory of it."""

    alert: Alert
    size_class: int  # in which the storm guard counts it
    anchor: int  # the number of `alert.member`
    worst: tuple[int, tuple[str, ...]]  # the size and reasons at its largest, which a resolved alert keeps
    told: int = 0  # the signs that it cites
    seen: Seen | None = None  # while it is acknowledged
    relapsed: bool = False  # if so, users are told late that it has resolved
    downgraded: bool = False  # a status falls only once, so that it cannot flap

    def to_json(self) -> Json:
        """The case as a checkpoint holds it, but for its anchor."""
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
    def from_json(cls, saved: Json, alert: Alert, anchor: int) -> "Case":
        """The reverse of `to_json`."""
        seen = saved["seen"] and Seen(**saved["seen"] | {"signs": signs_named(saved["seen"]["signs"])})
        worst, told = (saved["size"], tuple(saved["reasons"])), signs_named(saved["rules"])
        return cls(alert, saved["size_class"], anchor, worst, told, seen, saved["relapsed"], saved["downgraded"])

    def wakes(self, max_ec: int) -> Wakes:
        """When it has grown by a tenth, doubled again, or outgrown what was acknowledged."""
        alert = self.alert
        records = min(math.ceil(NOTED_GROWTH * self.worst[0]), alert.opened_size << (alert.doublings + 1), NEVER)
        if not self.seen or alert.acknowledged_size is None:
            return Wakes(records, NEVER, NEVER)
        records = min(records, math.ceil(MARKED_GROWTH * alert.acknowledged_size))
        return Wakes(records, max(max_ec, self.seen.entities + 1), self.seen.breaches + 1)

    def is_due(self, evidence: np.record, max_ec: int) -> bool:
        """Whether the evidence has moved enough to look at the alert. The kernel wakes Python on the same test."""
        wakes = self.wakes(max_ec)
        grown = evidence["records"] >= wakes.records
        return grown or int(evidence["held_signs"]) & sign.ALERTING != self.told or self._worsened(evidence, wakes)

    def has_news(self, evidence: np.record, max_ec: int) -> bool:
        """Whether gold or a declared limit now shows what the person who acknowledged it had not seen."""
        if not self.seen:
            return False
        new_signs = int(evidence["held_signs"]) & HARD_SIGNS & ~self.seen.signs
        return bool(new_signs) or self._worsened(evidence, self.wakes(max_ec))

    @staticmethod
    def _worsened(evidence: np.record, wakes: Wakes) -> bool:
        return int(evidence["entities"]) >= wakes.entities or breaches_of(evidence) >= wakes.breaches


def breaches_of(evidence: np.record) -> int:
    """How many records and values a cluster has beyond the declared limits."""
    return int(evidence["repeats"]) + int(evidence["excess"])
