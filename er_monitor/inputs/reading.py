"""How one input is to be read, and where its notices go."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from er_monitor.errors import UsageError, quoted
from er_monitor.inputs.layouts import GOLD, LOGS
from er_monitor.notices import Notices
from er_monitor.options import Options, Settings


@dataclass(frozen=True)
class Reading:
    """The options that apply to a log, a gold or the initial clusters."""

    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    any_score: bool = False  # false where the default threshold, which suits [0, 1], would judge scores
    kafka: Mapping[str, Any] = field(default_factory=dict, repr=False)
    notices: Notices = field(default_factory=Notices)

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UsageError(f"--encoding {quoted(self.encoding)} is no text encoding; try cp1252 or utf-16") from None

    @classmethod
    def of_log(cls, options: Options, settings: Settings, notices: Notices) -> Self:
        """How to read the sources. Both sets of roles are checked here, before any work is done."""
        LOGS.check(options.columns or {})
        GOLD.check(options.gold_columns or {})
        any_score = settings.threshold is not None
        return cls(options.columns or {}, options.encoding, any_score, options.kafka or {}, notices)

    @classmethod
    def of_gold(cls, options: Options, notices: Notices) -> Self:
        """How to read the gold."""
        return cls(options.gold_columns or {}, options.gold_encoding or options.encoding, notices=notices)

    def for_initial(self) -> Self:
        """Only the roles of a cluster table apply to --initial."""
        return replace(self, columns={k: v for k, v in self.columns.items() if k in ("record", "cluster", "source")})

    @property
    def is_utf8(self) -> bool:
        """Whether the text needs no decoding."""
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
