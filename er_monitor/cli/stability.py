"""`er-monitor stability`"""

from argparse import Namespace

from er_monitor.cli.common import job_from, out_folder, print_json
from er_monitor.cli.reports import write_result
from er_monitor.outputs import tables, terminal, words
from er_monitor.units import measure_units


def run(args: Namespace) -> None:
    job, out = job_from(args), out_folder(args)
    result = measure_units(args.sources, job, args.by, args.tolerance)
    if out:
        write_result(out, args, job, result)
    if args.json:
        print_json(result)
    else:
        units = result["units"]
        shown = tables.stability(units)[: 2 if len(units) == 1 else 1]
        terminal.show(terminal.sentences(words.stability_verdict(units)), *map(terminal.table, shown))
