"""The `regression` alert of `watch --runs`, which follows the outcome of comparing each run with its baseline."""

from collections.abc import Iterable

from er_monitor.core.detector.alerts import REGRESSION, Alert, AlertStore
from er_monitor.core.detector.loss_causes import LossCause
from er_monitor.model import RunOutcome


def open_regression(alerts: Iterable[Alert]) -> Alert | None:
    """Return the open regression alert. There is at most one."""
    return next((alert for alert in alerts if alert.kind == REGRESSION and alert.is_open), None)


def apply_run_outcome(store: AlertStore, position: int, outcome: RunOutcome) -> None:
    """Open, update or resolve the regression alert.

    Bad runs in a row share one alert. If a person has accepted the earlier one, a further regression is a new alert.
    """
    alert = open_regression(store.alerts.values())
    if alert and (not outcome.reasons or not alert.firing):
        store.write(position, "resolved", alert, resolved_at=position)
        alert = None
    if outcome.reasons:
        causes = tuple(LossCause(*cause) for cause in outcome.causes)
        opened = Alert(f"regression-{outcome.run}", REGRESSION, position, ())
        store.write(position, None if alert else "opened", alert or opened, reasons=outcome.reasons, causes=causes)
