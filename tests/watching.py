"""Live monitors and state folders, in the process of the test."""

import sqlite3
from contextlib import closing, contextmanager, suppress
from threading import Event, Thread

import pyarrow as pa

from er_monitor import InputError
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.open_source import read_finished
from er_monitor.live.access import Access
from er_monitor.live.flask_app import create_app
from er_monitor.live.maintenance.compaction import Retention
from er_monitor.live.maintenance.scheduler import MaintenanceScheduler, offline_committer
from er_monitor.live.watch_loop import Watch
from er_monitor.model import JOURNAL_FILE, Events
from er_monitor.notices import Notices
from er_monitor.options import Options
from er_monitor.store.journal_reader import read_state
from tests.helpers import gold_table, wait_for, write_lines

SECRET = "secret-hub"


def events_of(rows, folder):
    (path := folder / "rows.jsonl").unlink(missing_ok=True)
    return Events.concatenate(
        [batch.events for batch in read_finished(write_lines(path, rows), ReadContext(), read_state)]
    )


def figures(summary):
    """A summary, less what it says of its files."""
    return {key: value for key, value in summary.items() if key not in ("inputs", "notices")}


def gold_of(labels):
    return read_gold(gold_table(labels), ReadContext())


def star(hub, count):
    return [{"left": hub, "right": f"{len(hub)}-spoke{n}", "score": 0.9} for n in range(count)]


@contextmanager
def opened(state, **options):
    """The committer and the scheduler of a folder, as `watch` has them once it is ready."""
    with closing(offline_committer(Options.of(state=str(state), **options))) as committer:
        committer.recover(Event())
        with closing(MaintenanceScheduler(committer, Retention(), Notices())) as scheduler:
            scheduler.serve_requests()
            yield committer, scheduler


@contextmanager
def in_thread(log, **options):
    """A watch in this process, with a client of its server."""
    watch = Watch(Options.of(**options), list(map(str, log if isinstance(log, list) else [log])))
    http = create_app(watch, Access(True, "")).test_client()

    def run():
        with suppress(InputError):
            watch.run()

    (thread := Thread(target=run)).start()
    try:
        wait_for(lambda: watch.state.snapshot and watch.health().source_up)
        yield watch, http
    finally:
        watch.stop.set()
        thread.join()


def summary_at(http, position, invalid=0):
    wait_for(lambda: [http.get("/api/summary").json[key] for key in ("position", "invalid")] == [position, invalid])
    return http.get("/api/summary").json


def codes(summary):
    return [notice["code"] for notice in summary["notices"]]


def all_bytes(state):
    """Every file of a folder, and every value in its journal with the compressed ones unpacked."""
    found = [path.read_bytes() for path in state.iterdir()]
    with closing(sqlite3.connect(f"file:{state / JOURNAL_FILE}?mode=ro", uri=True)) as db:
        for (body,) in db.execute("SELECT body FROM entries UNION ALL SELECT body FROM parts").fetchall():
            table, sink = pa.ipc.open_stream(body).read_all(), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as plain:
                plain.write_table(table)
            found.append(sink.getvalue().to_pybytes())
    return b"".join(found)
