"""How kernels are compiled, and the two machine operations that numba does not offer."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so reference counting (`_nrt`) would only add atomic operations to each call.
OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Arguments are widened to one integer type, or numba would compile a helper again for each type and literal.
wide: Any = np.int64


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk where there is a place."""
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # neither the install, the user's cache nor NUMBA_CACHE_DIR can be written
        return numba.njit(**OPTIONS)(function)


def helper(function: Function) -> Function:
    """Compile a function into the kernels that call it: a real call would copy every array's description."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function)


def rare_helper(function: Function) -> Function:
    """Compile a long function that few events need. It stays a call, which keeps compiling quick."""
    return numba.njit(no_cpython_wrapper=True, **OPTIONS)(function)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), pointee.as_pointer())


@intrinsic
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


@intrinsic
def word_at(_: Any, array: Any, index: Any) -> Any:
    """The eight bytes from `array[index]` on, as one uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, ir.IntType(64)), align=1)

    return numba.uint64(array, numba.int64), generate
