"""Every released name still exists. `released.json` lists those of commits 35ddb16 and e426afb."""

import inspect
import json
from operator import attrgetter

import pyarrow as pa
import pytest

import er_monitor
from er_monitor.cli.arguments import build_parsers
from er_monitor.config import from_python
from er_monitor.notices import NoticeCode
from tests.helpers import ROOT, fetch, links, write_lines

RELEASED = json.loads((ROOT / "tests/released.json").read_text())


def results():
    """A chain of 31 with a contradiction, whose every result has all of its parts."""
    left, right = [*range(30), 0], [*range(1, 31), 9]
    scores = [0.6 + n % 3 / 10 for n in range(30)] + [0.1]
    log = pa.table({"left": left, "right": right, "score": scores, "segment": ["s"] * 31})
    gold = {"gold": pa.table({"record": range(20), "entity": [n // 2 for n in range(20)]}), "sampling": "entities"}
    return {
        "audit": er_monitor.audit(log, **gold).to_dict(),
        "audit of pairs": er_monitor.audit(log, gold=pa.table({"left": [0], "right": [9], "match": [0]})).to_dict(),
        "explain": er_monitor.explain(log, 0, **gold),
        "sweep": er_monitor.sweep(log, **gold),
        "stability": er_monitor.stability(log, by="segment", **gold),
        "diff": er_monitor.diff(log, log, after_threshold=0.75, **gold),
        "sample": er_monitor.sample(log, 1),
        "changes": er_monitor.Monitor().extend(log),
    }


def keys(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            key = "NAME" if path == "units." else key
            yield from (path + key, *keys(inner, f"{path}{key}."))
    elif isinstance(value, list):
        for inner in value:
            yield from keys(inner, path)


@pytest.mark.parametrize("name", RELEASED["python"])
def test_functions_keep_their_parameters(name):
    now = list(inspect.signature(attrgetter(name)(er_monitor)).parameters)
    released = RELEASED["python"][name].split()
    assert [parameter for parameter in now if parameter in released] == released


def test_keywords_and_flags():
    from_python("replay", dict.fromkeys(RELEASED["keywords"].split()))
    for command, flags in RELEASED["flags"].items():
        assert set(flags.split()) <= build_parsers()[1][command]._option_string_actions.keys()


def test_json_keys():
    for name, result in results().items():
        assert set(RELEASED["keys"][name].split()) - set(keys(result)) == set(), name


def test_notice_codes():
    assert set(RELEASED["notices"].split()) <= set(NoticeCode)


def test_routes_and_metrics(watch, tmp_path):
    watcher = watch(write_lines(tmp_path / "log.jsonl", links("a-b")))
    watcher.wait_for("er_events_total", 1)
    for route in RELEASED["routes"].split():
        assert fetch(watcher.url + route)[0] in (200, 400, 405), route
    reference = (ROOT / "docs/reference.md").read_text()  # test_server.py holds a scrape to that list
    assert [name for name in RELEASED["metrics"].split() if f"| `{name}" not in reference] == []
