"""`er-monitor diff`"""

from er_monitor.audit.compare import compare
from er_monitor.audit.folders import provenance, write_result
from er_monitor.cli.common import failed, out_folder, show
from er_monitor.notices import Notices
from er_monitor.options import Options
from er_monitor.outputs.pages import diff_page


def run(sources: list[str], options: Options) -> int:
    """Compare two runs, and return the exit status."""
    out, notices = out_folder(options), Notices()
    result, runs = compare(sources[:1], sources[1:], options, notices)
    if out:
        write_result(out, "diff", result, provenance(sources, options, notices, runs))
    show(result, diff_page.text, options)
    return failed(result.verdict, result.verdict_reasons) if options.fail_on_regression and result.fails else 0
