"""Sentences on an alert of any kind but a black hole, for pages and notifications. They hold no record id."""

from collections.abc import Iterable

from er_monitor.core.detector.alert_kinds import KINDS
from er_monitor.core.detector.alerts import BLACK_HOLE, SCORE_DRIFT, Alert
from er_monitor.outputs.formatting import timestamp


def name(alert: Alert) -> str:
    """Return the kind and the id of an alert, such as "Lost matches lost-900"."""
    return f"{KINDS[alert.kind].title} {alert.id}"


def reasons(alert: Alert) -> str:
    """Return what is wrong and its likeliest cause, as one clause."""
    return "; ".join(alert.reasons[:2])


def acknowledgement(alert: Alert) -> str:
    """Return "acknowledged", with who did that and when, as far as those are known."""
    by = f" by {alert.acknowledged_by}" if alert.acknowledged_by else ""
    on = f" on {timestamp(alert.acknowledged_time)}" if alert.acknowledged_time else ""
    return f"acknowledged{by}{on}"


def ending(alert: Alert) -> str:
    """Return a sentence on why an alert no longer fires. It claims a recovery only where there was one."""
    if alert.is_acknowledged:
        return f"{name(alert)} is acknowledged. That does not mean that its cause has gone."
    if alert.kind == SCORE_DRIFT:
        return f"{name(alert)} has ended: {alert.reasons[0]}."
    return f"{name(alert)} is resolved: {KINDS[alert.kind].resolution}."


def consequences(alerts: Iterable[Alert]) -> list[str]:
    """Return a clause on what is wrong for each kind among these alerts, black holes apart, the gravest first."""
    kinds = {alert.kind for alert in alerts} - {BLACK_HOLE}
    return [meaning.consequence for kind, meaning in KINDS.items() if kind in kinds]


def is_recovery(alert: Alert) -> bool:
    """Return whether an alert stopped firing because its cause has gone, or its cluster was judged to be right."""
    return alert.kind == BLACK_HOLE or not (alert.is_acknowledged or alert.kind == SCORE_DRIFT)
