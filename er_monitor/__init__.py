"""Watch an entity-resolution pipeline and be alerted as a black-hole cluster forms."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from er_monitor.errors import GateFailed, InputError, NotFound, SourceUnavailable, StateError, UsageError

if TYPE_CHECKING:
    from er_monitor.api import (
        Monitor,
        audit,
        compact,
        demo,
        diff,
        explain,
        forget,
        questions,
        replay,
        review,
        sample,
        stability,
        sweep,
        trend,
        watch,
    )
else:
    # Python binds a subpackage to its name here when it first loads it. `audit` must stay the function.
    import_module("er_monitor.audit")
    del audit

__version__ = "0.2.0"
__all__ = [
    "GateFailed",
    "InputError",
    "Monitor",
    "NotFound",
    "SourceUnavailable",
    "StateError",
    "UsageError",
    "audit",
    "compact",
    "demo",
    "diff",
    "explain",
    "forget",
    "questions",
    "replay",
    "review",
    "sample",
    "stability",
    "sweep",
    "trend",
    "watch",
]


def __getattr__(name: str) -> Any:
    # The API loads numba and Arrow, which `er-monitor --help` should not wait for.
    if name in __all__:
        from er_monitor import api

        return getattr(api, name)
    raise AttributeError(f"module 'er_monitor' has no attribute {name!r}")
