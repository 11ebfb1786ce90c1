"""`er-monitor sample`"""

import sys
from argparse import Namespace
from pathlib import Path

from er_monitor.analysis.sample import MOST_MATES, sample
from er_monitor.cli.common import job_from, log, print_json, replayed
from er_monitor.errors import InputError
from er_monitor.outputs.exports import write_sheet


def run(args: Namespace) -> None:
    if args.out and Path(args.out).exists():
        raise InputError(f"{args.out} exists, and may hold someone's labels; choose another name")
    result = sample(replayed(args, job_from(args)).monitor, args.size, args.seed)
    if args.out:
        with Path(args.out).open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark
            write_sheet(file, result["rows"])
    if args.json:
        print_json(result)
    elif not args.out:
        write_sheet(sys.stdout, result["rows"])
    if result["clusters_cut_short"]:
        log.warning("%d draws list only their %d nearest cluster-mates", result["clusters_cut_short"], MOST_MATES)
    log.info(
        "drew %d records. In the column `same`, put yes or no for whether each record is the drawn one's entity, and "
        "add rows for any that are missing. Then use the sheet with --gold SHEET --sampling by-record",
        result["draws"],
    )
