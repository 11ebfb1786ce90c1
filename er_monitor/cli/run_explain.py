"""`er-monitor explain`"""

from pathlib import Path

from er_monitor.audit.folders import provenance, write_result
from er_monitor.cli.common import out_folder, replayed, show
from er_monitor.errors import UsageError
from er_monitor.notices import log
from er_monitor.options import Options
from er_monitor.outputs.exports import json_lines
from er_monitor.outputs.pages import cluster_page


def run(sources: list[str], options: Options) -> None:
    """Explain one cluster, and write its repair and its page if asked."""
    if options.record is None:
        raise UsageError("explain needs --record ID, naming any member of the cluster")
    if options.repair is not None and not options.write_repair:
        raise UsageError("--repair needs --write-repair FILE")
    read = [Path(path).resolve() for path in (*sources, options.gold, options.records, options.initial) if path]
    if options.write_repair and Path(options.write_repair).resolve() in read:
        raise UsageError("--write-repair would overwrite the log or another input; choose another file")
    out, done = out_folder(options), replayed(sources, options, all_fields=True)
    (study,) = done.studies([options.record])
    found, (repairs, recommended) = study.explanation(bool(out), done.notices.all), study.repairs
    if out:
        write_result(out, "explain", found, provenance(sources, options, done.notices, [done]))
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
