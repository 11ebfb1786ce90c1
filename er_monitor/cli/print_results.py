"""Run a command that reads finished logs, and print what it found."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from er_monitor.inputs.sources.checksums import size_of
from er_monitor.inputs.sources.files import Progress
from er_monitor.notices import LogThrottle, log
from er_monitor.offline import commands
from er_monitor.offline.report_folder import Audit
from er_monitor.options import Options
from er_monitor.outputs.exports import json_text


@contextmanager
def _progress_bar(sources: Sequence[str]) -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    sizes = list(map(size_of, sources))
    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Replaying", total=sum(sizes) if all(sizes) else None)
        yield lambda count: bar.advance(task, count)


def _show(command: str, result: Any) -> None:
    """Print a result as text. The pages are imported here, because that takes half a second, which `--json` saves."""
    from er_monitor.outputs import terminal
    from er_monitor.outputs.pages import (
        cluster_page,
        diff_page,
        stability_page,
        summary_terminal,
        sweep_page,
        trend_page,
    )

    renderers: dict[str, Callable[[Any], Any]] = {
        "replay": lambda audit: summary_terminal.summary(
            audit.summary, audit.overview.worst, audit.overview.fragmented
        ),
        "explain": cluster_page.text,
        "sweep": sweep_page.text,
        "stability": stability_page.text,
        "diff": diff_page.text,
        "trend": trend_page.text,
    }
    terminal.show(renderers[command](result))


def run_and_print(command: str, sources: list[str], options: Options) -> int:
    """Run a command on finished logs, print its result, and return the exit status."""
    with nullcontext() if options.spark else _progress_bar(sources) as progress:
        done = commands.COMMANDS[command](sources, options, progress)
    if isinstance(done.result, Audit):
        lines = LogThrottle("alert changes", lines=5)
        lines.log(done.result.run.changes)
        lines.flush(now=True)
    if options.json:
        print(json_text(done.result), end="")
    elif done.write_sheet:
        done.write_sheet(sys.stdout)
    elif not options.sheet:
        _show(command, done.result)
    if done.failure:
        log.info("exit status 1, as %s", done.failure)
    return int(bool(done.failure))
