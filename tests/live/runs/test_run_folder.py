"""`watch --runs`: baselines, alerts that carry over, unreadable runs, retention and erasure."""

import gc
import io
import zipfile
from contextlib import contextmanager

import pyarrow as pa
import pytest

from er_monitor import InputError, audit, diff, forget
from er_monitor.core.engine import Engine
from er_monitor.inputs.sources.follow import finished_runs
from er_monitor.live.runs import run_folder, switching
from er_monitor.live.watch_loop import Watch
from er_monitor.options import Options
from er_monitor.store.database import WriteFailed
from er_monitor.store.journal_writer import JournalWriter
from tests.clusterings import ENTITIES, HALVED, gold_of, linked
from tests.helpers import assert_holds, chain, wait_for, write_lines
from tests.watching import codes, in_thread


def with_halved(count):
    """A run that has lost `count` of 360 merges."""
    return linked(HALVED[: 2 * count] + ENTITIES[count:], score=0.9)


GOOD, BAD = with_halved(0), with_halved(60)


class Nights:
    """A folder of runs, and a monitor on it."""

    def __init__(self, folder):
        self.folder, self.state, self.count = folder / "runs", folder / "state", 0
        self.folder.mkdir()

    @contextmanager
    def watched(self, **options):
        with in_thread(self.folder, **{"runs": True, "state": str(self.state)} | options) as (self.watch, self.http):
            yield

    def summary(self):
        return self.http.get("/api/summary").json

    def add(self, events):
        self.count += 1
        write_lines(self.folder / "draft.tmp", events).rename(self.folder / (name := f"run-{self.count}.jsonl"))
        wait_for(lambda: (self.summary().get("run") or {}).get("name") == name)
        return self.summary()


@pytest.fixture
def nights(tmp_path, monkeypatch):
    monkeypatch.setattr(finished_runs, "SETTLED_SECONDS", 0)
    monkeypatch.setattr(run_folder, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(run_folder, "RETRY_SECONDS", 0.05)
    return Nights(tmp_path)


def open_alerts(summary):
    return {alert["id"]: alert for alert in summary["alerts"] if alert["resolved_at"] is None}


def test_a_run_replaces_the_last_and_its_change_is_that_of_diff(nights, saved):
    options = {"gold": str(saved("gold", gold_of(ENTITIES[:50]))), "sampling": "entities"}
    with nights.watched(**options):
        first = nights.add(GOOD + chain(60, score=0.9))
        second = nights.add(BAD)
    assert_holds(first, {"largest_cluster": 60, "run": {"baseline": None, "change": None}})
    runs = sorted(nights.folder.iterdir())
    keys = ("decisions", "records", "clusters", "largest_cluster", "ec", "ed", "observed", "estimated", "auc")
    replayed, compared = audit(runs[1], **options).to_dict(), diff(*runs, **options)
    assert {key: second[key] for key in keys} == {key: replayed[key] for key in keys}
    keys = compared.keys() - {"before", "after", "inputs", "notices"}
    assert {key: second["run"]["change"][key] for key in keys} == {key: compared[key] for key in keys}
    assert audit(nights.state).to_dict()["clusters"] == second["clusters"]


def test_a_regression_stays_until_a_run_passes_or_is_accepted(nights):
    with nights.watched():
        nights.add(GOOD)
        assert_holds(nights.add(BAD), {"verdict": "alert", "run": {"baseline": "run-1.jsonl"}})
        again = nights.add(BAD)
        assert (list(open_alerts(again)), again["run"]["baseline"]) == (["regression-2"], "run-1.jsonl")
        assert open_alerts(again)["regression-2"]["causes"][0]["kind"] == "candidates"
        assert nights.http.post("/api/acknowledge", json={"alert": "regression-2"}).status_code == 200
        assert nights.summary()["verdict"] == "ok"
    for path in nights.folder.iterdir():
        path.unlink()
    with nights.watched():
        worse = nights.add(with_halved(120))
        assert (list(open_alerts(worse)), worse["run"]["baseline"]) == (["regression-4"], "run-3.jsonl")
        assert_holds(nights.add(BAD), {"verdict": "ok", "run": {"baseline": "run-3.jsonl", "passed": True}})
        assert (open_alerts(nights.summary()), codes(nights.summary())) == ({}, [])


def test_gates_decide_what_is_a_regression(nights):
    with nights.watched(gate=["lost_merges=0.01"]):
        nights.add(GOOD)
        assert "past --gate lost_merges=0.01" in nights.add(with_halved(9))["alerts"][0]["reasons"][0]


def test_small_losses_in_a_row_are_shown_together(nights):
    with nights.watched():
        summaries = [nights.add(with_halved(count)) for count in (0, 18, 36, 54)]
        assert [codes(summary) for summary in summaries] == [[], [], [], ["gradual_loss"]]
        assert_holds(summaries[-1], {"verdict": "ok", "run": {"overall": {"since": "run-1.jsonl", "lost": 0.15}}})
        assert "since run-1.jsonl, 15.0% of the merges were lost" in nights.http.get("/").text


def test_a_black_hole_keeps_its_alert_and_its_acknowledgement_while_it_is_much_the_same(nights):
    def run(*sizes):
        return GOOD + [link for name, size in zip("ab", sizes, strict=False) for link in chain(size, name, score=0.9)]

    with nights.watched(gate=["lost_merges=0.5"]):
        first, second = open_alerts(nights.add(run(60, 50)))
        nights.http.post("/api/acknowledge", json={"record": "a0"})
        alerts = open_alerts(nights.add(run(66, 50)[::-1]))
        assert {name: alert["acknowledged"] for name, alert in alerts.items()} == {first: True, second: False}
        alerts = open_alerts(nights.add(run(100)))
        assert {name: (alert["size"], alert["acknowledged"]) for name, alert in alerts.items()} == {first: (100, False)}


def test_limits_and_kept_apart_pairs_apply_to_every_run(nights, file):
    apart = file("apart.csv", "left,right\ne0-0,e0-3\n")
    records = file("records.csv", "record,ssn\ne1-0,1\ne1-1,2\n")
    with nights.watched(keep_apart=str(apart), records=str(records), one_per_entity=["ssn"]):
        alerts = [list(open_alerts(nights.add(run))) for run in (GOOD, GOOD, with_halved(1))]
    assert (len(alerts[0]), alerts[1] == alerts[0], len(alerts[2])) == (2, True, 1)


def test_an_unreadable_run_makes_the_verdict_unknown_and_leaves_the_last_on_show(nights):
    with nights.watched():
        good = nights.add(GOOD)
        (nights.folder / "run-2.parquet").write_bytes(b"PAR1 cut short")
        wait_for(lambda: nights.summary()["verdict"] == "unknown")
        assert_holds(nights.summary(), {"clusters": good["clusters"], "run": {"name": "run-1.jsonl"}})
        assert (codes(nights.summary()), nights.http.get("/healthz").status_code) == (["run_unreadable"], 200)
        nights.count = 2
        nights.add(GOOD)
        wait_for(lambda: nights.summary()["verdict"] == "ok")


@pytest.mark.parametrize("step", ["write_checkpoint", "rebase", "append"])
def test_a_full_disk_delays_a_switch_and_loses_nothing(nights, monkeypatch, step):
    real, failures = getattr(JournalWriter, step), [WriteFailed("no room")] * 2

    def failing(*given, **named):
        if failures:
            raise failures.pop()
        return real(*given, **named)

    with nights.watched():
        nights.add(GOOD)
        monkeypatch.setattr(JournalWriter, step, failing)
        summary = nights.add(BAD)
    assert ([run["number"] for run in summary["run"]["series"]], list(open_alerts(summary))) == (
        [1, 2],
        ["regression-2"],
    )


def test_keep_bounds_the_runs_but_never_drops_the_baseline(nights):
    with nights.watched(keep=0.001):
        for run in (GOOD, GOOD, GOOD, BAD, BAD, BAD):
            summary = nights.add(run)
        assert [run["number"] for run in summary["run"]["series"]] == [3, 6]
        assert sorted(path.name for path in (nights.state / "runs").iterdir()) == ["3", "6"]
        assert [nights.http.get(f"/diff?run={number}").status_code for number in (5, 6, "x")] == [404, 200, 404]


def test_no_more_than_two_runs_are_in_memory(nights, monkeypatch):
    def engines():
        gc.collect()
        return {each for each in gc.get_objects() if type(each) is Engine}

    others, held = engines(), []
    for name in ("diff", "inherit_alerts"):
        real = getattr(switching, name)
        monkeypatch.setattr(
            switching, name, lambda *given, real=real: held.append(len(engines() - others)) or real(*given)
        )
    with nights.watched():
        for run in (GOOD, BAD, GOOD):
            nights.add(run)
    assert held == [2] * 5


def stored_bytes(state):
    """Every file of the kept runs, unpacked."""
    found = []
    for path in filter(lambda path: path.is_file(), (state / "runs").rglob("*")):
        bodies = [path.read_bytes()]
        if path.suffix == ".zip":
            archive = zipfile.ZipFile(io.BytesIO(bodies[0]))
            bodies = list(map(archive.read, archive.namelist()))
        found += [
            body if path.suffix == ".json" else str(pa.ipc.open_stream(body).read_all().to_pydict()).encode()
            for body in bodies
        ]
    return b"".join(found)


@pytest.mark.parametrize("running", [True, False])
def test_forget_reaches_every_kept_run(nights, running):
    secret = [{"left": "a-secret", "right": f"mate{n}", "score": 0.9} for n in range(60)]
    with nights.watched():
        for run in (GOOD + secret, GOOD + secret[:30], BAD):
            nights.add(run)
        assert b"a-secret" in stored_bytes(nights.state)
        if running:
            assert nights.http.post("/api/forget", json={"record": "a-secret"}).json["forgotten"] == 1
            assert "a-secret" not in nights.http.get("/api/summary").text + nights.http.get("/diff?run=3").text
    if not running:
        assert forget(nights.state, "a-secret")["forgotten"] == 1
    assert b"a-secret" not in stored_bytes(nights.state)
    with nights.watched():
        assert_holds(nights.add(GOOD)["run"], {"baseline": "run-2.jsonl", "passed": True})


def test_no_field_value_is_stored_but_the_alert_names_the_field(nights):
    def run(phones):
        pairs = [(f"p{n}", f"p{n + 1}") for n in range(59)] if phones else []
        shared = [{"unique_id_l": a, "unique_id_r": b, "phone_l": "000-111", "phone_r": "000-111"} for a, b in pairs]
        own = [
            {"unique_id_l": f"a{n}", "unique_id_r": f"b{n}", "phone_l": f"7{n}", "phone_r": f"7{n}"} for n in range(300)
        ]
        return [row | {"match_probability": 0.9} for row in own + shared]

    with nights.watched():
        nights.add(run(phones=False))
        summary = nights.add(run(phones=True))
    assert "the field 'phone'" in open_alerts(summary)["regression-2"]["reasons"][1]
    assert summary["causes"][0]["value"] == "000-111"
    assert b"000-111" not in stored_bytes(nights.state) + (nights.state / "alerts.jsonl").read_bytes()


def test_it_works_with_no_state_folder(nights):
    with nights.watched(state=None):
        nights.add(GOOD)
        assert nights.add(BAD)["verdict"] == "alert"


def test_options_that_do_not_fit_are_refused(nights, saved):
    def refusal(sources, **options):
        with pytest.raises(InputError) as refused:
            Watch(Options.of(**options), list(map(str, sources)))
        return str(refused.value)

    log = saved("log", GOOD)
    assert "is not a folder" in refusal([log], runs=True)
    assert "takes one folder" in refusal([nights.folder, log], runs=True)
    assert "needs --runs" in refusal([log], gate=["black_holes=0"])
    with nights.watched():
        nights.add(GOOD)
    assert "add --runs" in refusal([nights.folder], state=str(nights.state))
    with in_thread(log, state=str(log.parent / "stream")) as (watch, _):
        wait_for(lambda: watch.state.position)
    assert "state folder of its own" in refusal([nights.folder], runs=True, state=str(log.parent / "stream"))


def test_the_live_page_leads_to_each_steps_diff(watch, visit, file):
    folder = file("runs/<i>1.csv", "left,right,score\na,b,1\nc,d,1\n").parent
    file("runs/<i>2.csv", "left,right,score\na,b,1\nc,d,0\n")
    monitor = watch(folder, "--runs")
    monitor.wait_for("er_run_passed", 0)
    page = visit(monitor.url, 375)
    page.get_by_role("link", name="<i>2.csv", exact=True).click()
    assert page.inner_text("h1").startswith("Regression: 50.0% of BEFORE's merges were lost")
