"""Write checkpoints, and fold history: drop the entries before a checkpoint once it has been read back and verified."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from er_monitor.analysis.overview.timeline import Timeline
from er_monitor.core.checkpoint import freeze, save
from er_monitor.core.engine import Engine
from er_monitor.errors import StateError, UsageError
from er_monitor.live.commit import Committer
from er_monitor.live.engine_rebuild import EngineRebuilder, live_segments
from er_monitor.model import Batch
from er_monitor.store.checkpoints import CheckpointInfo, SavedEngine, fingerprint
from er_monitor.store.journal_reader import JournalReader


@dataclass(frozen=True)
class Retention:
    """How much history must be kept: whatever either limit covers. It is false if neither is set."""

    events: int | None = None
    seconds: float | None = None  # by when the monitor took an event, whatever time the event gives

    def __post_init__(self) -> None:
        if self.events is not None and self.events < 0:
            raise UsageError("--keep-events must be 0 or more")

    def __bool__(self) -> bool:
        return self.events is not None or self.seconds is not None


class Compactor:
    """Writes the checkpoints of one journal, and folds its history. One thread may use it while others commit."""

    def __init__(self, committer: Committer) -> None:
        assert committer.folder
        self._committer = committer
        self._journal = committer.folder.journal

    @property
    def folded(self) -> int:
        """The position at which the history begins."""
        return max((info.position for info in self._journal.checkpoints if info.base), default=0)

    def fold_limit(self, retention: Retention) -> int:
        """Return the position up to which history may be dropped."""
        with self._committer.exclusive():
            cut = self._committer.state.position - (retention.events or 0)
            if retention.seconds is not None:
                cut = min(cut, self._journal.position_at(time.time() - retention.seconds))
        return max(0, cut)

    def checkpoint(self, retention: Retention) -> CheckpointInfo:
        """Store a checkpoint of the engine as it stands. Ingest waits only while memory is copied.

        At most three are kept: the base, the newest, and one that is growing old enough to be the next base.
        """
        state = self._committer.state
        with self._committer.exclusive():
            self._committer.flush_logs()  # a restart will not come across these changes again
            with state.locked_engine() as engine:
                finish = freeze(engine)
                points = state.timeline.saved()
                now = engine.snapshot()
            entry = self._journal.seal()
        info = self._journal.write_checkpoint(SavedEngine(finish(), points), entry, now)
        base = [other for other in self._journal.checkpoints if other.base]
        ageing = [other for other in self._journal.checkpoints if not other.base][:1] if retention else []
        self._journal.set_checkpoints([*base, *ageing, info])
        self._journal.delete_unused()
        return info

    def read_back(self, info: CheckpointInfo) -> Engine:
        """Read a checkpoint back, and return its engine.

        Raises:
            StateError: It is not the engine that was saved. The checkpoint is then dropped.
        """
        try:
            with closing(JournalReader(self._journal.folder)) as stored:
                saved = stored.read_checkpoint(info)
            engine = saved.restored(info.settings, live_segments(info.settings), None)
            if fingerprint(engine.snapshot()) != info.fingerprint:
                raise StateError(
                    f"the checkpoint at position {info.position:,} did not read back as it was written, "
                    "so no history was dropped"
                )
        except StateError:
            self._journal.set_checkpoints([other for other in self._journal.checkpoints if other.base or other != info])
            raise
        return engine

    def _rebase(self, info: CheckpointInfo, rest: Batch | None = None) -> None:
        self.read_back(info)
        self._journal.rebase(info, rest)
        self._journal.delete_unused()

    def latest(self, cut: float = float("inf")) -> CheckpointInfo | None:
        """Return the last checkpoint at or before a position, if there is one."""
        return next((info for info in self._journal.checkpoints[::-1] if info.position <= cut), None)

    def fold_to_checkpoint(self, cut: int) -> None:
        """Drop the history before the last checkpoint that is old enough. This replays nothing."""
        if (info := self.latest(cut)) and not info.base:
            self._rebase(info)

    def fold_all(self) -> None:
        """Drop all history."""
        self._rebase(self.checkpoint(Retention()))

    def fold_to(self, cut: int, give_up: Callable[[int], bool] = lambda _: False) -> None:
        """Drop just the first `cut` events, by replaying them in a second engine.

        `give_up` is asked now and then, with the number of events that are left to replay.
        """
        if cut <= self.folded:
            return
        with self._committer.exclusive():
            last = self._journal.seal()
            position = self._committer.state.position
        if cut == position and (info := self.checkpoint(Retention(0))).position == cut:
            self._rebase(info)
            return
        settings = self._committer.settings
        start = self.latest(cut)
        entry = start.entry if start else 0
        rest = None
        segments, timeline, rebuilder = live_segments(settings), Timeline(), EngineRebuilder()
        with closing(JournalReader(self._journal.folder)) as stored:
            engine = stored.read_checkpoint(start).restored(settings, segments, timeline) if start else None
            engine = engine or Engine(settings, segments)
            engine.apply(Batch())
            for number, each in stored.numbered(start):
                if give_up(left := cut - engine.position):
                    return
                if not left or number > last:
                    break
                if isinstance(each, Batch) and len(each.events) > left:
                    timeline.apply(engine, Batch(each.events[:left]))
                    rest = replace(each, events=each.events[left:])
                    break
                timeline.apply(engine, each)
                entry = number
                engine = rebuilder.rebuild_if_due(engine)
        info = self._journal.write_checkpoint(SavedEngine(save(engine), timeline.saved()), entry, engine.snapshot())
        del engine
        self._rebase(info, rest)
