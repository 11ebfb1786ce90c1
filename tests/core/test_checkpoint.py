import io
import json
import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from er_monitor import InputError
from er_monitor.core import auc
from er_monitor.core.checkpoint import VERSION, Checkpoint, freeze, restore, save
from er_monitor.core.detector import score_drift, storm_limit
from er_monitor.core.engine import Engine
from er_monitor.core.id_erasure import erase, replacement_ids
from er_monitor.core.segment_scores import SegmentScores
from er_monitor.core.view import View
from er_monitor.model import Acknowledgement, Batch, PairGold
from er_monitor.options import Settings
from tests.helpers import chain, links, random_events, random_gold
from tests.streams import batch_of, gold_of, restless_events, star, values_of


def stored(checkpoint):
    """The bytes of each part, uncompressed."""
    parts = {"facts": json.dumps(checkpoint.facts, allow_nan=False).encode()}
    for name, table in checkpoint.tables.items():
        pq.write_table(table, file := io.BytesIO(), compression="none")
        parts[name] = file.getvalue()
    return parts


def restarted(checkpoint, settings):
    parts = stored(checkpoint)
    facts = json.loads(parts.pop("facts"))
    tables = {name: pq.ParquetFile(pa.BufferReader(part)).read() for name, part in parts.items()}
    return restore(Checkpoint(facts, tables), settings, SegmentScores(settings.window, bounded=True))


def results(monitor):
    """All that can be asked of a monitor, with no internal number in it."""
    now, view = monitor.snapshot(), View(monitor)
    curves = now.curves.judged, now.curves.overall.auc(), now.curves.rolling_auc
    rows = np.flatnonzero(view.pairs().since)
    left, right, score, since = view.pairs(rows)
    ends = zip(view.names(left).to_pylist(), view.names(right).to_pylist(), strict=True)
    verdicts = np.nan_to_num([score, since, view.pair_times(rows)], nan=-1).T.tolist()
    segments = [
        (name, total, len(set(rows["pair"])), rows[["score", "verdict"]].tolist())
        for name, rows, total in monitor.segments.kept()
    ]
    return replace(now, curves=curves), dict(zip(map(frozenset, ends), verdicts, strict=True)), segments


def started(settings, *entries):
    monitor = Engine(settings, SegmentScores(settings.window, bounded=True))
    for entry in entries:
        monitor.apply(batch_of(entry) if isinstance(entry, list) else entry)
    return monitor


@pytest.mark.parametrize("seed", range(24))
def test_restarts_at_random_positions_change_nothing(seed, monkeypatch):
    for module, name, value in (
        (storm_limit, "PER_SIZE_CLASS", 3),
        (auc, "DISTINCT_SCORES", 64),
        (score_drift, "BLOCK", 4),
        (score_drift, "MOST_BLOCKS", 110),
    ):
        monkeypatch.setattr(module, name, value)
    rng = random.Random(seed)
    events = restless_events(rng, 1500) if seed % 2 else random_events(rng, 1500, 150)
    for position, event in enumerate(events):
        event |= {"time": 1e9 + position, "segment": rng.choice(["a", "b", None])} if seed % 3 else {}
    declared = rng.choice([{}, {"max_size": 5}, {"one_per_entity": ["ssn=2"], "duplicate_free": ["A"]}])
    settings = Settings(sampling="by-record", window=20, max_ec=4, **declared)
    named = sorted({event["left"] for event in events if "left" in event})
    ends = [pa.array(named[start : start + 30]) for start in (0, 1)]
    gold = PairGold(*ends, np.arange(30) % 2 == 0) if seed % 4 == 3 else gold_of(random_gold(rng, 60))
    table = values_of({name: rng.randrange(4) for name in rng.sample(named, 40)})
    unbroken, broken, done, changes = started(settings, gold, table), started(settings, gold, table), 0, []
    while done < len(events):
        entry = batch_of(events[done : (done := done + rng.choice([1, 30, 200]))])
        for each in (entry, *(Acknowledgement(alert.member) for alert in unbroken.snapshot().black_holes[1:2])):
            changes += (told := unbroken.apply(each))
            assert broken.apply(each) == told
        broken = restarted(save(broken), settings)
        assert broken.reclaimable_share == 0
        assert results(broken) == results(unbroken)
    assert changes


def test_drift_is_found_at_the_same_position_after_restarts():
    rng, names = np.random.default_rng(0), np.arange(1000).astype(str)
    events = batch_of([{"left": name, "right": "x" + name, "score": 0.0} for name in names]).events
    unbroken, broken, changes = started(Settings()), started(Settings()), []
    for step in range(200):
        batch = Batch(replace(events, score=rng.beta(2 if step < 150 else 3, 5, 1000)))
        changes += (told := unbroken.apply(batch))
        assert broken.apply(batch) == told
        if step % 17 == 0:
            broken = restarted(save(broken), Settings())
    assert [change.what for change in changes] == ["opened", "resolved"]


def test_a_frozen_monitor_can_go_on_before_its_checkpoint_is_made():
    monitor = started(Settings(), gold_of({"r0": "a", "r1": "a"}), chain(30, score=0.9))
    before, finish = stored(save(monitor)), freeze(monitor)
    monitor.apply(batch_of(chain(300, score=0.1)))
    assert stored(finish()) == before


@pytest.mark.parametrize("seed", range(6))
def test_a_new_threshold_and_new_gold_give_the_clusters_and_suspects_of_a_replay(seed):
    rng = random.Random(seed)
    events, gold = random_events(rng, 300, 120, "ddddddra"), gold_of(random_gold(rng, 120))
    settings = Settings(threshold=rng.choice([0.15, 0.85]), max_size=6)
    moved = restarted(save(started(Settings(max_size=6), gold_of({"r0": "e"}), events)), settings)
    moved.apply(gold)
    found, expected = moved.snapshot(), started(settings, gold, events).snapshot()
    assert (found.sizes, found.gold) == (expected.sizes, expected.gold)
    assert sorted(alert.size for alert in found.black_holes if alert.size > 6) == sorted(
        alert.size for alert in expected.black_holes if alert.size > 6
    )


def test_a_new_threshold_ends_an_acknowledgement():
    monitor = started(Settings(), chain(50, score=0.9), Acknowledgement("r3"))
    assert not restarted(save(monitor), Settings()).snapshot().black_holes
    moved = restarted(save(monitor), Settings(threshold=0.6))
    assert [change.what for change in moved.apply(Batch())] == ["lost its acknowledgement"]
    assert moved.snapshot().black_holes


def test_churn_leaves_the_size_of_a_checkpoint_alone():
    monitor, sizes = started(Settings(one_per_entity=("ssn",)), chain(5)), []
    for turn in range(10, 20):
        names = [f"{turn}/{n}" for n in range(300)]
        events = [{"left": name, "right": "r0", "match": False, "ssn": hash(name) % 2**60} for name in names]
        events += [{"record": name, "cluster": name} for name in names] + [{"op": "delete", "left": n} for n in names]
        monitor.apply(batch_of(events))
        assert monitor.reclaimable_share > 0.5
        sizes.append(sum(len(table) for table in save(monitor).tables.values()))
    assert set(sizes) == {5 + 4}
    assert restarted(save(monitor), monitor.settings).graph.ids.count == 5


def test_a_newer_version_is_refused_by_name():
    checkpoint = save(started(Settings()))
    with pytest.raises(InputError, match=f"version {VERSION + 1}"):
        restore(replace(checkpoint, facts=checkpoint.facts | {"version": VERSION + 1}), Settings())


def test_erased_ids_are_in_no_byte_and_the_figures_are_those_of_a_delete():
    settings, ids = Settings(sampling="by-record", one_per_entity=("ssn",)), ["secret-hub", "secret-2", "never-seen"]
    gold = gold_of({"secret-hub": "secret-hub", "u1": "secret-hub", "secret-2": "e", "r1": "e"})
    events = star(30, "secret-hub", score=0.9) + chain(40) + links("r0-r39") + star(5, "secret-2", "r", score=0.8)
    events += [{"record": name, "cluster": "secret-2"} for name in "ab"]
    monitor = started(settings, gold, values_of({"secret-2": 987654321}), events, Acknowledgement("secret-2"))
    heirs = replacement_ids(monitor, ids)
    monitor.apply(batch_of([{"op": "delete", "left": name} for name in ids]))
    assert b"secret" in b"".join(stored(save(monitor)).values())
    checkpoint = erase(save(monitor), heirs)
    assert b"secret" not in b"".join(stored(checkpoint).values())
    assert "987654321" not in str(checkpoint.tables["records"].to_pylist())
    found, expected = restarted(checkpoint, settings).snapshot(), monitor.snapshot()
    assert (found.sizes, found.gold, found.curves.judged) == (expected.sizes, expected.gold, expected.curves.judged)
    assert [(alert.record, alert.is_open, alert.firing) for alert in found.alerts] == [
        ("u0", False, False),
        (expected.alerts[1].record, True, False),
    ]
    assert "an erased hub is linked to" in " ".join(found.alerts[0].reasons)
