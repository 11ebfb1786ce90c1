"""`er-monitor sweep`"""

from er_monitor.audit.folders import provenance, write_result
from er_monitor.cli.common import out_folder, replayed, show
from er_monitor.options import Options
from er_monitor.outputs.pages import sweep_page


def run(sources: list[str], options: Options) -> None:
    """Show the outcome at every threshold."""
    out = out_folder(options)
    done = replayed(sources, options.for_any_scores())
    result = done.sweep(options.at)
    if out:
        write_result(out, "sweep", result, provenance(sources, options, done.notices, [done]))
    show(result, sweep_page.text, options)
