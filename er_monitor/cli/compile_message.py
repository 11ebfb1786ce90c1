"""Log a message when numba starts to compile, so that the user knows why a first run is slow."""

from functools import cache
from typing import Any

from numba.core import event

from er_monitor.notices import log


class _CompileListener(event.Listener):
    shown = False

    def on_start(self, _: Any) -> None:
        if not self.shown:
            self.shown = True
            log.info("compiling the engine for this machine; this takes some seconds, and happens once")

    def on_end(self, _: Any) -> None:
        pass


@cache
def announce_compilation() -> None:
    """Register the listener with numba, once for the process."""
    event.register("numba:compile", _CompileListener())
