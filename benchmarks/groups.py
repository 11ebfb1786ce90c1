"""How often each group's intervals hold the truth. docs/accuracy-methods.md reports the results.

python -m benchmarks.groups [DRAWS]
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from benchmarks.estimates import SAMPLINGS, Run, Score
from benchmarks.real import DATA
from er_monitor.analysis.groups.accuracy_by_group import FEW_LABELS, measure_groups
from er_monitor.analysis.groups.accuracy_from_answers import estimate_by_group
from er_monitor.analysis.groups.grouping import Grouping
from er_monitor.analysis.questions.pair_sampling import ask_about_clusters
from er_monitor.analysis.questions.question_encoding import Answers, Question
from er_monitor.config import from_python
from er_monitor.core.snapshot import MEASURES
from er_monitor.core.view import View
from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.notices import Notices

CASES = [
    ("historical_50k", 0.9, "gender"),
    ("historical_50k", 0.1, "gender"),
    ("historical_50k_no_tf", 0.9, "gender"),
    ("dblp_acm", 0.1, "year"),
    ("dblp_acm", 0.99, "venue"),
]
QUESTIONS = 300
AUDITED = ("pair_precision", "bcubed_precision")


def grouped(run: Run, field: str) -> Grouping:
    options = from_python("replay", {"records": DATA / "records" / f"{run.data_set}.csv.gz"})
    view = View(run.monitor)
    return Grouping.of(view, RecordFields(options, view.settings, Notices()), field, Notices())


def from_gold(run: Run, grouping: Grouping, sampling: str, draws: int) -> Iterator[tuple[str, bool, list]]:
    """Each group's intervals in each draw, and whether it had too few labels."""
    rng = np.random.default_rng(3)
    for _ in range(draws):
        run.monitor.apply(run.draw(sampling, rng))
        for value, group in measure_groups(View(run.monitor), grouping).by_value.items():
            if group.estimated:
                yield value, group.too_few_labels, [astuple(each) for each in group.estimated.values()]


def from_answers(run: Run, grouping: Grouping, draws: int) -> Iterator[tuple[str, bool, list]]:
    view, entity = View(run.monitor), dict(zip(run.gold.records.to_pylist(), run.gold.entity, strict=True))
    for seed in range(draws):
        questions = tuple(Question.from_ticket(row.ticket) for row in ask_about_clusters(view, QUESTIONS, seed).rows)
        answers = Answers(questions, {each.pair: entity[each.left] == entity[each.right] for each in questions})
        for value, audited in zip(grouping.names, estimate_by_group(view, grouping, answers), strict=True):
            if audited:
                yield value, audited.answered < FEW_LABELS, [astuple(getattr(audited, name)) for name in AUDITED]


def main(draws: int = 300) -> None:
    for labels in (*SAMPLINGS, "answers"):
        held = {False: [], True: []}
        for log, threshold, field in CASES:
            run = Run(log, threshold, "partial" if labels == "answers" else labels)
            grouping = grouped(run, field)
            truth = measure_groups(View(run.monitor), grouping).by_value
            found = defaultdict(list)
            asked = labels == "answers"
            for value, few, row in (
                from_answers(run, grouping, draws) if asked else from_gold(run, grouping, labels, draws)
            ):
                found[value, few].append(row)
            for (value, few), rows in sorted(found.items()):
                true = np.array([truth[value].observed[name] for name in (AUDITED if asked else MEASURES)], float)
                if len(rows) >= draws / 3 and not np.isnan(true).any():
                    score = Score.of(np.array(rows, float), true)
                    held[few].append(score.held)
                    label = f"{labels:10}{run.name:26}{value:12.12}{truth[value].records:7} records{' (few)' * few:6}"
                    print(label, f"{true[0]:.3f} error {score.error[0]:.3f} width {score.width[0]:.3f}", end=" ")
                    print(*(f"{share:6.1%}" for share in score.held))
        for few, shares in held.items():
            if shares:
                which = "groups with too few labels" if few else "groups"
                print(f"{labels}: {len(shares)} {which}, coverage {np.mean(shares):.1%}, at worst {np.min(shares):.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
