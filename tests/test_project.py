"""The shape of the code, and the truth of the docs."""

import ast
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import er_monitor
from er_monitor.cli.arguments import build
from tests.helpers import ROOT, require

LAYERS = [
    {"cli", "__main__", "__init__"},
    {"api", "live"},
    {"units"},
    {"offline"},
    {"job"},
    {"inputs", "outputs", "journal", "simulation"},
    {"analysis"},
    {"core"},
    {"model", "settings"},
    {"errors"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down_and_the_core_has_no_clock_thread_or_file():
    for path in (ROOT / "er_monitor").rglob("*.py"):
        own = path.relative_to(ROOT / "er_monitor").parts[0].removesuffix(".py")
        for name in imports(path):
            package, _, rest = name.partition(".")
            layer = rest.partition(".")[0]
            if package == "er_monitor" and layer not in (own, "__version__"):
                assert DEPTH[layer] > DEPTH[own] or own == "__main__", f"{path} imports {name}"
            if own == "core":
                assert package not in ("time", "datetime", "threading", "os", "pathlib", "logging"), path


def test_the_docs_name_every_public_name_and_option():
    assert all(f"`{name}" in (ROOT / "docs/python.md").read_text("utf-8") for name in er_monitor.__all__)
    options = {option for command in build()[1].values() for option in command._option_string_actions}
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", reference)) == options - {"-h"}


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def examples(page):
    """Blocks marked `sh` or `python` run in order, in one folder. Those marked `text` or `toml` do not."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in examples(page):
        if "from splink" in code:
            require(find_spec("splink"), "Splink (the dev extra)")
        command = ["bash", "-euc", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
