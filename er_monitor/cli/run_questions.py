"""`er-monitor questions`"""

import sys
from functools import partial
from pathlib import Path

from er_monitor.audit.asking import ask
from er_monitor.cli.common import print_json, replayed
from er_monitor.errors import UsageError
from er_monitor.notices import log
from er_monitor.options import Options
from er_monitor.outputs.question_sheet import fields_by_id, write_questions


def run(sources: list[str], options: Options) -> None:
    """Write or print a sheet of pairs to judge."""
    if options.sheet and Path(options.sheet).exists():
        raise UsageError(f"{options.sheet} exists, and may hold someone's answers; choose another name")
    if options.sheet and not Path(options.sheet).parent.is_dir():
        raise UsageError(f"--out: there is no folder {Path(options.sheet).parent}")
    sheet, runs = ask(sources, options, partial(replayed, all_fields=True))
    records = fields_by_id(runs[-1].records, [end for row in sheet.rows for end in (row.left, row.right)])
    if options.sheet:
        with Path(options.sheet).open("x", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark
            write_questions(file, sheet.rows, records)
    if options.json:
        print_json(sheet)
    elif not options.sheet:
        write_questions(sys.stdout, sheet.rows, records)
    if not sheet.rows:
        why = "the two runs join the same pairs" if options.against else "no two records share a cluster"
        log.warning("there is nothing to ask: %s", why)
        return
    log.info(
        "drew %s of %s pairs. Put yes, no or unsure in the column `same`, by hand or with `er-monitor review`. "
        "Then give the sheet to `%s` as --answers",
        f"{len(sheet.rows):,}",
        f"{sheet.pairs:,}",
        "diff BEFORE AFTER" if options.against else "replay",
    )
