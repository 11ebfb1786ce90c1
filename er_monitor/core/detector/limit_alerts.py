"""Open, update and resolve the alerts of --min and --max-ed, from checks that are made outside the engine."""

from er_monitor.core.detector.alerts import Alert, AlertStore
from er_monitor.core.detector.tracked_alert import ACKNOWLEDGED_GROWTH
from er_monitor.model import LimitCheck


def changes_alert(check: LimitCheck, alert: Alert | None) -> bool:
    """Return whether applying a check would change its alert, which is None if it has never opened."""
    return check.reasons != (alert.reasons if alert and alert.is_open else ())


def apply_limit_check(store: AlertStore, position: int, check: LimitCheck) -> None:
    """Bring a limit's alert into line with a check of that limit."""
    alert = store.alerts.get(check.alert)
    if not changes_alert(check, alert):
        return
    if not alert or not alert.is_open:
        opened = Alert(check.alert, check.kind, position, check.reasons, severity=check.severity)
        store.write(position, "opened", opened)
    elif not check.reasons:
        store.write(position, "resolved", alert, resolved_at=position)
    elif alert.firing:
        store.write(position, None, alert, reasons=check.reasons, severity=check.severity)
    elif check.severity < ACKNOWLEDGED_GROWTH * alert.severity:
        store.write(position, None, alert, reasons=check.reasons)  # the severity stays that which was acknowledged
    else:
        worse = Alert(alert.id, alert.kind, alert.opened_at, check.reasons, severity=check.severity)
        store.write(position, "outgrew its acknowledgement", worse)
