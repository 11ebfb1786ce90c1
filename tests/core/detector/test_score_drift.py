import numpy as np
import pyarrow as pa
import pytest

from er_monitor import Monitor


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
