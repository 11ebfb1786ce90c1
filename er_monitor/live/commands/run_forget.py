"""`er-monitor forget`"""

from collections.abc import Sequence
from pathlib import Path

from er_monitor.errors import UsageError, quoted
from er_monitor.live.upkeep.forgetting import Forgotten, checked_ids
from er_monitor.live.upkeep.keeper import ask_folder
from er_monitor.notices import log
from er_monitor.options import Options
from er_monitor.store.requests import Request

UNKNOWN_SHOWN = 10


def run(folders: Sequence[str | Path], options: Options) -> Forgotten:
    """Erase ids from a state folder, whether or not a monitor runs on it. To ask twice is no error."""
    if not options.forgotten:
        raise UsageError("name the records to forget with --record ID...")
    ids = checked_ids(options.forgotten)
    answer = ask_folder(Path(folders[0]), Request(ids))
    if unknown := [ids[index] for index in answer.unknown]:
        log.warning(
            "%s of the ids were not in the journal (where the log has source columns, an id reads source:id): %s%s",
            f"{len(unknown):,}",
            ", ".join(map(quoted, unknown[:UNKNOWN_SHOWN])),
            ", ..." * (len(unknown) > UNKNOWN_SHOWN),
        )
    if erased := len(ids) - len(unknown):
        log.info("erased %s of the ids; history begins at position %s", f"{erased:,}", f"{answer.folded:,}")
    return Forgotten(erased, unknown)
