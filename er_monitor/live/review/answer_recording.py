"""Apply the review page's answers and undos to a sheet, when requests repeat and several people label at once."""

from dataclasses import dataclass
from threading import Lock

from er_monitor.analysis.questions.question_encoding import Pair, unordered
from er_monitor.live.review.sheet_file import SheetFile

_UNKNOWN = ""  # stands for whoever gave an answer that was in the file already


@dataclass(frozen=True)
class Action:
    """One answer or undo, as the page sends it. Only the first four fields are required.

    Attributes:
        was: The answer that the person saw, and means to replace.
        undo: Whether this takes back the person's own answer `was`.
        labeller: A random id of the person's browser tab.
        page: A random id of the page load in which the action was made.
        number: Counts the actions of that page load, from 1.
        repeated: Whether the page has sent this action before, and got no reply.
    """

    left: str
    right: str
    answer: str
    was: str
    undo: bool = False
    labeller: str = _UNKNOWN
    page: str = ""
    number: int = 0
    repeated: bool = False

    @property
    def pair(self) -> Pair:
        """The key of the question."""
        return unordered(self.left, self.right)


class Labellers:
    """Saves actions into a sheet. It remembers, while the server runs, who stands behind each answer."""

    def __init__(self, sheet: SheetFile) -> None:
        self._sheet = sheet
        self._lock = Lock()
        self._last_number: dict[str, int] = {}
        self._supporters: dict[tuple[Pair, str], set[str]] = {}

    def save(self, action: Action, by: str, time: float) -> None:
        """Apply an action once. An undo leaves an answer in place if someone else has given it too.

        Raises:
            EditConflict: The sheet no longer has the answer that the person saw.
            InputError: The sheet cannot be read or saved.
        """
        with self._lock:
            if action.page and action.number <= self._last_number.get(action.page, 0):
                return  # a repeat, or a request that a hung server reaches only now
            replaced, given = (action.pair, action.was), (action.pair, action.answer)
            if action.undo and (others := self._supporters.get(replaced, set()) - {action.labeller}):
                self._supporters[replaced] = others
            elif self._sheet.save_answer(action.pair, action.answer, action.was, by, time):
                self._supporters.pop(replaced, None)
                self._supporters[given] = {action.labeller}
            else:
                self._supporters.setdefault(given, set() if action.repeated else {_UNKNOWN}).add(action.labeller)
            self._last_number[action.page] = action.number
