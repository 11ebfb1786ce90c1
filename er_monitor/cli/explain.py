"""`er-monitor explain`"""

from argparse import Namespace
from pathlib import Path

from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.analysis.explain import Explanation
from er_monitor.cli.common import job_from, log, print_json, replayed
from er_monitor.errors import InputError
from er_monitor.outputs import exports, terminal


def run(args: Namespace) -> None:
    if args.record is None:
        raise InputError("explain needs --record ID, naming any member of the cluster")
    if args.repair is not None and not args.write_repair:
        raise InputError("--repair needs --write-repair FILE")
    if args.write_repair and Path(args.write_repair).resolve() in [Path(source).resolve() for source in args.sources]:
        raise InputError("--write-repair would overwrite the log; choose another file")
    explanation = Explanation(ClusterCopy.of(replayed(args, job_from(args)).monitor, args.record))
    found, (repairs, recommended) = explanation.to_dict(), explanation.repairs
    if args.write_repair:
        number = int(recommended) if args.repair is None else args.repair
        if not 1 <= number <= len(repairs):
            choice = f"choose one of 1 to {len(repairs)} with --repair" if repairs else "none splits this cluster"
            raise InputError(
                f"{'no repair is recommended' if args.repair is None else 'there is no such repair'}: {choice}"
            )
        with Path(args.write_repair).open("w") as file:
            exports.write_lines(file, repairs[number - 1].events())
        log.info("wrote repair %d to %s", number, args.write_repair)
    if args.json:
        print_json(found)
    else:
        terminal.show(terminal.explanation(found))
