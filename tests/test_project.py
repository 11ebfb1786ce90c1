"""The shape of the code, and the truth of the docs."""

import ast
import doctest
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pytest

import er_monitor
from er_monitor.cli.arguments import build_parsers
from er_monitor.notices import NoticeCode
from tests import generate_keywords
from tests.helpers import ROOT, require

LAYERS = [
    {"cli", "api", "__main__", "__init__"},
    {"live", "offline"},
    {"inputs", "store", "outputs"},
    {"analysis"},
    {"core"},
    {"config"},
    {"model", "options", "notices", "json_conversion", "api_keyword_types"},
    {"errors"},
]
SOURCES = sorted((ROOT / "er_monitor").rglob("*.py"))
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def tree(path):
    return ast.parse(path.read_text("utf-8"))


def imports(path):
    for node in ast.walk(tree(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(path):
    return path.relative_to(ROOT / "er_monitor").parts[0].removesuffix(".py")


def test_imports_point_down():
    for path in SOURCES:
        own = layer_of(path)
        for name in imports(path):
            package, layer = (*name.split("."), "")[:2]
            if package == "er_monitor" and layer not in (own, "__version__"):
                assert DEPTH[layer] > DEPTH[own] or own.startswith("__"), f"{path} imports {name}"


def test_the_core_has_no_clock_thread_or_file_and_the_outputs_no_lock():
    barred = {"core": ("time", "datetime", "threading", "os", "pathlib", "logging"), "outputs": ("threading", "time")}
    for path in set(SOURCES) - {ROOT / "er_monitor/core/precompile.py"}:  # which only fills numba's cache
        assert not {name.partition(".")[0] for name in imports(path)} & {*barred.get(layer_of(path), ())}, path


def test_the_core_is_read_only_through_its_view():
    for path in SOURCES:
        if layer_of(path) != "core":
            assert not re.search(r"\._?graph\b(?!\()", path.read_text("utf-8")), path
            assert not any(
                re.match(r"er_monitor\.core\.(compiled|graph|id_table)\b", name) for name in imports(path)
            ), path


def test_no_two_classes_share_a_name():
    classes = (node for path in SOURCES for node in tree(path).body if isinstance(node, ast.ClassDef))
    assert [name for name, count in Counter(node.name for node in classes).items() if count > 1] == []


def test_the_typed_keywords_match_the_declared_options():
    written = ast.dump(tree(ROOT / "er_monitor/api_keyword_types.py"))
    assert written == ast.dump(ast.parse(generate_keywords.source())), "run python -m tests.generate_keywords"


def test_the_docs_list_every_notice_code():
    section = (ROOT / "docs/reference.md").read_text("utf-8").partition("## Notices")[2].partition("\n## ")[0]
    assert set(re.findall(r"`(\w+)`", section)) == set(NoticeCode)


def test_the_examples_in_docstrings_run():
    shared = {
        "log": pa.table({"left": ["A", "B", "B"], "right": ["X", "Y", "X"], "score": [0.9, 0.8, 0.6]}),
        "gold": pa.table({"record": ["A", "X", "B", "Y"], "entity": [1, 1, 2, 2]}),
    }
    paths = [path for path in SOURCES if ">>> " in path.read_text("utf-8")]
    assert ROOT / "er_monitor/api.py" in paths
    for path in paths:
        module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
        assert doctest.testmod(module, extraglobs=shared).failed == 0


def test_a_cached_kernel_is_not_used_after_a_helper_in_another_file_has_changed(tmp_path):
    shutil.copytree(ROOT / "er_monitor", tmp_path / "er_monitor", ignore=shutil.ignore_patterns("__pycache__"))
    compiled = tmp_path / "er_monitor/core/compiled"
    header = "from er_monitor.core.compiled.jit import helper, kernel\n"
    (compiled / "outer.py").write_text(
        f"{header}from er_monitor.core.compiled.inner import answer\n@kernel\ndef ask(): return answer()"
    )
    code = "from er_monitor.core.compiled.outer import ask; print(ask(), len(ask.stats.cache_hits))"
    results = []
    for answer in (1, 1, 22):
        (compiled / "inner.py").write_text(f"{header}@helper\ndef answer(): return {answer}")
        results.append(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split())
    assert results == [["1", "0"], ["1", "1"], ["22", "0"]]  # compiled, loaded, compiled again


def test_the_docs_name_every_public_name_and_option():
    assert all(f"`{name}" in (ROOT / "docs/python.md").read_text("utf-8") for name in er_monitor.__all__)
    options = {option for command in build_parsers()[1].values() for option in command._option_string_actions}
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", reference)) == options - {"-h"}


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\(([^):]+)\)", page.read_text("utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name}: {link}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
                assert anchor in anchors, f"{page.name}: {link}"


def examples(page):
    """Blocks marked `sh` or `python` run in order, in one folder. Those marked `text` or `toml` do not."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    unmeasured = {name: value for name, value in os.environ.items() if not name.startswith("COVERAGE_")}
    environment = unmeasured | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in examples(page):
        if "from splink" in code:
            require(find_spec("splink"), "Splink (the dev extra)")
        command = ["bash", "-euc", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
