"""`er-monitor diff`"""

from er_monitor.analysis.diff import diff
from er_monitor.audit.folders import provenance, write_result
from er_monitor.audit.replay import replay_both
from er_monitor.cli.common import out_folder, show
from er_monitor.notices import Notices
from er_monitor.options import Options
from er_monitor.outputs.pages import diff_page


def run(sources: list[str], options: Options) -> int:
    """Compare two runs, and return the exit status."""
    out, notices = out_folder(options), Notices()
    runs = replay_both(sources[:1], sources[1:], options, notices)
    result = diff(runs[0].view, runs[1].view)
    if out:
        write_result(out, "diff", result, provenance(sources, options, notices, runs))
    show(result, diff_page.text, options)
    return int(options.fail_on_regression and result.worse)
