"""Compile the kernels on two cores, the first time that the engine runs on a machine.

numba compiles one function at a time in a process. So this process compiles `apply`, which is half of the work, while a
child process puts the other kernels into the disk cache. If the child fails, each is compiled when it is first called.
"""

import gc
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import cache
from threading import Lock

import numpy as np
import pyarrow as pa

from er_monitor.core.array_growth import with_slots
from er_monitor.core.compiled.apply_events import apply
from er_monitor.core.compiled.cluster_members import collect_members
from er_monitor.core.compiled.jit import has_empty_cache
from er_monitor.core.detector.match_rate import MatchRateTracker
from er_monitor.core.graph import NO_ROWS, Graph
from er_monitor.model import NO_EVENTS, Gold
from er_monitor.options import Settings

_compiling = Lock()


def compile_kernels() -> None:
    """Fill the disk cache if it is empty, and otherwise return at once. Any thread may call this."""
    with _compiling:
        _compile_once()


@cache
def _compile_once() -> None:
    if not has_empty_cache(apply):
        return
    with ExitStack() as ending:
        if gc.isenabled():  # collections would only walk numba's many objects again and again
            gc.disable()
            ending.callback(gc.enable)
        with suppress(OSError):
            ending.enter_context(start_child())
        Graph(Settings()).apply(NO_ROWS, 0, 0)


def start_child() -> subprocess.Popen[bytes]:
    """Start a process that imports from the same places as this one, and runs `call_other_kernels`."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    null = subprocess.DEVNULL
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__], env=environment, stdin=null, stdout=null, stderr=null
    )


def call_other_kernels() -> None:
    """Call each of the engine's kernels but `apply`, with the types of argument that the engine passes."""
    graph = Graph(Settings(duplicate_free=("a",)))
    ids = pa.array(["a"])
    graph.set_gold(Gold(ids, np.zeros(1, np.int32), ids))
    with_slots(np.zeros(1, np.uint64), 2)
    tracker = MatchRateTracker()
    list(tracker.add(tracker.observations(graph, NO_EVENTS, NO_ROWS), 0))
    graph.hubs([])
    collect_members(graph.state, 0, np.empty(2, np.int32), np.empty(2, np.int32))


if __name__ == "__main__":
    gc.disable()
    call_other_kernels()
