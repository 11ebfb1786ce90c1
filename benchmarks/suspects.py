"""How many black holes are among the suspects, and have an alert after one sheet of 300 questions about them.

    python -m benchmarks.suspects

A black hole has a true EC of 10 or more. The nine real logs run at three thresholds each, with no gold: as they are, as
tables of clusters, and as logs of best matches. The labels answer the questions, truly and then with 5% flipped.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from benchmarks.detection import THRESHOLDS
from benchmarks.detection_scores import BLACK_HOLE_EC, HARMLESS_EC
from benchmarks.detection_streams import best_candidates, cluster_table
from benchmarks.real import DATA, events_of, truth_of
from er_monitor.analysis.questions.pair_sampling import sheet_of_pairs
from er_monitor.analysis.suspects.draw import draw_suspects, sheet_checks
from er_monitor.analysis.suspects.rank_by_fields import ordered_suspects
from er_monitor.inputs.answers import read_answers
from er_monitor.notices import Notices
from er_monitor.offline.replay import replay
from er_monitor.options import Options

RUNS = THRESHOLDS | {"aminer_authors": (0.98, 0.96, 0.5)}
QUESTIONS = 300
WRONG, WRONG_DRAWS = 0.05, 5

COLUMNS = ["holes", "listed", "unaided", "found", "cleared", "pure before", "pure after", "false opened"]
COLUMNS += [f"wrong: {name}" for name in ("found", "cleared", "pure after", "false opened")]


def streams(log: str, threshold: float) -> Iterator[tuple[str, pa.Table, bool]]:
    """Yield each kind of stream, with whether it is given --records where the data set has them."""
    events = events_of(log)
    table = cluster_table(events, threshold).to_arrow().select(["left", "right"]).rename_columns(["record", "cluster"])
    best = best_candidates(events, 1).to_arrow().select(["left", "right", "score"])
    yield "logs", events.to_arrow().select(["left", "right", "score"]), False
    yield "tables", table, False
    yield "tables, records", table, True
    yield "best matches", best, False
    yield "best matches, records", best, True


def measure(log: str, threshold: float, stream: pa.Table, with_records: bool) -> Counter[str]:
    records = DATA / "records" / f"{log.removesuffix('_no_tf')}.csv.gz"
    given = {"records": records} if with_records and records.exists() else {}
    run = replay([stream], Options.of(threshold=threshold, **given), check_gold=False)
    view, truth = run.view, truth_of(log)
    numbers = view.find(truth.records)
    cells = np.unique([view.cluster_of(numbers[numbers >= 0]), truth.entity[numbers >= 0]], axis=1)
    ec = np.bincount(cells[0])
    holes = set(np.flatnonzero(ec >= BLACK_HOLE_EC).tolist())

    def clusters(names: list[str]) -> set[int]:
        return set(view.cluster_of(view.find(pa.array(names, pa.string()))).tolist())

    listed = clusters([suspect.record for suspect in ordered_suspects(view, run.records)[:100]])
    rows = [vars(row) for row in sheet_of_pairs(view, draw_suspects(view, run.records, QUESTIONS)).rows]
    pure = {cluster for cluster in clusters([row["left"] for row in rows]) if ec[cluster] == 1}
    before = set(view.open_clusters().values())
    entity = dict(zip(truth.records.to_pylist(), truth.entity.tolist(), strict=True))
    same = np.array([entity[row["left"]] == entity[row["right"]] for row in rows], bool)

    def after(answers: np.ndarray) -> dict[str, int]:
        if rows:
            sheet = [row | {"same": "yes" if yes else "no"} for row, yes in zip(rows, answers, strict=True)]
            run.apply(sheet_checks(read_answers(sheet, Notices())))
        alerted = set(view.open_clusters().values())
        return {
            "found": len(holes & alerted),
            "cleared": len(holes & before - alerted),
            "pure after": len(pure & alerted),
            "false opened": sum(ec[cluster] <= HARMLESS_EC for cluster in alerted - before),
        }

    tally = Counter(after(same), holes=len(holes), listed=len(holes & listed), unaided=len(holes & before))
    tally["pure before"] = len(pure & before)
    random = np.random.default_rng(0)
    for _ in range(WRONG_DRAWS):
        found = after(same ^ (random.random(len(same)) < WRONG))
        tally.update({f"wrong: {name}": count / WRONG_DRAWS for name, count in found.items()})
    return tally


def show(name: str, tally: Counter[str]) -> None:
    print(f"| {name} | {' | '.join(f'{tally[column]:g}' for column in COLUMNS)} |", flush=True)


if __name__ == "__main__":
    print(f"| Stream | {' | '.join(COLUMNS)} |")
    totals: dict[str, Counter[str]] = {}
    for log, thresholds in RUNS.items():
        of_log = Counter[str]()
        for threshold in thresholds:
            for kind, stream, with_records in streams(log, threshold):
                totals.setdefault(kind, Counter()).update(tally := measure(log, threshold, stream, with_records))
                of_log.update(tally if kind == "logs" else {})
        show(log, of_log)
    for kind, tally in totals.items():
        show(f"all {kind}", tally)
