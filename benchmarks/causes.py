"""How well causes are found on the real tables, and what a large table costs.

python -m benchmarks.causes planted [SEED]
python -m benchmarks.causes healthy
python -m benchmarks.causes speed FOLDER [RECORDS]
"""

import itertools
import json
import os
import subprocess
import sys
import time
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.real import DATA, log_path
from er_monitor.analysis.causes.ranking import find_causes
from er_monitor.analysis.causes.run_causes import run_causes
from er_monitor.analysis.explanation.cluster_copy import copy_clusters
from er_monitor.offline.replay import replay
from er_monitor.options import Options

# A threshold at which each log is healthy, or nearly so, and the field that is overwritten or added to.
TABLES = {
    "historical_50k": (0.99, "surname"),
    "febrl4": (0.78, "address_1"),
    "dblp_acm": (0.99, "authors"),
    "abt_buy": (0.7, "name"),
    "affiliations": (0.85, "affiliation"),
}
PLACES = ("new field", "overwritten", "appended")
SHAPES = ("chain", "star", "clique")
HOLDERS = (15, 100)
PLACEHOLDER, BOILERPLATE = "000-000-0000", "imported legacy entry"
PIECE = 1_000_000


@cache
def _read(folder: str, name: str) -> pa.Table:
    path = DATA / folder / f"{name}.csv.gz"
    names = pyarrow.csv.open_csv(path).schema.names
    types = {name: pa.float64() if name == "score" else pa.string() for name in names}
    return pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(column_types=types))


def plant(name: str, place: str, shape: str, count: int, seed: int) -> tuple[list[pa.Table], pa.Table, str, str, str]:
    """Give one value to records of different entities, and link them.

    Three decoys are more common, and link nothing: a country that 70% of all entities have and every joined entity has;
    a phone of "n/a" on a quarter of all records; and a batch on 80% of the joined entities and 3% of others.

    Returns:
        The log, the table of records, one record that has the value, the field and the value.
    """
    random, table, labels = np.random.default_rng(seed), _read("records", name), _read("labels", name)
    entity = labels["entity"].combine_chunks().dictionary_encode().indices.to_numpy()
    entity = entity[pc.index_in(table["record"], labels["record"]).to_numpy()]
    order = random.permutation(len(table))
    holders = random.choice(order[np.unique(entity[order], return_index=True)[1]], count, replace=False)
    joined, chance = np.isin(entity, entity[holders]), random.random((2, entity.max() + 1))[:, entity]
    columns = {column: np.array(table[column].to_pylist(), object) for column in table.column_names}
    columns["country"] = np.where(joined | (chance[0] < 0.7), "GB", "FR")
    columns["batch"] = np.where(chance[1] < np.where(joined, 0.8, 0.03), "spring", "")
    phones = np.array([f"555-{number:07}" for number in entity], object)
    columns["phone"] = np.where(random.random(len(table)) < 0.25, "n/a", phones if seed % 2 else "").astype(object)
    field, value = "phone" if place == "new field" else TABLES[name][1], PLACEHOLDER
    if place == "appended":
        columns[field][holders] += " " + (value := BOILERPLATE)
    else:
        columns[field][holders] = value
    ids = columns["record"][holders].tolist()
    pairs = {
        "chain": itertools.pairwise(ids),
        "star": ((ids[0], other) for other in ids[1:]),
        "clique": itertools.combinations(ids, 2),
    }[shape]
    added = pa.Table.from_pylist([{"left": left, "right": right, "score": 1.0} for left, right in pairs])
    return [_read("logs", name), added], pa.table(columns), ids[0], field, value


def planted(seed: str = "0") -> None:
    """Whether the planted value comes first, for the cluster and for the run, and whether a decoy is listed."""
    print(
        "| Table | Plantings | With an alert | First in `explain` | First in `replay` | Decoys listed | Other causes |"
    )
    for name, (threshold, _) in TABLES.items():
        tally = Counter[str]()
        for number, case in enumerate(itertools.product(PLACES, SHAPES, HOLDERS)):
            log, table, holder, field, value = plant(name, *case, 100 * int(seed) + number // 2)
            run = replay(log, Options.of(threshold=threshold, records=table))
            (cluster,) = copy_clusters(run.view, [holder], run.records)
            own = [(each.candidate.field, each.candidate.value) for _, each in find_causes(cluster)]
            across = [(cause.field, cause.value) for cause in run_causes(run.view, run.records).causes]
            first = [found[:1] == [(field, value)] for found in (own, across)]
            decoy = any(value in ("GB", "n/a") for _, value in own + across)
            tally.update(all=1, alert=cluster.suspected, explain=first[0], replay=first[1], decoy=decoy)
            tally.update(others=sum(cause != (field, value) for cause in own))
            if not all(first) or decoy:
                print(f"  {case}, alert {cluster.suspected}: {own[:2]}, {across[:2]}", file=sys.stderr)
        print(f"| {name} | {' | '.join(map(str, tally.values()))} |")


def healthy() -> None:
    """Explain the 300 largest clusters that hold one true entity. Any cause is a false one."""
    print("| Table | True entities explained | Largest | Given a cause | Causes in `replay` |")
    for name, (threshold, _) in TABLES.items():
        given = Options.of(threshold=threshold, records=_read("records", name))
        run, truth = (replay([log_path(name)], each) for each in (given, given.with_values(gold=_read("labels", name))))
        clusters = truth.view.clusters()
        sizes = clusters.size * (clusters.ec == 1)
        pure = [truth.view.name(truth.view.hub_of(int(at))) for at in np.argsort(-sizes)[:300] if sizes[at] > 1]
        copies = [
            copy for at in range(0, len(pure), 50) for copy in copy_clusters(run.view, pure[at : at + 50], run.records)
        ]
        blamed = sum(bool(find_causes(copy)) for copy in copies)
        print(f"| {name} | {len(pure)} | {sizes.max()} | {blamed} | {len(run_causes(run.view, run.records).causes)} |")


def _people(start: int, stop: int, step: int) -> pa.Table:
    """Entities of four records. One record in each of 200 entities, far apart, has the placeholder."""
    record = np.arange(start, stop)

    def text(prefix: str, numbers: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

    def trait(prefix: str, kinds: int) -> pa.Array:
        return text(prefix, record // 4 * 2_654_435_761 % 4_294_967_291 % kinds)

    return pa.table(
        {
            "record": text("rec-", record),
            "first_name": trait("first", 5003),
            "surname": trait("surname", 100_003),
            "city": trait("city", 997),
            "phone": pc.if_else(record % step == 0, PLACEHOLDER, trait("555-", 10**9)),
            "country": pc.if_else(record // 4 % 10 < 7, "GB", "FR"),
        }
    )


def _explain(*arguments: object) -> tuple[float, float, dict]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "er_monitor", "explain", "--record", "rec-0", "--json", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        printed, usage = child.stdout.read(), os.wait4(child.pid, 0)[2]
    print(f"  (CPU {usage.ru_utime + usage.ru_stime:.1f} s)", file=sys.stderr)
    return time.perf_counter() - started, usage.ru_maxrss / 1024, json.loads(printed)


def _write(folder: Path, count: int) -> None:
    step = count // 800 * 4
    with (
        pq.ParquetWriter(folder / f"people-{count}.parquet", schema := _people(0, 4, step).schema) as parquet,
        pyarrow.csv.CSVWriter(
            folder / f"people-{count}.csv", schema, write_options=pyarrow.csv.WriteOptions(quoting_style="none")
        ) as csv,
    ):
        for start in range(0, count, PIECE):
            for writer in (parquet, csv):
                writer.write_table(_people(start, min(count, start + PIECE), step))
    first = np.union1d(np.arange(0, count, 40), holders := np.arange(0, count, step))  # a tenth of the entities
    left = np.concatenate([first, first, first + 1, first + 2, holders[:-1]])
    right = np.concatenate([first + 1, first + 2, first + 2, first + 3, holders[1:]])
    ids = [pc.binary_join_element_wise("rec-", pa.array(side).cast(pa.string()), "") for side in (left, right)]
    pq.write_table(pa.table([*ids, np.ones(len(left))], ["left", "right", "score"]), folder / f"log-{count}.parquet")


def speed(folder: str, records: str = "10000000") -> None:
    """What `--records` adds to `explain`: the best of two runs. The files are made once."""
    (place := Path(folder)).mkdir(parents=True, exist_ok=True)
    if not (log := place / f"log-{records}.parquet").exists():
        # In a process of its own, as a child's peak memory starts from its parent's.
        code = f"from benchmarks.causes import Path, _write; _write(Path({folder!r}), {int(records)})"
        subprocess.run([sys.executable, "-c", code], check=True)
    seconds, megabytes, _ = min((_explain(log) for _ in range(2)), key=lambda run: run[0])
    print(f"| Records | On disk | Time | Peak memory |\n| None | | {seconds:.1f} s | {megabytes:.0f} MB |")
    for table in (place / f"people-{records}.{suffix}" for suffix in ("parquet", "csv")):
        more, larger, found = min((_explain(log, "--records", table) for _ in range(2)), key=lambda run: run[0])
        assert found["causes"][0]["value"] == PLACEHOLDER
        size = table.stat().st_size / 2**20
        print(f"| {table.suffix[1:]} | {size:.0f} MB | +{more - seconds:.1f} s | +{larger - megabytes:.0f} MB |")


if __name__ == "__main__":
    {"planted": planted, "healthy": healthy, "speed": speed}[sys.argv[1]](*sys.argv[2:])
