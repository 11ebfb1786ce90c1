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
from er_monitor.options import OFFLINE_COMMANDS, Options


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(f"er-monitor: {level}{printable(record.getMessage())}", file=sys.stderr, flush=True)


def _run(command: str, operands: list[str], options: Options) -> int:
    from er_monitor.cli.compile_message import announce_compilation

    announce_compilation()
    if command in OFFLINE_COMMANDS:
        from er_monitor.cli.print_results import run_and_print

        return run_and_print(command, operands, options)
    from er_monitor.live.commands import compact, demo, forget, review, watch

    live_commands: dict[str, Callable[[list[str], Options], object]] = {
        "watch": watch.run,
        "demo": demo.run,
        "review": review.run,
        "compact": compact.run,
        "forget": forget.run,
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
