"""Python is as able as the command line."""

import copy
import html
import inspect
import json
import pickle
import re
import subprocess
import sys
import typing
from importlib.util import find_spec

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import er_monitor
from er_monitor import GateFailed, Monitor, UsageError, audit, diff, explain, questions, sample, sweep
from er_monitor.cli.arguments import build_parsers
from tests.helpers import ROOT, chain, gold_table, links, require, write_lines

LOG = pa.Table.from_pylist(links("a-b c-d b-c", score=0.9) + links("e-f", score=0.1))
GOLD = gold_table("a,b c,d e,f gone")


@pytest.mark.parametrize("command", build_parsers()[1])
def test_every_command_and_option_is_in_python(command):
    """A keyword is known if it is not the one that is blamed, when it comes before a misspelt one."""
    function = getattr(er_monitor, command)
    parameters = inspect.signature(function).parameters.values()
    named = {each.name for each in parameters}
    operands = [["x"] for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD and each.default is each.empty]
    flags = set(build_parsers()[1][command]._option_string_actions) - {"-h", "--help"}
    for keyword in {flag[2:].replace("-", "_") for flag in flags} - named:
        with pytest.raises(UsageError, match="no option 'zzz'"):
            function(*operands, **{keyword: None, "zzz": 1})


def test_a_misspelt_option_names_the_right_one(file):
    with pytest.raises(UsageError, match="did you mean 'max_size'"):
        audit(LOG, maxsize=3)
    with pytest.raises(UsageError, match="did you mean 'threshold'"):
        audit(LOG, config=file("typo.toml", "treshold = 0.9"))


def test_a_config_file_gives_way_to_keywords_and_text_is_read_as_on_the_command_line(file):
    file("in/gold.csv", "record,entity\na,1\nb,1\n")
    config = file("in/audit.toml", 'gold = "gold.csv"\nthreshold = 0.95\nat = [0.5, 0.7]\nduplicate-free = ["A"]')
    assert (audit(LOG, config=config).accepted, audit(LOG, config=config, threshold="0.5").accepted) == (0, 3)
    assert audit(LOG, config=config, duplicate_free="B").settings.duplicate_free == ("A", "B")
    assert Monitor(config=config).snapshot().gold.records == 2
    assert len(sweep(LOG, config=config)["thresholds"]) == len(sweep(LOG, at="0.2,0.3")["thresholds"]) == 2


def test_python_writes_the_files_that_the_command_does(cli, tmp_path):
    log = write_lines(tmp_path / "log.jsonl", chain(40, score=0.9))
    cli("replay", log, "--out", tmp_path / "command")
    audit(log, out=tmp_path / "python")
    written = sorted(path.name for path in (tmp_path / "command").iterdir())
    for name in written:
        assert (tmp_path / "python" / name).read_bytes() == (tmp_path / "command" / name).read_bytes()
    audit(pd.DataFrame(chain(40))).report(tmp_path / "later")
    assert sorted(path.name for path in (tmp_path / "later").iterdir()) == written
    explain(log, "r1", write_repair=tmp_path / "repair.jsonl", repair=1)
    assert json.loads((tmp_path / "repair.jsonl").read_text().splitlines()[0])["match"] is False
    for draw in (sample, questions):
        draw(LOG, 2, out=(sheet := tmp_path / f"{draw.__name__}.csv"))
        assert len(sheet.read_text("utf-8-sig").splitlines()) > 2


def test_a_gate_that_fails_raises_with_its_result():
    with pytest.raises(GateFailed, match="1 black hole is open") as failed:
        audit(LOG, max_size=3, fail_on_alert=True)
    assert failed.value.result.verdict == "alert"
    with pytest.raises(GateFailed, match="verdict is worse"):
        diff(LOG[:2], LOG, gold=GOLD, fail_on_regression=True)
    assert audit(LOG, fail_on_alert=True).verdict == "ok"


def test_results_hand_over_their_tables():
    found = audit(LOG, gold=GOLD)
    assert found.clusters == 3
    assert pl.from_arrow(found.clusters()).sort("record").rows() == [
        *((record, 1, 4) for record in "abcd"),
        ("e", 2, 1),
        ("f", 3, 1),
    ]
    assert found.worst_clusters().select(["size", "ec"]).to_pylist() == [{"size": 4, "ec": 2}]
    pairs = [
        table.select(["left", "right"]).to_pandas().values.tolist()
        for table in (found.false_links(), found.missed_links())
    ]
    assert pairs == [[["b", "c"]], [["e", "f"]]]
    assert found.unseen_gold().to_pylist() == [{"record": "gone", "entity": "e3"}]
    assert sweep(LOG, gold=GOLD).table("thresholds").to_pandas()["observed.pair_recall"].tolist() == [1, 2 / 3]
    with pytest.raises(UsageError, match="gold or answers"):
        audit(LOG).false_links()


def test_a_snapshot_never_gives_the_tables_of_a_later_moment():
    (monitor := Monitor()).extend(LOG)
    earlier = monitor.snapshot()
    assert len(earlier.clusters()) == 6
    monitor.add(left="x", right="y", score=1)
    assert earlier.to_dict()["records"] == 6
    with pytest.raises(UsageError, match="moved on"):
        earlier.clusters()


def test_results_can_be_sent_between_processes():
    found, swept = audit(LOG, gold=GOLD), sweep(LOG, gold=GOLD)
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()
    assert pickle.loads(pickle.dumps(swept)) == swept
    assert pickle.loads(pickle.dumps(found.clusters)) == 3


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_result_keeps_its_methods(duplicate):
    found, swept = audit(LOG, gold=GOLD), sweep(LOG, gold=GOLD)
    assert duplicate(found).clusters() == found.clusters()
    assert duplicate(found).false_links() == found.false_links()
    assert duplicate(swept).table("thresholds") == swept.table("thresholds")
    assert (duplicate(swept)["thresholds"] is swept["thresholds"]) == (duplicate is copy.copy)


def test_help_and_type_hints_show_the_options():
    assert "max_size: alert on any cluster of more than N records" in inspect.getdoc(audit)
    assert "max_size:" in inspect.getdoc(Monitor)
    assert "until:" not in inspect.getdoc(Monitor)
    (keywords,) = typing.get_args(typing.get_type_hints(audit)["options"])
    assert typing.get_type_hints(keywords)["max_size"] == int | str | None


def test_results_show_themselves_with_their_charts_and_keep_ids_as_text(visit, tmp_path):
    log = pa.Table.from_pylist(chain(30, '"><b id=made>', score=0.9))
    for result in (audit(log), sweep(log), explain(log, '"><b id=made>0'), er_monitor.trend([log, log])):
        (tmp_path / "cell.html").write_text(shown := result._repr_html_(), "utf-8")
        page = visit((tmp_path / "cell.html").as_uri())
        page.frame_locator("iframe").locator(".chart .trace").first.wait_for(state="attached")
        assert page.locator("#made").count() + page.frame_locator("iframe").locator("#made").count() == 0
        assert "<h1>" in html.unescape(shown)
    assert re.match("<p><b>Alert: 1 suspected black hole", audit(log)._repr_html_())


def test_the_notebook_runs(tmp_path):
    require(find_spec("nbclient"), "nbclient and Splink (the dev extra)")
    code = "import nbclient, nbformat, sys; nbclient.execute(nbformat.read(sys.argv[1], 4), timeout=300)"
    done = subprocess.run(
        [sys.executable, "-c", code, ROOT / "docs/splink.ipynb"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
