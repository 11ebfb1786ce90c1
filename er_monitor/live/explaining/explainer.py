"""Explain clusters in the background of a live monitor, without delaying its ingest or its other pages.

Clients that ask about one cluster share one job, and a job that nobody waits for is cancelled. Jobs are queued by
cluster size, so a small cluster never waits for a huge one. All but the smallest run in a low-priority process.
"""

import multiprocessing
import os
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from threading import Event, Lock, Thread
from typing import NamedTuple

import pyarrow as pa
from cachetools import LRUCache, TTLCache

from er_monitor.analysis.causes.field_lookup import FieldLookup
from er_monitor.analysis.explanation.cluster_copy import MOST_RECORDS, ClusterCopy
from er_monitor.analysis.explanation.cluster_lookup import ClusterRef
from er_monitor.analysis.explanation.explain import ClusterAnalysis, Explanation
from er_monitor.errors import InputError
from er_monitor.live.shared_state import SharedState

# The largest cluster size that each queue takes. A last queue takes the rest.
QUEUES = (60, 10_000)
JOBS_AT_ONCE = 32
NICENESS = 5

POLL_SECONDS = 0.1
GRACE_SECONDS = 2  # a job outlasts its last reader by this much, so that a reload finds it
TIMEOUT_SECONDS = 300

# A result is reused only until the next event, and for at most this long, as the table of records may have changed.
FRESH_SECONDS = 30
RESULTS_KEPT = 32
REPAIRS_KEPT = 64


class Busy(InputError):
    """Too many jobs are queued. The client should try again shortly."""

    http_status = 503


@dataclass(frozen=True)
class AnalysedCluster:
    """An explanation, and the pairs that each of its repairs rejects, by the repair's id."""

    explanation: Explanation
    repairs: dict[str, pa.Table]


class PreviewedRepair(NamedTuple):
    """The pairs that a repair rejects, and its cluster's records and links when it was previewed."""

    pairs: pa.Table
    size: int
    links: int


def _analyse(cluster: ClusterCopy) -> AnalysedCluster:
    analysis = ClusterAnalysis(cluster)
    return AnalysedCluster(
        analysis.explanation(drawn=True), {repair.id: repair.pairs() for repair in analysis.repairs[0]}
    )


def _child_main(pipe: Connection, cluster: ClusterCopy) -> None:
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    with suppress(KeyboardInterrupt, BrokenPipeError):  # the monitor has stopped
        pipe.send(_analyse(cluster))


def _analyse_in_process(cluster: ClusterCopy, is_wanted: Callable[[], bool]) -> AnalysedCluster | None:
    context = multiprocessing.get_context("spawn")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    pipe, child_pipe = context.Pipe(duplex=False)
    child = context.Process(target=_child_main, args=(child_pipe, cluster), daemon=True)
    child.start()
    child_pipe.close()
    try:
        while not pipe.poll(POLL_SECONDS):
            if time.monotonic() > deadline:
                raise InputError(f"this cluster took over {TIMEOUT_SECONDS} seconds to study; use `er-monitor explain`")
            if not is_wanted():
                return None
        return pipe.recv()
    except EOFError:
        raise InputError("the process that studied this cluster was killed, perhaps for want of memory") from None
    finally:
        child.kill()
        child.join()
        pipe.close()


@dataclass
class Job:
    """The analysis of one cluster, queued, running or finished."""

    record: str
    size: int
    version: int  # changes whenever a finished analysis may be out of date
    done: Event = field(default_factory=Event)
    outcome: AnalysedCluster | Exception | None = None
    wanted_until: float = 0

    @property
    def queue(self) -> int:
        """The index of its queue: 0 for the smallest clusters."""
        return bisect_left(QUEUES, self.size)

    def want(self) -> None:
        """Keep the job alive for another GRACE_SECONDS."""
        self.wanted_until = time.monotonic() + GRACE_SECONDS

    def is_wanted(self) -> bool:
        """Whether a client has asked for it within the last GRACE_SECONDS."""
        return time.monotonic() < self.wanted_until

    def wait(self, keep_waiting: Callable[[], bool]) -> AnalysedCluster | None:
        """Block until the job ends, and return its result or raise its error. None once `keep_waiting()` is false."""
        while not self.done.wait(POLL_SECONDS / 2):
            self.want()
            if not keep_waiting():
                return None
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


class Explainer:
    """Runs and caches the analyses of a live monitor's clusters. It is thread-safe."""

    def __init__(self, board: SharedState, lookup: FieldLookup) -> None:
        self._board = board
        self._lookup = lookup
        self._lock = Lock()  # guards the three tables below
        self._running: dict[str, Job] = {}
        self._finished = TTLCache[str, Job](RESULTS_KEPT, FRESH_SECONDS)
        self._previewed = LRUCache[str, PreviewedRepair](REPAIRS_KEPT)
        self._queue_locks = [Lock() for _ in range(len(QUEUES) + 1)]

    def job_for(self, subject: ClusterRef) -> Job:
        """Return the running job or a fresh result for this cluster, or else start a job.

        Raises:
            Busy: The cluster's queue is full.
        """
        record, size = subject.record, subject.size
        # Share a job between members, unless the cluster is small, or so large that only part of it is analysed.
        key = subject.hub if QUEUES[0] < size <= MOST_RECORDS else record
        version = self._board.version
        with self._lock:
            job = self._running.get(key) or self._finished.get(key)
            if not job or not self._can_reuse(job, size, version):
                job = Job(record, size, version)
                if sum(each.queue == job.queue for each in self._running.values()) >= JOBS_AT_ONCE:
                    raise Busy("many clusters are being explained; try again in a moment")
                self._running[key] = job
                job.want()
                Thread(target=self._work, args=[key, job], name="explaining", daemon=True).start()
            job.want()
            return job

    @staticmethod
    def _can_reuse(job: Job, size: int, version: int) -> bool:
        """A running job is reused even if events have come since, unless they have shrunk the cluster."""
        if job.done.is_set():
            return isinstance(job.outcome, AnalysedCluster) and job.version == version
        return job.is_wanted() and job.size <= size

    def previewed(self, repair: str) -> PreviewedRepair | None:
        """Return the repair with this id, if it is still cached."""
        with self._lock:
            return self._previewed.get(repair)

    def _work(self, key: str, job: Job) -> None:
        try:
            with self._queue_locks[job.queue]:
                if job.is_wanted():
                    cluster = self._board.copy_cluster(job.record, self._lookup)
                    job.outcome = _analyse_in_process(cluster, job.is_wanted) if job.queue else _analyse(cluster)
        except Exception as error:  # its readers raise it
            job.outcome = error
        with self._lock:
            if isinstance(job.outcome, AnalysedCluster):
                found = job.outcome.explanation
                for name, pairs in job.outcome.repairs.items():
                    self._previewed[name] = PreviewedRepair(pairs, found.size, found.links - found.assigned)
            if self._running.get(key) is job:
                self._finished[key] = self._running.pop(key)
            job.done.set()
