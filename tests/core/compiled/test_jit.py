"""One test for each private part of numba that `compiled/jit.py` uses. If one fails, numba has changed that part."""

from typing import NamedTuple

import numba
import numpy as np
import pytest

from er_monitor.core.compiled import jit
from er_monitor.core.compiled.hashing import rehash


class Inner(NamedTuple):
    values: np.ndarray


class Outer(NamedTuple):
    inner: Inner


def test_numba_still_takes_our_cache_and_its_file_names():
    assert jit._source_digest()[:16] in rehash._cache._cache_file._index_name
    assert "_cache" in vars(numba.njit(lambda: 0))


def test_numba_still_switches_reference_counting_off_with_nrt():
    with pytest.raises(Exception, match="NRT"):
        numba.njit(**jit.OPTIONS)(lambda: np.zeros(1))()


def test_numba_dispatcher_compile_still_returns_a_callable():
    assert jit.specialised(numba.njit(lambda number: number + 1), 0)(2) == 3


def test_numba_attribute_templates_still_pass_a_tuple_by_pointer():
    by_reference = jit.by_reference

    @numba.njit(**jit.OPTIONS)
    def second(outer):
        return by_reference(outer).inner.values[1]

    assert second(Outer(Inner(np.array([4, 7])))) == 7


def test_numba_still_links_helpers_that_have_no_machine_code_of_their_own():
    inner = jit.outlined_helper(lambda number: number + 1)
    outer = jit.helper(lambda number: 2 * inner(number))
    assert numba.njit(**jit.OPTIONS)(lambda number: outer(number))(3) == 8
    (compiled,) = inner.overloads.values()
    assert compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name) == 0
    assert "alwaysinline" not in compiled.library.get_llvm_str()


def test_numba_still_tells_whether_a_cache_is_empty(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel = jit.kernel(lambda: 1)
    assert jit.has_empty_cache(kernel)
    kernel()
    assert not jit.has_empty_cache(kernel)
