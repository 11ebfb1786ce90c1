"""`er-monitor forget`: erase records from a state folder."""

from collections.abc import Sequence
from pathlib import Path

from er_monitor.errors import UsageError, quoted
from er_monitor.live.maintenance.erasure import ForgetResult, checked_ids
from er_monitor.live.maintenance.scheduler import send_request
from er_monitor.notices import log
from er_monitor.options import Options
from er_monitor.store.maintenance_requests import Request

UNKNOWN_SHOWN = 10


def run(folders: Sequence[str | Path], options: Options) -> ForgetResult:
    """Erase ids from a state folder, whether or not a monitor runs on it. To ask twice is no error."""
    if not options.forgotten:
        raise UsageError("name the records to forget with --record ID...")
    ids = checked_ids(options.forgotten)
    reply = send_request(Path(folders[0]), Request(ids))
    result = ForgetResult.of(ids, reply)
    if unknown := result.unknown:
        log.warning(
            "%s of the ids were not in the journal (where the log has source columns, an id reads source:id): %s%s",
            f"{len(unknown):,}",
            ", ".join(map(quoted, unknown[:UNKNOWN_SHOWN])),
            ", ..." if len(unknown) > UNKNOWN_SHOWN else "",
        )
    if erased := result.forgotten:
        log.info("erased %s of the ids; history begins at position %s", f"{erased:,}", f"{reply.folded:,}")
    if lines := result.invalid_lines:
        damaged = (
            f"; {result.damaged_lines:,} too damaged to tell whose, and erased to be safe"
            if result.damaged_lines
            else ""
        )
        log.info("removed %s from invalid.jsonl%s", "1 line" if lines == 1 else f"{lines:,} lines", damaged)
    return result
