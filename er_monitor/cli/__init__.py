"""The command line. A command's module is imported only to run it, so that `--help` is quick."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence

from er_monitor.cli.arguments import parse
from er_monitor.errors import InputError, printable
from er_monitor.notices import log
from er_monitor.options import AUDITS, Options


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(f"er-monitor: {level}{printable(record.getMessage())}", file=sys.stderr, flush=True)


def _run(command: str, operands: list[str], options: Options) -> int:
    from er_monitor.cli.compiling import announce_compilation

    announce_compilation()
    if command in AUDITS:
        from er_monitor.cli.printing import run_audit

        return run_audit(command, operands, options)
    from er_monitor.live.commands import run_compact, run_demo, run_forget, run_review, run_watch

    live_commands: dict[str, Callable[[list[str], Options], object]] = {
        "watch": run_watch.run,
        "demo": run_demo.run,
        "review": run_review.run,
        "compact": run_compact.run,
        "forget": run_forget.run,
    }
    live_commands[command](operands, options)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    log.handlers = [_StderrHandler()]
    log.setLevel(logging.INFO)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and the second core is the reader's
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own holds on to what was freed
    gc.set_threshold(20_000)  # importing makes a great many objects, and no garbage
    atexit.register(gc.freeze)  # or the last collection would walk all of numba
    try:
        return _run(*parse(sys.argv[1:] if argv is None else list(argv)))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except InputError as error:
        log.error("%s", error)
        return error.exit_status
    except OSError as error:
        log.error("%s%s", f"{error.filename}: " if error.filename else "", error.strerror or error)
    except MemoryError:
        log.error("out of memory; docs/performance.md gives the bytes that each record and pair needs")
    except KeyboardInterrupt:
        return 130
    return InputError.exit_status
