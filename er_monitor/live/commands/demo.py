"""`er-monitor demo`: monitor a simulated pipeline, or write its data to files or Kafka."""

import csv
import json
import sys
import time
from collections.abc import Iterable, Iterator
from math import isfinite
from pathlib import Path
from threading import Thread

import pyarrow as pa
from rich.console import Console
from rich.live import Live

from er_monitor.analysis.overview.summary import Summary
from er_monitor.errors import SourceUnavailable, UsageError
from er_monitor.inputs.event_validation import to_batch
from er_monitor.inputs.formats.json_lines import JsonLinesParser
from er_monitor.inputs.known_layouts import LOGS
from er_monitor.inputs.read_context import ReadContext
from er_monitor.inputs.sources.follow import FinishedLog
from er_monitor.inputs.sources.kafka.settings import TopicAddress, client_settings, is_kafka
from er_monitor.live.commands.watch import serve_monitor
from er_monitor.live.demo_pipeline import Event, Simulation, simulate
from er_monitor.live.watch_loop import Watch
from er_monitor.model import Batch
from er_monitor.notices import log
from er_monitor.options import Options
from er_monitor.outputs import exports, terminal
from er_monitor.outputs.pages import summary_terminal

DEFAULT_SECONDS = 60
STEP_SECONDS = 0.2
SPARK_POINTS = 50


def _paced(events: list[Event], seconds: float) -> Iterator[list[Event]]:
    """Yield the events in small batches, spread evenly over this many seconds."""
    started, sent = time.monotonic(), 0
    while sent < len(events):
        time.sleep(STEP_SECONDS)
        due = int(len(events) * min(1, (time.monotonic() - started) / seconds))
        yield events[sent:due]
        sent = due


def _produce(simulation: Simulation, url: str, seconds: float) -> None:
    from kafka import KafkaProducer
    from kafka.errors import KafkaError

    address = TopicAddress.parse(url if is_kafka(url) else "")
    settings = {name: value for name, value in client_settings(address, {}).items() if name != "group_id"}
    try:
        producer = KafkaProducer(
            **settings, max_block_ms=20_000, enable_idempotence=False, max_in_flight_requests_per_connection=1
        )
        for events in _paced(simulation.events, seconds):
            for first in range(0, len(events), 500):
                lines = "\n".join(map(json.dumps, events[first : first + 500]))
                producer.send(address.topic, lines.encode(), key=b"demo").get(60)  # one key keeps the story in order
        producer.close()
    except KafkaError as error:
        raise SourceUnavailable(f"cannot produce to {address.topic!r} at {address.servers}: {error}") from None
    log.info("produced %s events", f"{len(simulation.events):,}")


def _show(watch: Watch, simulation: Simulation, keeps_serving: bool) -> None:
    """Keep the terminal up to date. When the simulation ends, stop the monitor, unless it `keeps_serving`."""
    console, story, largest = Console(), "", list[int]()
    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as screen:
        while not watch.stop.wait(STEP_SECONDS):
            if not (now := watch.state.snapshot):
                continue
            if story != simulation.phase(now.position):
                story = simulation.phase(now.position)
                log.info("%s", story)
            while len(largest) <= SPARK_POINTS * now.position // len(simulation.events):
                largest.append(now.largest_cluster)
            screen.update(summary_terminal.live(now, story, largest), refresh=True)
            if now.position == len(simulation.events):
                break
    if keeps_serving and not watch.stop.is_set():
        log.info("The simulation has ended. The pages stay up until you press Ctrl-C.")
    else:
        watch.stop.set()


def _watch(simulation: Simulation, options: Options, seconds: float) -> Summary:
    parser = JsonLinesParser(LOGS, reading := ReadContext())

    def batches() -> Iterator[Batch]:
        for events in _paced(simulation.events, seconds):
            yield to_batch(parser.parse_each(enumerate(events), str), reading)

    records, entities = zip(*simulation.gold, strict=True)
    gold = pa.table({"record": records, "entity": entities})
    tables = {"gold": gold, "records": pa.Table.from_pylist(simulation.records)}
    watch = Watch(
        Options.of(**tables, sampling="entities", unseen="ignore", window=1000), [FinishedLog("demo", batches)]
    )
    keeps_serving = options.duration is None and sys.stdout.isatty()
    with serve_monitor(watch, options.listen):
        (screen := Thread(target=_show, args=[watch, simulation, keeps_serving], daemon=True)).start()
        watch.run()
    screen.join()
    terminal.show(summary_terminal.summary(summary := watch.summary(), [], []))
    return summary


def _write_csv(path: str, rows: Iterable[Iterable[str]]) -> None:
    with Path(path).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def run(_: list[str], options: Options) -> Summary | None:
    """Run the demo. Return the final summary, or None if it only wrote data."""
    seconds = DEFAULT_SECONDS if options.duration is None else options.duration
    if not isfinite(seconds) or seconds <= 0:
        raise UsageError("--duration must be a positive number of seconds")
    simulation = simulate(options.seed)
    if options.write_gold:
        _write_csv(options.write_gold, [("record", "entity"), *simulation.gold])
    if options.write_records:
        _write_csv(options.write_records, [simulation.records[0], *(row.values() for row in simulation.records)])
    if options.write_log:
        if not options.write_log.endswith((".jsonl", ".ndjson")):
            raise UsageError("--write-log writes JSON Lines, so its file must end in .jsonl")
        with Path(options.write_log).open("w") as file:
            file.writelines(exports.json_lines(simulation.events))
        count = f"{len(simulation.events):,}"
        log.info("wrote %s events; the black hole is at its largest at event %s", count, simulation.repair_at)
    if options.produce:
        _produce(simulation, options.produce, seconds)
    elif not (options.write_log or options.write_gold or options.write_records):
        return _watch(simulation, options, seconds)
    return None
