"""`er-monitor stability`"""

from er_monitor.audit.folders import provenance, write_result
from er_monitor.audit.units import measure_units
from er_monitor.cli.common import out_folder, show
from er_monitor.notices import Notices
from er_monitor.options import Options
from er_monitor.outputs.pages import stability_page


def run(sources: list[str], options: Options) -> None:
    """Measure each source as one test unit."""
    out, notices = out_folder(options), Notices()
    result = measure_units(sources, options, notices)
    if out:
        write_result(out, "stability", result, provenance(sources, options, notices))
    show(result, stability_page.text, options)
