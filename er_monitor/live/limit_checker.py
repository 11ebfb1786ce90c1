"""Check a live monitor's summaries against --min and --max-ed, and commit the changes to their alerts."""

from contextlib import suppress

from er_monitor.analysis.overview.accuracy_limits import check_limits
from er_monitor.analysis.overview.summary import Summary
from er_monitor.live.commit import Committer
from er_monitor.store.database import WriteFailed


class LimitChecker:
    """Keeps the alerts of the declared limits up to date. Any thread may call it.

    Attributes:
        unmeasured: Why the verdict cannot be `ok`: a clause for each limit that the latest check could not decide.
    """

    def __init__(self, committer: Committer) -> None:
        self._committer = committer
        self._checked_at = 0
        declared = committer.settings.minimums or committer.settings.max_ed
        self.unmeasured: tuple[str, ...] = ("--min and --max-ed have not been checked yet",) if declared else ()

    def checked(self, summary: Summary, commit: bool) -> Summary:
        """Return a summary with its limits checked. With `commit`, journal the result unless it is outdated."""
        checks, summary = check_limits(summary)
        if commit and summary.position >= self._checked_at:
            self._checked_at = summary.position
            with suppress(WriteFailed):  # the next summary tries again
                for check in checks:
                    self._committer.commit(check)
            self.unmeasured = summary.context.unmeasured
        return summary
