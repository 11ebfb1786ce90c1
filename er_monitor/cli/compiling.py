"""Tell the user why a first run is slow."""

from typing import Any

from numba.core import event

from er_monitor.notices import log


class _CompileNotice(event.Listener):
    shown = False

    def on_start(self, _: Any) -> None:
        if not self.shown:
            self.shown = True
            log.info("compiling the engine for this machine; this takes some seconds, and happens once")

    def on_end(self, _: Any) -> None:
        """There is nothing to add."""


event.register("numba:compile", _CompileNotice())
