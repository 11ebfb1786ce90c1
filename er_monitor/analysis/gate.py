"""The verdict on a release: `worse`, `better`, `same` or `unknown`, and why. docs/releases.md gives the rules."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from er_monitor.analysis.hole_changes import HoleChanges
from er_monitor.analysis.movements import PAIRS_RIGHT, Movement, Moves
from er_monitor.analysis.questions.changes import AuditedChange
from er_monitor.core.snapshot import MEASURES
from er_monitor.errors import UsageError, quoted

WORSE, BETTER, SAME, UNKNOWN = "worse", "better", "same", "unknown"
BLACK_HOLES = "black_holes"

# F1 weighs a lost match and a false merge alike.
DECIDING = ("pair_f1", "bcubed_f1", PAIRS_RIGHT)

# `same` claims that we looked. So the labels must rule out a loss of this much.
LARGE_LOSS = 0.05

MEASURE_WORDS = {
    "pair_precision": "pairwise precision",
    "pair_recall": "pairwise recall",
    "pair_f1": "pairwise F1",
    "bcubed_precision": "B-cubed precision",
    "bcubed_recall": "B-cubed recall",
    "bcubed_f1": "B-cubed F1",
    PAIRS_RIGHT: "the share of labelled pairs that are right",
}

# The loss that is allowed, by measure.
Gates = Mapping[str, float]


class Opinion(NamedTuple):
    """What one kind of evidence says."""

    verdict: str
    reasons: tuple[str, ...]
    weight: float = 0.0  # how far F1 moved. Infinite where the evidence covers all records, black holes included


NO_LABELS = Opinion(UNKNOWN, ("the clusters changed, and no label bears on the change",))


def read_gates(given: Gates | Sequence[str] | None) -> Gates:
    """From a mapping, or from texts such as `pair_f1=0.01`.

    >>> read_gates(["pair_f1=0.01", "Black-Holes = 2"])
    {'pair_f1': 0.01, 'black_holes': 2.0}
    """
    texts = [given] if isinstance(given, str) else given or ()
    pairs = texts.items() if isinstance(texts, Mapping) else (str(text).partition("=")[::2] for text in texts)
    gates = {}
    for name, tolerance in pairs:
        if (measure := name.strip().lower().replace("-", "_")) not in (*MEASURES, BLACK_HOLES):
            raise UsageError(f"--gate takes one of {', '.join(MEASURES)} or {BLACK_HOLES}, not {quoted(name)}")
        try:
            gates[measure] = float(tolerance)
        except (TypeError, ValueError):
            gates[measure] = math.nan
        if not 0 <= gates[measure] < (math.inf if measure == BLACK_HOLES else 1):
            example = f"{measure}={0 if measure == BLACK_HOLES else 0.01}"
            raise UsageError(f"--gate needs the loss that is allowed, as in {example}, not {quoted(tolerance)}")
    return gates


def _told(name: str, moved: Movement) -> str:
    way = "fell" if (moved.change or 0) < 0 else "rose"
    if moved.before is None or moved.after is None:
        return f"{MEASURE_WORDS[name]} {way} by {abs(moved.change or 0):.3f}"
    return f"{MEASURE_WORDS[name]} {way} from {moved.before:.3f} to {moved.after:.3f}"


def on_accuracy(moves: Moves | None) -> Opinion:
    """One measure must have moved beyond its interval, and the same way as all of them together."""
    moved = {name: each for name, each in (moves.measures if moves else {}).items() if name in DECIDING}
    moved = {name: each for name, each in moved.items() if each.change is not None}
    if not moves or not moves.bears or not moved:
        return NO_LABELS
    net = sum(each.change or 0 for each in moved.values()) / len(moved)
    losses = tuple(_told(name, each) for name, each in moved.items() if each.significant_loss)
    gains = tuple(_told(name, each) for name, each in moved.items() if each.significant_gain)
    if ahead := losses if net < 0 else gains:
        behind = tuple(f"though {reason}" for reason in (gains if net < 0 else losses))
        return Opinion(WORSE if net < 0 else BETTER, ahead + behind, math.inf if moves.for_all_records else abs(net))
    if (worst := min(each.low or 0 for each in moved.values())) < -LARGE_LOSS:
        return Opinion(UNKNOWN, (f"too few labels bear on the change: they allow a loss of {-worst:.2f}",))
    return Opinion(SAME, ("the clusters changed, but accuracy did not move beyond its interval",))


def on_answers(audited: AuditedChange | None) -> Opinion:
    """Questions are drawn from all the pairs that changed, so their answers speak for all records."""
    if not audited or not (good := audited.good_changes):
        return NO_LABELS
    found = f"by {audited.answered:,} answers, {good.low:.0%} to {good.high:.0%} of the changed pairs are now right"
    return Opinion(audited.verdict, (found,), math.inf if audited.verdict in (WORSE, BETTER) else 0)


def answered(audited: AuditedChange | None) -> dict[str, Movement]:
    """What answers give to a gate. They tell how precision moved, and nothing of recall."""
    if not audited or not (moved := audited.pair_precision_change):
        return {}
    return {"pair_precision": Movement(None, None, moved.value, moved.low, moved.high)}


def _holes(count: int, kind: str) -> str:
    return f"{count:,} black hole{' is' if count == 1 else 's are'} {kind}"


def on_black_holes(holes: HoleChanges) -> Opinion:
    """By the pairs that new black holes joined, against those that old ones let go."""
    new, mended = (
        (_holes(len(holes.new), "new"),) * bool(holes.new),
        (_holes(len(holes.mended), "mended"),) * bool(holes.mended),
    )
    if holes.new and holes.pairs_joined > holes.pairs_parted:
        return Opinion(WORSE, (*new, *(f"though {each}" for each in mended)), holes.weight)
    if holes.new or holes.mended:
        smaller = mended or ("the old black holes shrank",)
        return Opinion(BETTER, (*smaller, *(f"though {each}" for each in new)), holes.weight)
    return Opinion(SAME, ())


def strongest(opinions: Sequence[Opinion]) -> Opinion:
    """Of several sets of labels, the one that says most. On a tie we fail closed."""
    order = (UNKNOWN, SAME, BETTER, WORSE)
    return max(
        opinions,
        key=lambda each: (each.weight == math.inf, order.index(each.verdict), each is not NO_LABELS),
        default=NO_LABELS,
    )


def weigh(labels: Opinion, holes: Opinion) -> Opinion:
    """Where the two disagree, the heavier wins. Mended black holes alone prove nothing: recall may have paid."""
    if holes.verdict == SAME or (labels.verdict, holes.verdict) == (UNKNOWN, BETTER):
        return labels
    if labels.verdict in (SAME, UNKNOWN):
        return holes
    if labels.verdict == holes.verdict:
        reasons = sorted(labels.reasons + holes.reasons, key=lambda reason: reason.startswith("though"))
        return labels._replace(reasons=tuple(reasons))
    heavier, lighter = (labels, holes) if labels.weight > holes.weight else (holes, labels)
    return heavier._replace(reasons=(*heavier.reasons, f"though {lighter.reasons[0]}"))


def gated(gates: Gates, usual: Opinion, labels: Opinion, moved: Mapping[str, Movement], holes: HoleChanges) -> Opinion:
    """The verdict where only the gates may say `worse`. They go by the change itself, not by its interval."""
    failed, blind = [], []
    for name, allowed in gates.items():
        gate = f"--gate {name}={allowed:g}"
        if name == BLACK_HOLES:
            failed += [f"{_holes(len(holes.new), 'new')}, past {gate}"] * (len(holes.new) > allowed)
        elif name not in moved or (change := moved[name].change) is None:
            blind.append(f"no label gives {MEASURE_WORDS[name]} for both runs, so {gate} cannot be checked")
        elif round(-change, 12) > allowed:
            failed.append(f"{_told(name, moved[name])}, past {gate}")
    if failed or blind:
        return Opinion(WORSE, tuple(failed)) if failed else Opinion(UNKNOWN, tuple(blind))
    if usual.verdict != WORSE:
        return usual
    passed = ("every gate holds", f"though {usual.reasons[0]}")
    return Opinion(UNKNOWN, labels.reasons + passed) if labels.verdict == UNKNOWN else Opinion(SAME, passed)
