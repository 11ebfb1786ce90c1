"""Check the table of records for lost matches from time to time, and commit what that shows."""

import time
from contextlib import suppress
from threading import Event

from er_monitor.errors import InputError
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.inputs.records.loss_checks import LossChecks
from er_monitor.live.commit import Committer
from er_monitor.store.database import WriteFailed

POLL_SECONDS = 0.5
SETTLED_SECONDS = 3  # after this long with no change, a batch is taken to be whole
BUSY_SECONDS = 60  # between checks, while changes keep coming
TIME_SHARE = 0.05  # at most, goes to the checks


def run_loss_checks(committer: Committer, records: RecordFields, stop: Event) -> None:
    """Run until `stop` is set. The table is read with the engine's lock released."""
    state, checks = committer.state, LossChecks(records)
    version = checked_version = committed = None
    changed_at = checked_at = time.monotonic()
    pause = POLL_SECONDS
    while not stop.wait(pause):
        now = time.monotonic()
        if version != state.version:
            version, changed_at = state.version, now
        settled = now - changed_at >= SETTLED_SECONDS
        # The next round tries again. The reloader reports a table that cannot be read, and ingest a full disk.
        with suppress(WriteFailed, InputError):
            if version != checked_version and (settled or now - checked_at >= BUSY_SECONDS):
                coverage = checks.coverage(*state.view_and_lock(), settled)
                if coverage and coverage != committed:
                    committer.commit(coverage)
                    committed = coverage
                checked_version, checked_at = version if settled else None, now
            if state.snapshot and state.snapshot.lost_matches:
                for agreement in checks.agreements(*state.view_and_lock()):
                    committer.commit(agreement)
        pause = min(BUSY_SECONDS, max(POLL_SECONDS, (time.monotonic() - now) / TIME_SHARE))
