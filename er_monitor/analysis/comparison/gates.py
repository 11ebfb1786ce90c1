"""`--gate`: the limits that a user sets on a change, which then alone can make the release verdict `worse`."""

import math
from collections.abc import Mapping, Sequence

from er_monitor.analysis.comparison.release_verdict import (
    MEASURE_WORDS,
    SAME,
    UNKNOWN,
    WORSE,
    Assessment,
    Evidence,
    describe_change,
    describe_holes,
    describe_lost_merges,
)
from er_monitor.core.snapshot import MEASURES
from er_monitor.errors import UsageError, quoted

BLACK_HOLES, LOST_MERGES, GAINED_MERGES, MOVED_RECORDS = "black_holes", "lost_merges", "gained_merges", "moved_records"
GATES = (*MEASURES, BLACK_HOLES, LOST_MERGES, GAINED_MERGES, MOVED_RECORDS)

# The values of --gate: the loss that is allowed in each measure.
Gates = Mapping[str, float]


def parse_gates(given: Gates | Sequence[str] | None) -> Gates:
    """Parse the values of --gate, given as a mapping or as texts such as `pair_f1=0.01`.

    Raises:
        UsageError: A measure is unknown, or its tolerance is missing or out of range.

    >>> parse_gates(["pair_f1=0.01", "Black-Holes = 2"])
    {'pair_f1': 0.01, 'black_holes': 2.0}
    """
    texts = [given] if isinstance(given, str) else given or ()
    pairs = texts.items() if isinstance(texts, Mapping) else (str(text).partition("=")[::2] for text in texts)
    gates = {}
    for name, tolerance in pairs:
        if (measure := name.strip().lower().replace("-", "_")) not in GATES:
            raise UsageError(f"--gate takes one of {', '.join(GATES)}, not {quoted(name)}")
        try:
            gates[measure] = float(tolerance)
        except (TypeError, ValueError):
            gates[measure] = math.nan
        highest = math.inf if measure in (BLACK_HOLES, GAINED_MERGES) else 1
        if not (math.isfinite(gates[measure]) and 0 <= gates[measure] <= highest):
            example = f"{measure}={0 if measure == BLACK_HOLES else 0.01}"
            raise UsageError(f"--gate needs the loss that is allowed, as in {example}, not {quoted(tolerance)}")
    return gates


def _measure(name: str, evidence: Evidence) -> tuple[float | None, str]:
    """Return the loss that a gate limits, and a clause that states it; or None, and why it is not known."""
    merges, ids = evidence.merges, evidence.ids
    if name == BLACK_HOLES:
        return len(evidence.holes.new), describe_holes(len(evidence.holes.new), "new")
    if name == LOST_MERGES:
        return merges.lost or 0, describe_lost_merges(merges)
    if name == GAINED_MERGES and merges.gained is None:
        return math.inf if merges.gained_count else 0, f"BEFORE has no merge, and AFTER has {merges.gained_count:,}"
    if name == GAINED_MERGES:
        return merges.gained, f"the merges gained are {merges.gained:.1%} of BEFORE's"
    if name == MOVED_RECORDS:
        if not ids or ids.moved_share is None:
            return None, "the runs do not both have cluster ids"
        return ids.moved_share, f"{ids.moved_share:.1%} of the records have another cluster id"
    if not evidence.changed:
        return 0, ""
    if not (moved := evidence.measures.get(name)) or moved.change is None:
        return None, f"no label gives {MEASURE_WORDS[name]} for both runs"
    return -moved.change, describe_change(name, moved)


def apply_gates(gates: Gates, evidence: Evidence, usual: Assessment) -> Assessment:
    """Give the release verdict under gates, from the `usual` one. A gate tests the change, not its interval."""
    failed, unchecked = [], []
    for name, allowed in gates.items():
        loss, clause = _measure(name, evidence)
        if loss is None:
            unchecked.append(f"{clause}, so --gate {name}={allowed:g} cannot be checked")
        elif round(loss, 12) > allowed:
            failed.append(f"{clause}, past --gate {name}={allowed:g}")
    if failed or unchecked:
        return Assessment(WORSE, tuple(failed)) if failed else Assessment(UNKNOWN, tuple(unchecked))
    if usual.verdict == UNKNOWN:
        return usual._replace(reasons=(*usual.reasons, "every gate holds"))
    if usual.verdict != WORSE:
        return usual
    passed = ("every gate holds", f"though {usual.reasons[0]}")
    labels = evidence.labels
    return Assessment(UNKNOWN, labels.reasons + passed) if labels.verdict == UNKNOWN else Assessment(SAME, passed)
