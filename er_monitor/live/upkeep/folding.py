"""Write checkpoints, and drop the history before one of them once it has been read back and found true."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from er_monitor.analysis.timeline import Timeline
from er_monitor.core.checkpoint import freeze, save
from er_monitor.core.monitor import Monitor
from er_monitor.errors import StateError, UsageError
from er_monitor.live.rebuilding import Rebuilder, live_segments
from er_monitor.live.recorder import Recorder
from er_monitor.model import Batch
from er_monitor.store.checkpoints import Label, Saved, fingerprint
from er_monitor.store.journal import JournalReader
from er_monitor.store.writer import Journal


@dataclass(frozen=True)
class Retention:
    """The history that must stay: whatever either limit covers."""

    events: int | None = None
    seconds: float | None = None  # by when the monitor took an event, whatever time the event gives

    def __post_init__(self) -> None:
        if self.events is not None and self.events < 0:
            raise UsageError("--keep-events must be 0 or more")

    def __bool__(self) -> bool:
        return self.events is not None or self.seconds is not None


class Folding:
    """The checkpoints of one journal. One thread at a time may use this, while another ingests."""

    def __init__(self, recorder: Recorder, journal: Journal) -> None:
        self._recorder, self._journal = recorder, journal

    @property
    def folded(self) -> int:
        """The position at which the history begins."""
        return max((label.position for label in self._journal.labels if label.base), default=0)

    def cut(self, retention: Retention) -> int:
        """The position up to which history may go."""
        with self._recorder.turn:
            cut = self._recorder.board.view.position - (retention.events or 0)
            if retention.seconds is not None:
                cut = min(cut, self._journal.position_at(time.time() - retention.seconds))
        return max(0, cut)

    def checkpoint(self, retention: Retention) -> Label:
        """Store the monitor as it stands. Ingest waits only while memory is copied.

        At most three are kept: the base, the newest, and one that is growing old enough to be the next base.
        """
        board = self._recorder.board
        with self._recorder.turn:
            self._recorder.announce()  # a restart will not come across these changes again
            with board.lock:
                finish, points, now = freeze(board.monitor), board.timeline.saved(), board.view.snapshot()
            entry = self._journal.seal()
        label = self._journal.store(Saved(finish(), points), entry, now)
        base = [other for other in self._journal.labels if other.base]
        ageing = [other for other in self._journal.labels if not other.base][:1] if retention else []
        self._journal.keep([*base, *ageing, label])
        self._journal.sweep()
        return label

    def verified(self, label: Label) -> Monitor:
        """The monitor that the stored bytes give. If it is not the one that was saved, the checkpoint is dropped."""
        try:
            with closing(JournalReader(self._journal.folder)) as stored:
                saved = stored.saved(label)
            monitor = saved.restored(label.settings, live_segments(label.settings), None)
            if fingerprint(monitor.snapshot()) != label.fingerprint:
                raise StateError(
                    f"the checkpoint at position {label.position:,} did not read back as it was written, "
                    "so no history was dropped"
                )
        except StateError:
            self._journal.keep([other for other in self._journal.labels if other.base or other != label])
            raise
        return monitor

    def _rebase(self, label: Label, rest: Batch | None = None) -> None:
        self.verified(label)
        self._journal.rebase(label, rest)
        self._journal.sweep()

    def latest(self, cut: float = float("inf")) -> Label | None:
        """The last checkpoint at or before a position."""
        return next((label for label in self._journal.labels[::-1] if label.position <= cut), None)

    def fold_to_checkpoint(self, cut: int) -> None:
        """Drop the history before the last checkpoint that is old enough. This replays nothing."""
        if (label := self.latest(cut)) and not label.base:
            self._rebase(label)

    def fold_all(self) -> None:
        """Drop all history."""
        self._rebase(self.checkpoint(Retention()))

    def fold_to(self, cut: int, give_up: Callable[[int], bool] = lambda _: False) -> None:
        """Drop just the first `cut` events, by replaying them in a second monitor.

        `give_up` is asked now and then, with the number of events that are left to replay.
        """
        if cut <= self.folded:
            return
        with self._recorder.turn:
            last, position = self._journal.seal(), self._recorder.board.view.position
        if cut == position and (label := self.checkpoint(Retention(0))).position == cut:
            self._rebase(label)
            return
        settings, start = self._recorder.settings, self.latest(cut)
        segments, timeline, rebuilder = live_segments(settings), Timeline(), Rebuilder()
        entry, rest = start.entry if start else 0, None
        with closing(JournalReader(self._journal.folder)) as stored:
            monitor = stored.saved(start).restored(settings, segments, timeline) if start else None
            monitor = monitor or Monitor(settings, segments)
            monitor.apply(Batch())
            for number, each in stored.numbered(start):
                if give_up(left := cut - monitor.position):
                    return
                if not left or number > last:
                    break
                if isinstance(each, Batch) and len(each.events) > left:
                    timeline.apply(monitor, Batch(each.events[:left]))
                    rest = replace(each, events=each.events[left:])
                    break
                timeline.apply(monitor, each)
                entry, monitor = number, rebuilder.lean(monitor)
        label = self._journal.store(Saved(save(monitor), timeline.saved()), entry, monitor.snapshot())
        del monitor
        self._rebase(label, rest)
