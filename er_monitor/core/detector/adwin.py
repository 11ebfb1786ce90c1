"""Load river's ADWIN change detector. This is the only module that depends on how river's package is laid out."""

from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any


@cache
def adwin_class() -> Any:
    """Return `river.drift.ADWIN` without importing `river.drift`, whose import of scipy.stats takes about a second."""
    package = find_spec("river.drift")
    spec = package and PathFinder.find_spec("river.drift.adwin", package.submodule_search_locations)
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.ADWIN
