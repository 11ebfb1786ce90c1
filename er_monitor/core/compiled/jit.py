"""The decorators and intrinsics of the compiled code. This is the only module of the core that imports numba.

It relies on five parts of numba that are not in its public API. `tests/core/compiled/test_jit.py` has a test for each,
and pyproject.toml caps numba's version, as a change to the first could run stale code silently.

- `FunctionCache` and a dispatcher's `_cache`, to load quickly, and never after a file of this package has changed.
- `Compiler` and `JITCodeLibrary`, to optimise a helper only as part of the kernels that call it.
- The `_nrt` option, to switch off reference counting.
- `Dispatcher.compile`, to call a kernel without type dispatch.
- `AttributeTemplate` and `cgutils`, to pass the state by pointer.
"""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from importlib.resources import files
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from er_monitor.model import ASSIGNMENT, DECISION, DELETE, RECORD

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so reference counting (`_nrt`) would only add atomic operations to each call.
OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Arguments are widened to one integer type, or numba would compile a helper again for each type and literal.
as_int64: Any = np.int64


def _source_digest() -> str:
    """Hash all that a kernel's machine code depends on: this package's source, and the event kind numbers."""
    package = files(__package__)
    sources = sorted((each for each in package.iterdir() if each.name.endswith(".py")), key=lambda each: each.name)
    kinds = bytes([DECISION, RECORD, DELETE, ASSIGNMENT])
    return sha256(b"".join(each.read_bytes() for each in sources) + kinds).hexdigest()


class _PackageCache(FunctionCache):
    """A disk cache whose file names include a digest of the whole package.

    numba's own cache checks only the file that defines a kernel, so it would keep using code built from old helpers.
    """

    class _impl_class(CompileResultCacheImpl):
        _digest = _source_digest()[:16]

        def get_filename_base(self, fullname: str, abiflags: str) -> str:
            return f"{super().get_filename_base(fullname, abiflags)}.{self._digest}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a kernel without first importing all of numba's lowering code, which only compiling needs."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. The machine code is cached on disk, if a cache folder is writable."""
    compiled = numba.njit(**OPTIONS)(function)
    with suppress(RuntimeError):  # neither the install, the user's cache nor NUMBA_CACHE_DIR can be written
        compiled._cache = _PackageCache(function)
    return compiled


def has_empty_cache(compiled: Any) -> bool:
    """Whether a kernel has a disk cache, and that holds no machine code for it yet."""
    cache = getattr(compiled, "_cache", None)
    return isinstance(cache, _PackageCache) and not cache._cache_file._load_index()


def specialised(compiled: Any, *arguments: Any) -> Callable[..., Any]:
    """Return a kernel's machine code for the types of these arguments. Calling it skips numba's type checks."""
    return compiled if numba.config.DISABLE_JIT else compiled.compile(tuple(map(numba.typeof, arguments)))


class _LinkOnlyLibrary(JITCodeLibrary):
    """LLVM code that is linked into its callers as it is, and gets no machine code of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):
    """Compiles a function that Python never calls.

    numba would optimise each helper together with all that it calls, make machine code of it, and then do both again
    in each of its callers. That would be a third of the time of a first run.
    """

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        self.state.library = _LinkOnlyLibrary(context.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        entry_point: Any = [].copy  # never called: numba looks a helper up by a distinct built-in function
        context.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)


_HELPER_OPTIONS = OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}


def helper(function: Function) -> Function:
    """Compile a function that is inlined into its callers, which saves copying each array's descriptor."""
    return numba.njit(forceinline=True, **_HELPER_OPTIONS)(function)


def outlined_helper(function: Function) -> Function:
    """Compile a long or rarely used function without inlining it, which keeps compile time down."""
    return numba.njit(forceinline=False, **_HELPER_OPTIONS)(function)  # left unset, it is the caller's


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), pointee.as_pointer())


def _machine_operation(uncompiled: Callable[[Any, int], Any]) -> Callable[[Any], Any]:
    """Declare a numba intrinsic, with a Python fallback for when NUMBA_DISABLE_JIT is set."""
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
    """Read the eight bytes from `array[index]` on as one uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, ir.IntType(64)), align=1)

    return numba.uint64(array, numba.int64), generate


class _Reference(types.Type):
    """The numba type of a pointer to a named tuple.

    numba passes a tuple of arrays as all of its parts, about 200 words for the engine's state. A pointer saves copying
    them at every call, and compiling that copy into every function.
    """

    def __init__(self, target: Any) -> None:
        self.target = target
        digest = sha256(str(target).encode()).hexdigest()[:16]  # the whole would be in every function's name
        super().__init__(f"reference_{digest}")

    def member(self, name: str) -> Any:
        """Return the type of a field. A nested named tuple is also a pointer."""
        kind = self.target[self.target.fields.index(name)]
        return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return kind.member(name) if name in kind.target.fields else None


@lower_getattr_generic(_Reference)
def _field(_: Any, builder: Any, kind: _Reference, pointer: Any, name: str) -> Any:
    place = cgutils.gep_inbounds(builder, pointer, 0, kind.target.fields.index(name))
    return place if isinstance(kind.member(name), _Reference) else builder.load(place)


def _by_reference(_: Any, value: Any) -> Any:
    """Turn a kernel's named-tuple argument into a pointer for its helpers, valid until the kernel returns."""

    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _Reference(value)(value), generate


by_reference: Any = (lambda value: value) if numba.config.DISABLE_JIT else intrinsic(_by_reference)
