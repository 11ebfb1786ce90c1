"""The command line. A command's module is imported only to run it, so that `--help` is quick."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from er_monitor.cli.arguments import parse
from er_monitor.errors import InputError, printable
from er_monitor.notices import log
from er_monitor.options import AUDITS


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(f"er-monitor: {level}{printable(record.getMessage())}", file=sys.stderr, flush=True)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    log.handlers = [_Log()]
    log.setLevel(logging.INFO)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and the second core is the reader's
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own holds on to what was freed
    gc.set_threshold(20_000)  # importing makes a great many objects, and no garbage
    atexit.register(gc.freeze)  # or the last collection would walk all of numba
    try:
        command, operands, options = parse(sys.argv[1:] if argv is None else list(argv))
        import_module("er_monitor.cli.compiling")
        if command in AUDITS:
            return import_module("er_monitor.cli.printing").run_audit(command, operands, options)
        import_module(f"er_monitor.live.commands.run_{command}").run(operands, options)
        return 0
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
