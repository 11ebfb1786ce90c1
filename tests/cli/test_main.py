import re
import subprocess
import sys

import pytest

from er_monitor import NotFound, UsageError, audit
from er_monitor.cli.arguments import build_parsers, parse
from er_monitor.cli.command_help import COMMANDS
from tests.helpers import assert_holds, chain, links, write_lines


@pytest.fixture
def log(tmp_path):
    return write_lines(
        tmp_path / "log.jsonl",
        [event | {"time": 1767225600 + n, "score": 0.6} for n, event in enumerate(chain(30))],
    )


def test_help_loads_no_heavy_library():
    code = "import sys; from er_monitor.cli.arguments import build_parsers; build_parsers(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "numba", "pyarrow", "rich"} & set(loaded)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_parses_and_lists_common_options_first(command):
    described = COMMANDS[command]
    assert parse([command, *described.example.split()])[0] == command
    shown = build_parsers()[1][command].format_help()
    common = shown.partition("common options:")[2].partition("advanced options")[0]
    assert described.example in shown
    assert set(re.findall(r"^  (--[a-z-]+)", common, re.MULTILINE)) == set(described.common.split())


def test_the_summary_draws_histograms_and_names_the_worst_cluster(cli, log, file):
    out = cli("replay", log, "--gold", file("gold.csv", "record,entity\nr0,a\nr1,a\n")).out
    assert all(
        words in out for words in ("1 suspected black hole", "█", "Worst clusters", "as only 2 of the 30", "optimistic")
    )


def test_fail_on_alert(cli, log):
    statuses = [
        cli("replay", log, "--fail-on-alert", *more).status for more in ([], ["--until", 5], ["--acknowledge", "r3"])
    ]
    assert statuses == [1, 0, 0]


@pytest.mark.parametrize(
    ("until", "position"), [(0, 0), (7, 7), (99, 29), ("2026-01-01T00:00:04Z", 5), (1767225609, 10)]
)
def test_until(cli, log, until, position):
    assert cli("replay", log, "--until", until, "--json").json["position"] == position


def test_what_lies_past_until_is_not_judged(cli, file):
    assert cli("replay", file("log.csv", "left,right\na,b\n,c\n"), "--until", 1).status == 0


def test_sources_are_read_in_order(cli, log, tmp_path):
    later = write_lines(tmp_path / "later.jsonl", links("r4-r5", match=False))
    assert [cli("replay", *order, "--json").json["clusters"] for order in ((log, later), (later, log))] == [
        2,
        1,
    ]


def test_the_command_line_wins_over_the_config_file(cli, log, file):
    file("etc/gold.csv", "id,entity\nr0,a\n")
    config = file(
        "etc/er.toml",
        'threshold = 0.7\ngold = "gold.csv"\nlisten = "127.0.0.1:1"\n[gold_columns]\nrecord = "id"\n',
    )
    found = cli("replay", log, "--config", config, "--json").json
    assert (found["accepted"], found["gold"]["records"]) == (0, 1)
    assert cli("replay", log, "--config", config, "--threshold", 0.1, "--json").json["accepted"] == 29
    assert "'treshold'" in cli("replay", log, "--config", file("bad.toml", "treshold = 1")).err


def test_the_environment_wins_over_the_config_file_and_yields_to_the_command_line(cli, log, file, monkeypatch):
    monkeypatch.setenv("ER_MONITOR_CONFIG", str(file("er.toml", "threshold = 0.1\nuntil = 7")))
    monkeypatch.setenv("ER_MONITOR_THRESHOLD", "0.7")
    monkeypatch.setenv("ER_MONITOR_JSON", "True")
    assert_holds(cli("replay", log).json, {"position": 7, "accepted": 0})
    assert cli("replay", log, "--threshold", 0.2).json["accepted"] == 7


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (UsageError, {"treshold": 1}),
        (UsageError, {"window": 0}),
        (NotFound, {"gold": "missing.csv"}),
        (NotFound, {"acknowledge": ["nobody"]}),
    ],
)
def test_an_error_has_the_type_of_who_must_act(log, error, arguments):
    with pytest.raises(error):
        audit(log, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replay missing.csv", "No such file"),
        ("replay LOG --gold missing.csv", "No such file"),
        ("replay LOG --threshold nan", "finite"),
        ("replay LOG --window 0", "--window"),
        ("replay LOG --until soon", "--until"),
        ("replay LOG --columns middle=x", "no role is called"),
        ("replay LOG --encoding rot13", "no text encoding"),
        ("replay LOG --out LOG", "exists"),
        ("explain LOG --record nobody", "no record 'nobody'"),
        ("explain LOG --record r1 --write-repair LOG", "overwrite"),
        ("sweep LOG --at 1,inf", "finite"),
        ("stability LOG --by segment", "needs --gold"),
        ("watch LOG --listen nowhere", "HOST:PORT"),
        ("demo --duration 0", "positive"),
    ],
)
def test_bad_usage_is_a_message(cli, log, arguments, message):
    result = cli(*(log if word == "LOG" else word for word in arguments.split()))
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_an_empty_log_is_a_result_with_a_warning(cli, file, tmp_path):
    result = cli("replay", file("log.csv", ""), "--json", "--out", tmp_path / "out")
    assert result.json["position"] == 0
    assert "no events" in result.err
