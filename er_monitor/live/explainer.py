"""Study a cluster in a process of its own, so that networkx never holds up ingestion or scrapes."""

import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from er_monitor.analysis.cluster_copy import ClusterCopy
from er_monitor.analysis.explain import Explanation, Study
from er_monitor.analysis.repairs import Rejection
from er_monitor.notices import Notice

TIMEOUT_SECONDS = 300

Result = TypeVar("Result")


def explanation_of(cluster: ClusterCopy, drawn: bool, notices: tuple[Notice, ...] = ()) -> Explanation:
    """What `explain` says of the cluster."""
    return Study(cluster).explanation(drawn, notices)


def rejections_of(cluster: ClusterCopy, number: int) -> list[Rejection]:
    """The events of one repair, counted from 1; none if there is no such repair."""
    repairs = Study(cluster).repairs[0]
    return list(repairs[number - 1].events()) if 1 <= number <= len(repairs) else []


def _work(pipe: Connection, work: Callable[..., object], *arguments: Any) -> None:
    with suppress(KeyboardInterrupt, BrokenPipeError):  # the monitor has stopped
        pipe.send(work(*arguments))


def elsewhere(work: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function in a new process, and wait for its result."""
    context = multiprocessing.get_context("spawn")
    pipe, childs_end = context.Pipe(duplex=False)
    child = context.Process(target=_work, args=(childs_end, work, *arguments), daemon=True)
    child.start()
    childs_end.close()
    try:
        if not pipe.poll(TIMEOUT_SECONDS):
            raise TimeoutError(f"{work.__name__} took over {TIMEOUT_SECONDS} seconds")
        return pipe.recv()
    finally:
        child.kill()
        child.join()
        pipe.close()
