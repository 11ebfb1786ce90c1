"""`er-monitor replay`"""

from argparse import Namespace

from er_monitor.analysis.summary import summarise
from er_monitor.analysis.timeline import BACKFILL_POINTS, POINTS, Timeline
from er_monitor.cli.common import job_from, out_folder, print_json, replayed
from er_monitor.core.alerts import Change
from er_monitor.errors import InputError
from er_monitor.journal import is_state_folder
from er_monitor.outputs.logs import AlertFile, Throttle
from er_monitor.outputs.view import View


def run(args: Namespace) -> int:
    if args.openmetrics and not args.out:
        raise InputError("--openmetrics needs --out")
    if args.out and is_state_folder(args.out):
        raise InputError(f"--out {args.out} is the state folder of a watch; choose another")
    job, out = job_from(args), out_folder(args)
    timeline = Timeline(BACKFILL_POINTS if args.openmetrics else POINTS) if out else None
    changes: list[Change] = []
    done = replayed(args, job, timeline=timeline, on_changes=changes.extend)
    lines = Throttle("alert changes", lines=5)
    lines.log(changes)
    lines.flush(now=True)

    view = View.of(done.monitor, timeline) if out or not args.json else None
    now = view.now if view else summarise(done.monitor)
    if out and view:
        from er_monitor.cli.reports import write_audit
        from er_monitor.outputs.backfill import write_openmetrics

        (out / "alerts.jsonl").write_text("")
        AlertFile(out / "alerts.jsonl").write(changes)
        write_audit(out, args, job, done, view)
        if args.openmetrics:
            write_openmetrics(out / "metrics.om", view.points)
    if view and not args.json:
        from er_monitor.outputs import terminal

        terminal.show(terminal.summary(now, view.worst, view.fragmented))
    else:
        print_json(now.to_dict())
    return int(args.fail_on_alert and any(alert.firing for alert in now.alerts))
