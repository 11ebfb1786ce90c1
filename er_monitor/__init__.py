"""Watch an entity-resolution pipeline and be alerted as a black-hole cluster forms."""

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

__version__ = "0.3.0"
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
