"""`er-monitor compact`"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from er_monitor.live.upkeep.folding import Retention
from er_monitor.live.upkeep.keeper import ask_folder
from er_monitor.notices import log
from er_monitor.options import Options
from er_monitor.store.requests import Request


@dataclass(frozen=True)
class Compacted:
    """What `compact` has done."""

    folded: int  # the position at which history begins


def run(folders: Sequence[str | Path], options: Options) -> Compacted:
    """Fold the history of a state folder, whether or not a monitor runs on it."""
    retention = Retention(options.keep_events, options.keep)
    answer = ask_folder(Path(folders[0]), Request(None, retention.events, retention.seconds))
    if answer.folded:
        log.info("the first %s events are folded into a checkpoint", f"{answer.folded:,}")
    else:
        log.info("no event is old enough to be folded")
    return Compacted(answer.folded)
