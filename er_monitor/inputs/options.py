"""How inputs are to be read."""

import codecs
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from er_monitor.errors import InputError, quoted

log = logging.getLogger("er_monitor")


@dataclass(frozen=True)
class Reading:
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    any_score: bool = False  # false where the default threshold, which suits [0, 1], would judge scores
    kafka: Mapping[str, Any] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(f"--encoding {quoted(self.encoding)} is no text encoding; try cp1252 or utf-16") from None

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    def note(self, message: str, level: int = logging.WARNING) -> None:
        """Tell the user something about the input, once."""
        if message not in self.notes and len(self.notes) < 100:
            self.notes.append(message)
            log.log(level, "%s", message)
