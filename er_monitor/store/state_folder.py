"""The files of a state folder, opened for writing."""

from contextlib import ExitStack, closing
from pathlib import Path

from er_monitor.store.alert_log import AlertLog
from er_monitor.store.dead_letters import DeadLetters
from er_monitor.store.journal_writer import JournalWriter
from er_monitor.store.replay_history import History


class StateFolder:
    """Holds a state folder, which is created if need be, against other writers until it is closed.

    Attributes:
        journal: Appends to the journal.
        stored: Reads the journal as it was when the folder was opened. Recovery closes it.
        alerts: The file `alerts.jsonl`.
        dead_letters: The file `invalid.jsonl`.

    Raises:
        StateInUse: Another process writes the folder.
        StateError: The journal is damaged, has a newer format, or cannot be created.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.alerts = AlertLog(path / "alerts.jsonl")
        self.dead_letters = DeadLetters(path / "invalid.jsonl")
        with ExitStack() as opened:
            self.journal = opened.enter_context(closing(JournalWriter(path)))
            self.stored = opened.enter_context(closing(History(path)))
            self.close = opened.pop_all().close
