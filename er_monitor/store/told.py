"""What reading had to say about the events in a journal. It bears on the result for as long as they do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from er_monitor.json_form import Json, to_json
from er_monitor.notices import InputInfo, Notice

NOTE = "told"
FIELDS_MET = "fields_met"  # the note of the limited fields that have had a value
INPUTS_KEPT = 20

# Notices of damage that stays in the clusters. Any other is about one run, and ends with it.
LASTING = ("no_scores", "reading_changed")


@dataclass(frozen=True)
class Told:
    """Notices, and how each input was read."""

    notices: tuple[Notice, ...] = ()
    inputs: tuple[InputInfo, ...] = ()

    @classmethod
    def from_notes(cls, notes: Json) -> Self:
        """The reverse of `as_note`."""
        stored = notes.get(NOTE, {"notices": [], "inputs": []})
        inputs = (InputInfo(**each | {"ignored_columns": tuple(each["ignored_columns"])}) for each in stored["inputs"])
        return cls(tuple(Notice(**each) for each in stored["notices"]), tuple(inputs))

    def as_note(self) -> Json:
        """The part that outlasts a run."""
        lasting = [notice for notice in self.notices if notice.code in LASTING]
        return {NOTE: to_json({"notices": lasting, "inputs": [vars(each) for each in self.inputs[:INPUTS_KEPT]]})}

    def updated(self, notices: Sequence[Notice], inputs: Iterable[InputInfo]) -> "Told":
        """With what a later run has said, in place of what this says under the same code or role."""
        codes, inputs = {notice.code for notice in notices}, tuple(inputs)
        roles = {info.role for info in inputs}
        order = list(dict.fromkeys(info.role for info in (*self.inputs, *inputs)))
        merged = (*(info for info in self.inputs if info.role not in roles), *inputs)
        return Told(
            (*(notice for notice in self.notices if notice.code not in codes), *notices),
            tuple(sorted(merged, key=lambda info: order.index(info.role))),
        )
