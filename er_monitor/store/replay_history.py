"""Read a state folder for an audit: from its oldest checkpoint on, with notices about what compaction has lost."""

import hashlib
from dataclasses import asdict

from er_monitor.analysis.overview.timeline import Timeline
from er_monitor.core.auc import JudgedScores
from er_monitor.core.engine import Engine
from er_monitor.core.segment_scores import SegmentScores
from er_monitor.errors import InputError, StateError
from er_monitor.model import KEY_FILE, Gold, PairGold
from er_monitor.notices import NoticeCode, Notices
from er_monitor.options import Settings, flag
from er_monitor.store.entry_encoding import encode, unpacked
from er_monitor.store.journal_reader import JournalReader


def _same(one: Gold | PairGold, other: Gold | PairGold | None) -> bool:
    return other is not None and unpacked(encode(one)[1]).equals(unpacked(encode(other)[1]), check_metadata=True)


class History(JournalReader):
    """A journal opened for replay. Get its starting engine from `base_engine`, and apply `entries` to that."""

    @property
    def folded(self) -> int:
        """The number of events that were folded into the base checkpoint."""
        return self.base.position if self.base else 0

    def notice_folded(self, notices: Notices, loss: str) -> None:
        """Give the notice `history_folded`, which ends with `loss`, if any history is gone."""
        if self.folded:
            start = f"the first {self.folded:,} events of {self.folder} were folded into a checkpoint"
            notices.add(NoticeCode.HISTORY_FOLDED, f"{start}, so {loss}")

    def key_digest(self) -> str | None:
        """Return a digest of the folder's `digest.key`, or None if it has none."""
        path = self.folder / KEY_FILE
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None

    def check_key(self) -> None:
        """Raise `StateError` if the journal holds digests of field values, and the key that made them is not there."""
        if self.notes.fields_met and not ((found := self.key_digest()) and self.notes.key_digest in (None, found)):
            raise StateError(
                f"new field values cannot be compared with the stored ones, as {self.folder / KEY_FILE} is "
                f"{'from another folder' if found else 'missing'}. Restore it from the backup, or start a new folder"
            )

    def check_until(self, position: float, time: float) -> None:
        """Refuse to stop at a position or a time that lies in the folded history."""
        if self.base and (position < self.folded or (self.base.time is not None and time < self.base.time)):
            raise InputError(
                f"--until lies in history that was folded into a checkpoint: {self.folder} can be replayed "
                f"only to position {self.folded:,} or later"
            )

    def base_engine(
        self,
        settings: Settings,
        notices: Notices,
        segments: SegmentScores | None = None,
        gold: Gold | PairGold | None = None,
        timeline: Timeline | None = None,
    ) -> Engine:
        """Return the engine as it stood where the history begins, and add the stored notices to `notices`.

        `gold` is the gold that the caller is about to apply.
        """
        for notice in self.notes.notices.notices:
            notices.add(notice.code, notice.message)
        for info in self.notes.notices.inputs:
            if not (gold and info.role == "gold"):
                notices.describe_input(info)
        if not self.base:
            return Engine(settings, segments)
        monitor = self.read_checkpoint(self.base).restored(settings, segments, timeline)
        self.notice_changed_settings(settings, notices)
        if gold and not _same(gold, monitor.gold):
            monitor.judged = JudgedScores(settings.window)  # one AUC must not rest on two golds
            self.notice_folded(
                notices, "this gold judges the clusters, but the AUC covers only the decisions after them"
            )
        return monitor

    def notice_changed_settings(self, settings: Settings, notices: Notices) -> None:
        """Give a notice if these settings differ from those under which the history was folded."""
        then = asdict(self.base.settings if self.base else settings)
        if changed := ", ".join(flag(name) for name, value in asdict(settings).items() if value != then[name]):
            self.notice_folded(
                notices,
                f"the change of {changed} applies to the pairs that stood there and to all later events, "
                "but not to earlier alerts, counts and AUC",
            )
