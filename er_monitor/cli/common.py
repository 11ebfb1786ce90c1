"""What the commands share: progress, and printing a result."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from numba.core import event

from er_monitor.audit.replay import replay
from er_monitor.audit.run import Run
from er_monitor.inputs.sources.files import Progress, parts_of
from er_monitor.notices import log
from er_monitor.options import Options
from er_monitor.outputs.exports import json_text

Result = TypeVar("Result")


class _CompileNotice(event.Listener):
    shown = False

    def on_start(self, _: Any) -> None:
        if not self.shown:
            self.shown = True
            log.info("compiling the engine for this machine; this takes some seconds, and happens once")

    def on_end(self, _: Any) -> None:
        """There is nothing to add."""


event.register("numba:compile", _CompileNotice())


@contextmanager
def _progress_bar(sources: Sequence[str]) -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    sizes = [part.stat().st_size if part.is_file() else 0 for source in sources for part in parts_of(Path(source))]
    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Replaying", total=sum(sizes) if all(sizes) else None)
        yield lambda count: bar.advance(task, count)


def replayed(sources: Sequence[str], options: Options, **details: Any) -> Run:
    """`replay`, behind a progress bar."""
    with _progress_bar(sources) as progress:
        return replay(sources, options, progress=progress, **details)


def print_json(result: object) -> None:
    """Print a result as one JSON object."""
    print(json_text(result), end="")


def show(result: Result, as_text: Callable[[Result], Any], options: Options) -> None:
    """Print a result, as JSON or for people."""
    if options.json:
        print_json(result)
    else:
        from er_monitor.outputs import terminal

        terminal.show(as_text(result))


def failed(verdict: str, reasons: Sequence[str]) -> int:
    """Say why a gate fails, and return its exit status."""
    log.info("exit status 1, with the verdict %s: %s", verdict, "; ".join(reasons))
    return 1


def out_folder(options: Options) -> Path | None:
    """Made before the work begins, so that a wrong path fails at once."""
    if not options.out:
        return None
    (folder := Path(options.out)).mkdir(parents=True, exist_ok=True)
    return folder
