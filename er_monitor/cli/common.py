"""What the commands share: building a job, progress, and printing or writing a result."""

import json
import logging
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from numba.core import event

from er_monitor import offline
from er_monitor.inputs.files import Progress, parts_of
from er_monitor.job import Job

log = logging.getLogger("er_monitor")


class _CompileNotice(event.Listener):
    shown = False

    def on_start(self, _: Any) -> None:
        if not self.shown:
            self.shown = True
            log.info("compiling the engine for this machine; this takes some seconds, and happens once")

    def on_end(self, _: Any) -> None:
        """There is nothing to add."""


event.register("numba:compile", _CompileNotice())


def job_from(args: Namespace) -> Job:
    return Job(**{option.name: getattr(args, option.name) for option in fields(Job) if hasattr(args, option.name)})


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


def replayed(args: Namespace, job: Job, **options: Any) -> offline.Run:
    with _progress_bar(args.sources) as progress:
        return offline.replay(args.sources, job, progress=progress, **options)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def out_folder(args: Namespace) -> Path | None:
    """Made before the work begins, so that a wrong path fails at once."""
    if args.out:
        Path(args.out).mkdir(parents=True, exist_ok=True)
    return Path(args.out) if args.out else None
