"""`er-monitor diff`"""

from argparse import Namespace

from er_monitor.analysis.diff import diff
from er_monitor.cli.common import job_from, out_folder, print_json
from er_monitor.cli.reports import write_result
from er_monitor.offline import replay_both
from er_monitor.outputs import tables, terminal, words


def run(args: Namespace) -> int:
    job, out = job_from(args), out_folder(args)
    runs = replay_both([args.before], [args.after], job, args.after_threshold)
    result = diff(runs[0].monitor, runs[1].monitor)
    if out:
        write_result(out, args, job, result, runs)
    if args.json:
        print_json(result)
    else:
        verdict = terminal.sentences(words.diff_verdict(result), "bold red" if result["worse"] else "bold green")
        terminal.show(verdict, *map(terminal.table, tables.diff(result) if result["changed"] else []))
    return int(args.fail_on_regression and result["worse"])
