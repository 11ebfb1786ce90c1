"""What each kind of alert means, so that the verdict, the pages and notifications need no case for any kind."""

from typing import NamedTuple

from er_monitor.core.detector.alerts import (
    BELOW_MINIMUM,
    BLACK_HOLE,
    FRAGMENTED,
    LOST_MATCHES,
    REGRESSION,
    SCORE_DRIFT,
)


class AlertKind(NamedTuple):
    """The meaning of one kind of alert.

    Attributes:
        title: Its name for a reader.
        consequence: A clause that says what is wrong while one fires.
        resolution: A clause that says what its resolution shows, and no more than that.
        action: The label of the button that acknowledges one.
        effect: A sentence on what acknowledging does.
        sets_verdict: Whether it makes the verdict `alert`.
    """

    title: str
    consequence: str
    resolution: str
    action: str
    effect: str
    sets_verdict: bool = True


KINDS = {
    BLACK_HOLE: AlertKind(
        "Black hole",
        "a cluster has swallowed many entities",
        "no rule flags the cluster now",
        "Acknowledge",
        "The alert stops firing until the cluster grows by half.",
    ),
    REGRESSION: AlertKind(
        "Regression",
        "the latest run is worse than the last good one",
        "a run has passed",
        "Accept as the new baseline",
        "The alert stops firing, and later runs are compared with this one.",
    ),
    LOST_MATCHES: AlertKind(
        "Lost matches",
        "matches are being lost",
        "new records are matching again",
        "Accept the new rate",
        "The alert ends, and the present match rate becomes the norm. Only a further fall will raise another.",
    ),
    BELOW_MINIMUM: AlertKind(
        "Below minimum",
        "a measure is under its minimum",
        "the measure is no longer known to be under a minimum",
        "Acknowledge",
        "The alert stops firing until the measure gets markedly worse, or recovers and falls again.",
    ),
    FRAGMENTED: AlertKind(
        "Fragmented entities",
        "gold entities are fragmented",
        "no gold entity breaks the limit now",
        "Acknowledge",
        "The alert stops firing until half as many entities again are fragmented.",
    ),
    SCORE_DRIFT: AlertKind(
        "Score drift",
        "the scores have drifted",
        "the scores have stopped moving, which is not to say that they are back",
        "Acknowledge",
        "The alert stops firing until the scores have settled and then shift again.",
        sets_verdict=False,
    ),
}
