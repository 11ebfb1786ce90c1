"""Pass a named tuple between compiled functions as one pointer.

numba passes a tuple of arrays as all of its parts, which for the engine's state are about 200. They would have to be
copied at every call, and written out in every function that is compiled.
"""

from hashlib import sha256
from typing import Any

import numba
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        digest = sha256(str(target).encode()).hexdigest()[:16]  # the whole would be in every function's name
        super().__init__(f"reference_{digest}")

    def member(self, name: str) -> Any:
        """The type of a field. A tuple within is a reference too."""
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
    """What stands for a kernel's argument in its helpers. It lasts until the kernel returns."""

    def generate(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _Reference(value)(value), generate


by_reference: Any = (lambda value: value) if numba.config.DISABLE_JIT else intrinsic(_by_reference)
