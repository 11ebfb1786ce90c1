import subprocess
import sys

from er_monitor.core import precompile

SIGNATURES = """
import gc
from numba.core.dispatcher import Dispatcher
from er_monitor.core import engine, precompile
{call}
found = [each for each in gc.get_objects() if isinstance(each, Dispatcher) and each.stats.cache_path]
for kernel in found:
    for signature in kernel.signatures:
        print(kernel.__name__, signature)
"""


def kernels_called_by(call):
    return set(subprocess.check_output([sys.executable, "-c", SIGNATURES.format(call=call)], text=True).splitlines())


def test_the_child_compiles_every_kernel_but_apply_with_the_types_that_the_engine_uses():
    by_engine, by_child = kernels_called_by("engine.warm_up()"), kernels_called_by("precompile.call_other_kernels()")
    assert {line.split()[0] for line in by_engine - by_child} == {"apply"}


def test_the_child_runs_from_a_folder_whose_files_shadow_a_library(tmp_path, monkeypatch):
    (tmp_path / "numba.py").write_text("raise SystemExit(3)")
    monkeypatch.setattr(sys, "path", list(filter(None, sys.path)))
    monkeypatch.chdir(tmp_path)
    assert precompile.start_child().wait() == 0


def test_the_engine_is_compiled_here_if_no_child_can_start(monkeypatch):
    applied = []
    monkeypatch.setattr(precompile, "has_empty_cache", lambda _: True)
    monkeypatch.setattr(precompile.Graph, "apply", lambda *arguments: applied.append(arguments))
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    precompile._compile_once.__wrapped__()
    assert len(applied) == 1
