"""`er-monitor sweep`"""

from argparse import Namespace

from er_monitor.analysis.sweep import sweep
from er_monitor.cli.common import job_from, out_folder, print_json, replayed
from er_monitor.outputs import tables, terminal, words


def run(args: Namespace) -> None:
    job, out = job_from(args), out_folder(args)
    done = replayed(args, job.for_any_scores())
    result = sweep(done.monitor, args.at)
    if out:
        from er_monitor.cli.reports import write_result

        write_result(out, args, job, result, [done])
    if args.json:
        print_json(result)
    else:
        terminal.show(terminal.sentences(words.sweep_verdict(result)), terminal.table(tables.sweep(result)))
