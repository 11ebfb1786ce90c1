"""Check a summary against --min and --max-ed."""

from dataclasses import replace
from typing import NamedTuple

from er_monitor.analysis.measures.headline_accuracy import ESTIMATE, EXACT, UPPER_BOUND, Figure, best_figures
from er_monitor.analysis.overview.summary import Summary
from er_monitor.core.detector.alerts import BELOW_MINIMUM, FRAGMENTED, AlertStore
from er_monitor.core.detector.limit_alerts import apply_limit_check, changes_alert
from er_monitor.model import LimitCheck

MAX_ED_ALERT = "max-ed"


class LimitResults(NamedTuple):
    """The outcome of checking every declared limit.

    Attributes:
        checks: The entries that bring the engine's alerts up to date. Empty if they are already.
        summary: The summary as it is once they are applied, with the limits that nothing measures in its context.
    """

    checks: list[LimitCheck]
    summary: Summary


def minimum_alert_id(measure: str) -> str:
    """Return the id of the alert on a measure's minimum."""
    return f"min-{measure}"


def check_limits(summary: Summary) -> LimitResults:
    """Check every declared limit.

    A limit that cannot be measured leaves its alert as it is, since nothing shows that its cause has gone. The alert of
    a limit that is no longer declared resolves.
    """
    settings = summary.settings
    figures = best_figures(summary) if settings.minimums else {}
    outcomes = {
        minimum_alert_id(measure): _check_match_rate(summary, minimum)
        if measure == "match_rate"
        else _check_measure(measure, figures.get(measure), minimum)
        for measure, minimum in settings.minimums.items()
    }
    if settings.max_ed:
        outcomes[MAX_ED_ALERT] = _check_max_ed(summary, settings.max_ed)
    alerts = {alert.id: alert for alert in summary.alerts if alert.kind in (BELOW_MINIMUM, FRAGMENTED)}
    checks = [outcome for outcome in outcomes.values() if isinstance(outcome, LimitCheck)]
    checks += [LimitCheck(alert.id, alert.kind) for alert in alerts.values() if alert.id not in outcomes]
    checks = [check for check in checks if changes_alert(check, alerts.get(check.alert))]
    unmeasured = tuple(outcome for outcome in outcomes.values() if isinstance(outcome, str))
    summary = replace(summary, context=replace(summary.context, unmeasured=unmeasured))
    return LimitResults(checks, _with_checks_applied(summary, checks) if checks else summary)


def _with_checks_applied(summary: Summary, checks: list[LimitCheck]) -> Summary:
    store = AlertStore()
    store.alerts = {alert.id: alert for alert in summary.alerts}
    for check in checks:
        apply_limit_check(store, summary.position, check)
    return replace(summary, alerts=tuple(sorted(store.alerts.values(), key=lambda alert: (alert.opened_at, alert.id))))


def _shown_under(value: float, minimum: float) -> str:
    """Format a value with three decimals, or with as many more as it takes to show that it is under the minimum."""
    return next((text for places in range(3, 17) if float(text := f"{value:.{places}f}") < minimum), repr(value))


def _odds_against(value: float) -> float:
    """Return how bad a measure is, on a scale on which a fall from 0.95 to 0.93 is like one from 0.5 to 0.4."""
    return (1 - value) / max(value, 1e-9)


def _check_measure(measure: str, figure: Figure | None, minimum: float) -> LimitCheck | str:
    """Return the check of one accuracy measure or, if the evidence cannot decide, a clause that says why."""
    limit = f"--min {measure}={minimum:g}"
    highest = None if figure is None else figure.high if figure.for_all_records else figure.value
    if figure is None or highest is None:
        return f"nothing measures {limit}: give --gold, or --answers to questions on that measure"
    if highest >= minimum:
        if figure.kind in (EXACT, ESTIMATE):
            return LimitCheck(minimum_alert_id(measure), BELOW_MINIMUM)
        if figure.kind == UPPER_BOUND:
            return f"{limit} cannot be confirmed by an upper bound; use `questions --about recall` with --records"
        return f"{limit} cannot be confirmed from the labelled records alone; use --sampling, or `questions`"
    shown = _shown_under(highest, minimum)
    if figure.kind == ESTIMATE:
        shown = f"about {figure.value:.3f} (95% interval: {figure.low:.3f} to {shown})"
    elif figure.kind == UPPER_BOUND:
        shown = f"at most {shown}"
    reason = f"{measure} is {shown}, from {figure.source}, which is under the minimum of {minimum:g}"
    return LimitCheck(minimum_alert_id(measure), BELOW_MINIMUM, (reason,), severity=_odds_against(highest))


def _check_match_rate(summary: Summary, minimum: float) -> LimitCheck | str:
    """Check the lower of the overall and the recent rate: a long healthy past would hide a fall in the first."""
    rates = {"over the whole log": summary.match_rate.overall, "among the latest records": summary.match_rate.recent}
    known = [(rate, stretch) for stretch, rate in rates.items() if rate is not None]
    if not known:
        return f"nothing measures --min match_rate={minimum:g}, as there are no records"
    rate, stretch = min(known)
    if rate >= minimum:
        return LimitCheck(minimum_alert_id("match_rate"), BELOW_MINIMUM)
    reason = f"match_rate is {_shown_under(rate, minimum)} {stretch}, which is under the minimum of {minimum:g}"
    return LimitCheck(minimum_alert_id("match_rate"), BELOW_MINIMUM, (reason,), severity=_odds_against(rate))


def _check_max_ed(summary: Summary, limit: int) -> LimitCheck | str:
    if not summary.gold or not summary.gold.ed or summary.gold_unmet:
        return f"nothing measures --max-ed {limit}: give --gold with the entities of records in the log"
    spread = summary.gold.ed
    count = sum(entities for ed, entities in spread.items() if ed >= limit)
    if not count:
        return LimitCheck(MAX_ED_ALERT, FRAGMENTED)
    subject = "1 gold entity lies" if count == 1 else f"{count:,} gold entities each lie"
    reasons = [f"{subject} in {limit:,} or more clusters; the worst is spread over {max(spread):,}"]
    if summary.gold.unseen and summary.settings.unseen == "singleton":
        reasons.append(
            f"each gold record that the log has not named counts as a cluster ({summary.gold.unseen:,} in all), "
            "unless you give --unseen ignore"
        )
    return LimitCheck(MAX_ED_ALERT, FRAGMENTED, tuple(reasons), severity=count)
