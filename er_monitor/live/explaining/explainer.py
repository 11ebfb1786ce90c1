"""Explain clusters beside a running monitor, without holding up its ingest, its summary or each other.

Readers of one cluster share one job, and a job that nobody waits for is dropped. Jobs queue by the size of their
cluster, so a small one never waits for a giant. All but the smallest run in a process of their own, at low priority.
"""

import multiprocessing
import os
import time
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from threading import Event, Lock, Semaphore, Thread

import pyarrow as pa

from er_monitor.analysis.causes.lookup import Lookup
from er_monitor.analysis.cluster_copy import MOST_RECORDS, ClusterCopy, copy_clusters
from er_monitor.analysis.explain import Explanation, Study
from er_monitor.analysis.subject import Subject
from er_monitor.errors import InputError
from er_monitor.live.board import Board

# The largest cluster of each queue but the last.
QUEUES = (60, 10_000)
JOBS_AT_ONCE = 32
NICENESS = 5

LOOK_SECONDS = 0.1
PATIENCE_SECONDS = 2  # a job outlasts its last reader by this much, so that a reload finds it
TIMEOUT_SECONDS = 300

# A result is given again only while nothing has happened, and for no longer than this: the table may have changed.
FRESH_SECONDS = 30
RESULTS_KEPT = 32
REPAIRS_KEPT = 64


class Busy(InputError):
    """The work cannot be done now, but may be in a moment."""

    http_status = 503


@dataclass(frozen=True)
class Studied:
    """An explanation, and the pairs that each of its repairs rejects, by the repair's id."""

    explanation: Explanation
    repairs: dict[str, pa.Table]


def _study(cluster: ClusterCopy) -> Studied:
    study = Study(cluster)
    return Studied(study.explanation(drawn=True), {repair.id: repair.pairs() for repair in study.repairs[0]})


def _in_child(pipe: Connection, cluster: ClusterCopy) -> None:
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    with suppress(KeyboardInterrupt, BrokenPipeError):  # the monitor has stopped
        pipe.send(_study(cluster))


def _elsewhere(cluster: ClusterCopy, is_wanted: Callable[[], bool]) -> Studied | None:
    context, deadline = multiprocessing.get_context("spawn"), time.monotonic() + TIMEOUT_SECONDS
    pipe, childs_end = context.Pipe(duplex=False)
    child = context.Process(target=_in_child, args=(childs_end, cluster), daemon=True)
    child.start()
    childs_end.close()
    try:
        while not pipe.poll(LOOK_SECONDS):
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
    """The study of one cluster."""

    record: str
    size: int
    circumstances: object  # all that could make a finished study out of date
    done: Event = field(default_factory=Event)
    outcome: Studied | Exception | None = None
    wanted_until: float = 0
    finished_at: float = 0

    @property
    def queue(self) -> int:
        """0 for the smallest clusters."""
        return bisect_left(QUEUES, self.size)

    def want(self, seconds: float = 0) -> None:
        """Keep it going for so long, and a little more."""
        self.wanted_until = max(self.wanted_until, time.monotonic() + seconds + PATIENCE_SECONDS)

    def is_wanted(self) -> bool:
        """Whether anyone still waits."""
        return time.monotonic() < self.wanted_until

    def wait(self, goes_on: Callable[[], bool]) -> Studied | None:
        """Its result, or None once `goes_on` is false."""
        while not self.done.wait(LOOK_SECONDS / 2):
            self.want()
            if not goes_on():
                return None
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


class Explainer:
    """Any thread may ask."""

    def __init__(self, board: Board, lookup: Lookup) -> None:
        self._board, self._lookup, self._lock = board, lookup, Lock()
        self._turns = [Semaphore() for _ in range(len(QUEUES) + 1)]
        self._jobs: dict[str, Job] = {}
        self._previewed: OrderedDict[str, pa.Table] = OrderedDict()

    def job_for(self, subject: Subject) -> Job:
        """The job that is under way for this cluster, or a fresh result, or else a new job."""
        record, size = subject.record, subject.size
        # A giant is studied only around the record, and a small cluster is as quickly studied again.
        key = subject.hub if QUEUES[0] < size <= MOST_RECORDS else record
        circumstances = subject.position, id(self._board.view.gold), bool(subject.alert)
        with self._lock:
            stale = time.monotonic() - FRESH_SECONDS
            self._jobs = {at: job for at, job in self._jobs.items() if not job.done.is_set() or job.finished_at > stale}
            for old in [at for at, job in self._jobs.items() if job.done.is_set()][:-RESULTS_KEPT]:
                del self._jobs[old]
            job = self._jobs.get(key)
            if not job or not self._serves(job, size, circumstances):
                job = Job(record, size, circumstances)
                queued = [each for each in self._jobs.values() if each.queue == job.queue and not each.done.is_set()]
                if len(queued) >= JOBS_AT_ONCE:
                    raise Busy("many clusters are being explained; try again in a moment")
                self._jobs[key] = job
                job.want()
                Thread(target=self._work, args=[job], name="explaining", daemon=True).start()
            job.want()
            return job

    @staticmethod
    def _serves(job: Job, size: int, circumstances: object) -> bool:
        """One that is under way will do even if events have come since, unless they have split the cluster."""
        if job.done.is_set():
            return isinstance(job.outcome, Studied) and job.circumstances == circumstances
        return job.is_wanted() and job.size <= size

    def previewed(self, repair: str) -> pa.Table | None:
        """The pairs of the repair with this id, if it was among the latest to be worked out."""
        with self._lock:
            return self._previewed.get(repair)

    def _work(self, job: Job) -> None:
        try:
            with self._turns[job.queue]:
                if job.is_wanted():
                    (cluster,) = copy_clusters(self._board.view, [job.record], self._lookup, self._board.lock)
                    job.outcome = _elsewhere(cluster, job.is_wanted) if job.queue else _study(cluster)
        except Exception as error:  # its readers raise it
            job.outcome = error
        with self._lock:
            for name, pairs in job.outcome.repairs.items() if isinstance(job.outcome, Studied) else ():
                self._previewed[name] = pairs
                self._previewed.move_to_end(name)
            while len(self._previewed) > REPAIRS_KEPT:
                self._previewed.popitem(last=False)
            job.finished_at = time.monotonic()
            job.done.set()
