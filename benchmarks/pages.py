"""How quickly the live pages answer many readers, and what that costs ingest.

python -m benchmarks.pages FOLDER [DECISIONS]
"""

import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import workloads
from tests.helpers import Watcher, fetch

READERS = 20
PAUSE = 0.5  # between a reader's requests. An open page waits 3 seconds
ROUTES = ("/", "/alerts", "/", "/find?record=nobody", "/", "/api/summary")


def read(url, number, stop, waits):
    while not stop.wait(PAUSE):
        route, asked = ROUTES[(number := number + 1) % len(ROUTES)], time.perf_counter()
        status = fetch(url + route)[0]
        waits[route].append((time.perf_counter() - asked, status in (200, 404)))


def main(folder, decisions=10_000_000):
    """After the log is loaded, a fifth as much again is appended four times: with no readers, and with, in turn."""
    loaded, step = int(decisions), int(decisions) // 5
    total = -(-(loaded + 4 * step) // workloads.PIECE) * workloads.PIECE
    table, gold = pq.read_table(workloads.log(Path(folder), "usual", total)), workloads.gold(Path(folder), total, 1)
    seconds, waits = defaultdict(float), defaultdict(list)
    with TemporaryDirectory(dir=folder) as scratch:
        log = Path(scratch, "log.csv")
        pyarrow.csv.write_csv(table[:loaded], log)
        options = "--state", Path(scratch, "state"), "--gold", gold, "--sampling", "entities"
        watcher = Watcher(Path(scratch, "output"), log, *options)
        try:
            watcher.wait_for("er_events_total", loaded, 900)
            for turn, readers in enumerate((0, READERS, READERS, 0)):
                start, text, stop = loaded + turn * step, pyarrow.BufferOutputStream(), Event()
                pyarrow.csv.write_csv(table[start : start + step], text, pyarrow.csv.WriteOptions(include_header=False))
                with ThreadPoolExecutor(READERS) as pool, log.open("ab", buffering=0) as file:
                    for number in range(readers):
                        time.sleep(PAUSE / READERS)
                        pool.submit(read, watcher.url, number, stop, waits)
                    began = time.perf_counter()
                    try:
                        file.write(text.getvalue())
                        watcher.wait_for("er_events_total", start + step, 900)
                    finally:
                        seconds[readers] += time.perf_counter() - began
                        stop.set()
        finally:
            watcher.stop()
    print("| Route | Requests | Refused | Median | 95th percentile | Longest |\n|---|---|---|---|---|---|")
    for route, found in sorted(waits.items()):
        times, served = np.array(found).T
        quantiles = " | ".join(f"{1000 * each:.0f} ms" for each in np.quantile(times, [0.5, 0.95, 1]))
        print(f"| `{route.partition('?')[0]}` | {len(found)} | {np.count_nonzero(served == 0)} | {quantiles} |")
    alone, shared = (2 * step / seconds[readers] for readers in (0, READERS))
    print(f"\nIngest: {alone:,.0f} events a second alone, {shared:,.0f} with {READERS} readers ({shared / alone:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
