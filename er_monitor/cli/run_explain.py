"""`er-monitor explain`"""

from pathlib import Path

from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.analysis.explain import Study
from er_monitor.cli.common import replayed, show
from er_monitor.errors import UsageError
from er_monitor.notices import log
from er_monitor.options import Options
from er_monitor.outputs.exports import json_lines
from er_monitor.outputs.pages import cluster_page


def run(sources: list[str], options: Options) -> None:
    """Explain one cluster, and write its repair if asked."""
    if options.record is None:
        raise UsageError("explain needs --record ID, naming any member of the cluster")
    if options.repair is not None and not options.write_repair:
        raise UsageError("--repair needs --write-repair FILE")
    if options.write_repair and Path(options.write_repair).resolve() in [Path(source).resolve() for source in sources]:
        raise UsageError("--write-repair would overwrite the log; choose another file")
    study = Study(ClusterCopy.of(replayed(sources, options).view, options.record))
    found, (repairs, recommended) = study.explanation(), study.repairs
    if options.write_repair:
        number = int(recommended) if options.repair is None else options.repair
        if not 1 <= number <= len(repairs):
            choice = f"choose one of 1 to {len(repairs)} with --repair" if repairs else "none splits this cluster"
            raise UsageError(
                f"{'no repair is recommended' if options.repair is None else 'there is no such repair'}: {choice}"
            )
        with Path(options.write_repair).open("w") as file:
            file.writelines(json_lines(repairs[number - 1].events()))
        log.info("wrote repair %d to %s", number, options.write_repair)
    show(found, cluster_page.text, options)
