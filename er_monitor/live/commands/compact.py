"""`er-monitor compact`: replace the old history of a state folder by a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from er_monitor.live.maintenance.compaction import Retention
from er_monitor.live.maintenance.scheduler import send_request
from er_monitor.notices import log
from er_monitor.options import Options
from er_monitor.store.maintenance_requests import Request


@dataclass(frozen=True)
class CompactResult:
    """The result of `compact`."""

    folded: int  # the position at which history begins


def run(folders: Sequence[str | Path], options: Options) -> CompactResult:
    """Fold the history of a state folder, whether or not a monitor runs on it."""
    retention = Retention(options.keep_events, options.keep)
    reply = send_request(Path(folders[0]), Request(None, retention.events, retention.seconds))
    if reply.folded:
        log.info("the first %s events are folded into a checkpoint", f"{reply.folded:,}")
    else:
        log.info("no event is old enough to be folded")
    return CompactResult(reply.folded)
