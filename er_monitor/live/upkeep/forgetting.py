"""Delete records, and leave no trace of their ids in the monitor or in what its state folder holds."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from er_monitor.core.checkpoint import restore, save
from er_monitor.core.detector.alerts import Change
from er_monitor.core.erasure import erase, heirs_of
from er_monitor.core.monitor import Monitor
from er_monitor.errors import UsageError
from er_monitor.live.rebuilding import live_segments
from er_monitor.live.recorder import Recorder
from er_monitor.live.upkeep.folding import Folding
from er_monitor.model import DELETE, NO_MATCH_GIVEN, Batch, Events
from er_monitor.notices import log
from er_monitor.store.checkpoints import Saved
from er_monitor.store.journal import JournalReader
from er_monitor.store.traces import in_journal


@dataclass(frozen=True)
class Forgotten:
    """What came of a request to forget."""

    forgotten: int
    unknown: list[str]  # the ids of which there was no trace


def checked_ids(given: Iterable[object]) -> list[str]:
    """Ids as a log's would be read, each once."""
    ids = [str(each).strip() if type(each) in (str, int) else "" for each in given]
    if not ids or not all(each and each == each.encode(errors="replace").decode() for each in ids):
        raise UsageError("name the records to forget, each by an id that is text and not empty")
    return list(dict.fromkeys(ids))


def deletes(ids: list[str]) -> Batch:
    """A delete event for each id."""
    kind, match = np.full(len(ids), DELETE, np.uint8), np.full(len(ids), NO_MATCH_GIVEN, np.int8)
    left, right = (pa.array(column, pa.string()) for column in (ids, [""] * len(ids)))
    return Batch(Events(kind, left, right, np.full(len(ids), np.nan), match))


def _erase_from_files(recorder: Recorder, ids: list[str], monitor: Monitor, changes: Sequence[Change] = ()) -> None:
    assert recorder.alerts and recorder.dead_letters
    with recorder.board.lock:
        members = {alert.id: alert.member for alert in monitor.snapshot().alerts}
    recorder.alerts.catch_up(list(changes))  # an attempt that crashed may have written them
    recorder.alerts.erase(ids, lambda alert: members.get(alert, ""))
    recorder.dead_letters.erase(ids)


def forget(recorder: Recorder, ids: list[str]) -> set[str]:
    """Erase the ids, and return those that were found. The journal's dropped rows remain to be scrubbed.

    History names the ids, so all of it gives way to a checkpoint without them. The work is done on a copy of the
    monitor, and one transaction makes it count: a failure before that leaves the journal and the monitor as they were.
    """
    board, journal = recorder.board, recorder.journal
    with recorder.turn:
        recorder.announce()
        with board.lock:
            is_live = board.view.find(pa.array(ids, pa.string())) >= 0
            heirs = heirs_of(board.monitor, ids)
        live = [record for record, alive in zip(ids, is_live, strict=True) if alive]
        found = set(live)
        if journal:
            with closing(JournalReader(journal.folder)) as stored:
                found |= in_journal(stored, [record for record in ids if record not in found])
            if not found:  # a mistyped id costs no history
                _erase_from_files(recorder, ids, board.monitor)
                return found
        with board.lock:
            checkpoint, points = save(board.monitor), board.timeline.saved()
        monitor = restore(checkpoint, recorder.settings, live_segments(recorder.settings))
        changes = monitor.apply(deletes(live))
        checkpoint, now = erase(save(monitor), heirs), monitor.snapshot()
        del monitor
        if journal:
            label = journal.store(Saved(checkpoint, points), journal.seal(), now)
            monitor = Folding(recorder, journal).verified(label)
            _erase_from_files(recorder, ids, monitor, changes)
            journal.rebase(label)
        else:
            monitor = restore(checkpoint, recorder.settings, live_segments(recorder.settings))
        board.swap(monitor)
        board.publish()
    log.info("erased %s of %s ids; the position is %s", f"{len(found):,}", f"{len(ids):,}", f"{now.position:,}")
    return found
