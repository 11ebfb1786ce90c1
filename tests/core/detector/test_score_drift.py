import numpy as np
import pyarrow as pa
import pytest

from er_monitor import Monitor
from er_monitor.core.checkpoint import save
from er_monitor.core.detector import batch_shuffler
from er_monitor.model import DECISION, Batch, Events
from er_monitor.options import Settings
from tests.arrivals import DAY, START
from tests.core.test_checkpoint import restarted, started


def decisions(first, scores, **columns):
    names = np.arange(first, first + len(scores)).astype(str)
    return pa.table({"left": names, "right": np.char.add("x", names), "score": scores} | columns)


def drift_changes(*stretches, **columns):
    scores = np.concatenate(stretches)
    return [change for change in Monitor().extend(decisions(0, scores, **columns)) if change["kind"] == "score_drift"]


@pytest.mark.parametrize(
    ("later", "words"),
    [
        ((2, 6), "the scores have fallen: their mean went from 0.5"),
        ((6, 2), "the scores have risen: their mean went from 0.5"),
        ((0.5, 0.5), "the scores have spread out: their standard deviation went from 0.16"),
    ],
)
def test_drift_gives_its_direction_and_size_and_its_end_is_no_recovery(later, words):
    rng = np.random.default_rng(0)
    opened, ended = drift_changes(rng.beta(4, 4, 20_000), rng.beta(*later, 40_000))
    assert opened["reasons"][0].replace("0.49", "0.5").startswith(words)
    assert ended["reasons"][0].startswith("the scores have stopped moving, but have not gone back")


def test_a_shift_that_passes_is_said_to_be_back():
    rng = np.random.default_rng(0)
    _, ended = drift_changes(rng.beta(4, 4, 20_000), rng.beta(2, 6, 4000), rng.beta(4, 4, 70_000))
    assert ended["reasons"][0].startswith("the scores are back near where they were")


@pytest.mark.parametrize("kind", ["rule", "segment"])
def test_drift_names_the_one_rule_or_segment_that_moved(kind):
    rng = np.random.default_rng(0)
    names, scores = rng.choice(["a", "b", "c"], 30_000), rng.beta(4, 4, 30_000)
    scores[20_000:] *= np.where(names[20_000:] == "b", 0.3, 1)
    (opened,) = drift_changes(scores, **{kind: names})
    assert len(opened["reasons"]) == 2
    assert opened["reasons"][1].startswith(f"most of the shift is in the {kind} 'b': its mean went from")


def days_sorted_by_score(shapes):
    """Each day brings 2,000 records and 4,000 decisions, whose scores have a beta distribution of that day's shape."""
    rng, day = np.random.default_rng(0), np.repeat(np.arange(len(shapes)), 4000)
    ends = (pa.array((2000 * day + rng.integers(1000, size=len(day)) + side).astype(str)) for side in (0, 1000))
    scores = np.concatenate([rng.beta(*shape, 4000) for shape in shapes])
    scores[4000:].reshape(-1, 4000).sort()  # until one batch has ended, none is held back
    kind, match = np.full(len(day), DECISION, np.uint8), np.full(len(day), -1, np.int8)
    return Events(kind, *ends, scores, match, time=(START + DAY * day).astype(float))


def drift_in(changes):
    return [change for change in changes if change.alert.kind == "score_drift"]


def test_the_order_within_daily_batches_is_no_drift():
    assert drift_in(started(Settings()).apply(Batch(days_sorted_by_score([(2, 6)] * 16)))) == []


def test_a_shift_between_sorted_batches_is_drift_whatever_the_pieces_and_restarts(monkeypatch):
    monkeypatch.setattr(batch_shuffler, "MOST_HELD", 3000)
    events = days_sorted_by_score([(2, 6)] * 12 + [(1, 8)] * 4)
    (opened,) = drift_in(started(Settings()).apply(Batch(events)))
    assert 12 * 4000 < opened.position <= 14 * 4000 + 1
    assert opened.alert.reasons[0].startswith("the scores have fallen")
    engine, changes = started(Settings()), []
    for start in range(0, len(events), 3333):
        changes += engine.apply(Batch(events[start : start + 3333]))
        engine = restarted(save(engine), Settings())
    assert drift_in(changes) == [opened]
