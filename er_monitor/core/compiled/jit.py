"""How kernels are compiled, and the two machine operations that numba does not offer."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from importlib.resources import files
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.extending import intrinsic

from er_monitor.model import ASSIGNMENT, DECISION, DELETE, RECORD

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so reference counting (`_nrt`) would only add atomic operations to each call.
OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Arguments are widened to one integer type, or numba would compile a helper again for each type and literal.
wide: Any = np.int64


def _source_digest() -> str:
    """Of all the source that a kernel can be compiled from: this package, and the numbers of the kinds of event."""
    package = files(__package__)
    sources = sorted((each for each in package.iterdir() if each.name.endswith(".py")), key=lambda each: each.name)
    kinds = bytes([DECISION, RECORD, DELETE, ASSIGNMENT])
    return sha256(b"".join(each.read_bytes() for each in sources) + kinds).hexdigest()


class _PackageCache(FunctionCache):
    """numba notices a change only in a kernel's own file, and would go on using code built from old helpers.

    So the names of the cached files hold a digest of the whole package, and those of another version are never opened.
    """

    class _impl_class(CompileResultCacheImpl):
        _digest = _source_digest()[:16]

        def get_filename_base(self, fullname: str, abiflags: str) -> str:
            return f"{super().get_filename_base(fullname, abiflags)}.{self._digest}"


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk where there is a place."""
    compiled = numba.njit(**OPTIONS)(function)
    with suppress(RuntimeError):  # neither the install, the user's cache nor NUMBA_CACHE_DIR can be written
        compiled._cache = _PackageCache(function)
    return compiled


def bound(compiled: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel's machine code for arguments of just these types. It checks nothing, and so costs little to call."""
    return compiled if numba.config.DISABLE_JIT else compiled.compile(tuple(map(numba.typeof, arguments)))


def helper(function: Function) -> Function:
    """Compile a function into the kernels that call it: a real call would copy every array's description."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function)


def rare_helper(function: Function) -> Function:
    """Compile a long function that few events need. It stays a call, which keeps compiling quick."""
    return numba.njit(no_cpython_wrapper=True, **OPTIONS)(function)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), pointee.as_pointer())


def _machine_operation(uncompiled: Callable[[Any, int], Any]) -> Callable[[Any], Any]:
    """An intrinsic, with what stands in for it under NUMBA_DISABLE_JIT."""
    return (lambda _: uncompiled) if numba.config.DISABLE_JIT else intrinsic


@_machine_operation(lambda array, index: None)
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. An index out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", fnty=kind)
        builder.call(function, [address, int32(0), int32(3), int32(1)])  # for reading, keep, data
        return context.get_dummy_value()

    return numba.void(array, numba.int64), generate


@_machine_operation(lambda array, index: array[index : index + 8].view(np.uint64)[0])
def word_at(_: Any, array: Any, index: Any) -> Any:
    """The eight bytes from `array[index]` on, as one uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, ir.IntType(64)), align=1)

    return numba.uint64(array, numba.int64), generate
