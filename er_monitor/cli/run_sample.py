"""`er-monitor sample`"""

import sys
from pathlib import Path

from er_monitor.analysis.sample import MOST_MATES, sample
from er_monitor.cli.common import print_json, replayed
from er_monitor.errors import UsageError
from er_monitor.notices import log
from er_monitor.options import Options
from er_monitor.outputs.exports import write_sheet


def run(sources: list[str], options: Options) -> None:
    """Write or print a sheet to label."""
    if options.sheet and Path(options.sheet).exists():
        raise UsageError(f"{options.sheet} exists, and may hold someone's labels; choose another name")
    result = sample(replayed(sources, options).view, options.size, options.seed)
    if options.sheet:
        with Path(options.sheet).open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark
            write_sheet(file, result.rows)
    if options.json:
        print_json(result)
    elif not options.sheet:
        write_sheet(sys.stdout, result.rows)
    if result.clusters_cut_short:
        log.warning("%d draws list only their %d nearest cluster-mates", result.clusters_cut_short, MOST_MATES)
    log.info(
        "drew %d records. In the column `same`, put yes or no for whether each record is the drawn one's entity, and "
        "add rows for any that are missing. Then use the sheet with --gold SHEET --sampling by-record",
        result.draws,
    )
