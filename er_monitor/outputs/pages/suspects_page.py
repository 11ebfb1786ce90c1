"""Present the ranked suspects, and the page on which a person checks one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from er_monitor.core.detector.suspect_answers import ONE, SEVERAL, UNCHECKED, UNCLEAR, ClusterCheck
from er_monitor.core.detector.suspects import ACKNOWLEDGED, FEW, Suspect
from er_monitor.outputs.formatting import count
from er_monitor.outputs.tables import AlertId, RecordId, Table, not_shown

_STATES = {
    UNCHECKED: "unchecked",
    SEVERAL: "several entities",
    ONE: "one entity, by answers",
    UNCLEAR: "checked, and unclear",
    FEW: "no black hole, by gold",
    ACKNOWLEDGED: "acknowledged",
}
_OUTCOMES = {
    SEVERAL: "Three of its members all differ, so it is a black hole, and has an alert.",
    ONE: "Its far-apart members are one entity, so its shape raises no alert until it has grown by half.",
    UNCLEAR: "The answers show neither one entity nor three, so its alert, or lack of one, is unchanged.",
}


class CheckStep(NamedTuple):
    """Where the check of one cluster stands."""

    record: str
    size: int
    check: ClusterCheck
    outcome: str
    question: tuple[str, str] | None  # None once it has an outcome
    fields: Sequence[Mapping[str, str]]  # of the question's two records; empty if the run has no fields
    answered: list[tuple[str, str, str, ClusterCheck]]  # two ids, their answer from the live page, and its check

    def side_by_side(self) -> list[tuple[str, str, str]]:
        """List each field that either record has, with the two values."""
        left, right = self.fields or ({}, {})
        return [(name, left[name], right[name]) for name in left if left[name] or right[name]]


def row(suspect: Suspect) -> Sequence[str]:
    """Return the cells of a suspect: its hub, its size, its alert and what is known of it."""
    known = "unchecked, and outsized" if suspect.unjudged and suspect.state == UNCHECKED else _STATES[suspect.state]
    return [RecordId(suspect.record), count(suspect.size), AlertId(suspect.alert) if suspect.alert else "", known]


def outcome(step: CheckStep) -> str:
    """Say what a finished check shows, and what follows for the alert."""
    return _OUTCOMES[step.outcome]


def table(suspects: Sequence[Suspect], most: int = 5) -> Table:
    """Tabulate the first suspects, for the terminal."""
    rows = list(map(row, suspects[:most]))
    how = "`questions --about suspects` checks them." if any(each.state == UNCHECKED for each in suspects) else ""
    note = f"{not_shown(len(suspects) - most)} {how}".strip()
    return Table(
        "Suspects: the likeliest black holes", ["Cluster of", ">Records", "Alert", "What is known"], rows, note
    )
