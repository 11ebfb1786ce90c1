"""`er-monitor replay`"""

from er_monitor.analysis.summary import Capture, Summary
from er_monitor.analysis.timeline import Timeline
from er_monitor.analysis.verdict import OK
from er_monitor.audit.run import Run
from er_monitor.cli.common import failed, out_folder, print_json, replayed
from er_monitor.core.detector.alerts import Change
from er_monitor.errors import UsageError
from er_monitor.inputs.sources.kinds import is_state_folder
from er_monitor.notices import Throttle
from er_monitor.options import Options


def _report(
    sources: list[str], options: Options, done: Run, timeline: Timeline | None, changes: list[Change]
) -> Summary:
    """Show more than the JSON. These imports take half a second, which a plain `--json` is spared."""
    from er_monitor.analysis.listing import worst_clusters
    from er_monitor.analysis.status import Overview
    from er_monitor.audit.folders import provenance, write_audit
    from er_monitor.outputs import terminal
    from er_monitor.outputs.backfill import write_openmetrics
    from er_monitor.outputs.pages import audit_terminal

    capture = Capture.of(done.view)
    points = timeline.up_to(capture.snapshot) if timeline else []
    fragmented = capture.labelled.most_fragmented() if capture.labelled else []
    overview = Overview(done.summary(capture), points, worst_clusters(done.view), fragmented)
    if timeline and (out := out_folder(options)):
        write_audit(out, done, overview, changes, provenance(sources, options, done.notices, [done]))
        if options.openmetrics:
            write_openmetrics(out / "metrics.om", timeline.snapshots(capture.snapshot))
    if not options.json:
        terminal.show(audit_terminal.summary(overview.now, overview.worst, overview.fragmented))
    return overview.now


def run(sources: list[str], options: Options) -> int:
    """Audit the sources, and return the exit status."""
    if options.openmetrics and not options.out:
        raise UsageError("--openmetrics needs --out")
    if options.out and is_state_folder(options.out):
        raise UsageError(f"--out {options.out} is the state folder of a watch; choose another")
    timeline = Timeline(for_backfill=options.openmetrics) if out_folder(options) else None
    changes: list[Change] = []
    done = replayed(sources, options, timeline=timeline, on_changes=changes.extend, all_fields=True)
    lines = Throttle("alert changes", lines=5)
    lines.log(changes)
    lines.flush(now=True)
    plain = options.json and not options.out
    now = done.summary() if plain else _report(sources, options, done, timeline, changes)
    done.heed(now.notices)
    if options.json:
        print_json(now)
    if options.fail_on_alert and (now.verdict != OK or now.drifting):
        return failed(now.verdict, now.verdict_reasons or ["a score-drift alert is open"])
    return 0
