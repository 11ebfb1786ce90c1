"""What to read, and how to judge it: the options that every command and function shares."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from er_monitor.errors import InputError
from er_monitor.inputs.gold import read_gold
from er_monitor.inputs.layouts import GOLD, LOGS
from er_monitor.inputs.options import Reading, log
from er_monitor.journal import JournalReader, is_state_folder
from er_monitor.model import Gold, PairGold
from er_monitor.settings import DEFAULT_THRESHOLD, Settings

SETTING_NAMES = tuple(setting.name for setting in fields(Settings))


@dataclass(frozen=True)
class Job:
    """An option that is None was not given: a state folder's own setting, or else the default, applies."""

    gold: Any = None
    threshold: float | None = None
    sampling: str | None = None
    unseen: str | None = None
    window: int | None = None
    max_ec: int | None = None
    max_size: int | None = None
    duplicate_free: Sequence[str] | None = None
    columns: Mapping[str, str] | None = None
    gold_columns: Mapping[str, str] | None = None
    encoding: str | None = None
    gold_encoding: str | None = None
    initial: Any = None
    until: int | str | None = None
    on_invalid: str | None = None
    acknowledge: Sequence[str] | None = None
    kafka: Mapping[str, Any] | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        self.settings()
        LOGS.check(self.columns or {})
        GOLD.check(self.gold_columns or {})
        if self.on_invalid not in (None, "stop", "skip"):
            raise InputError("--on-invalid must be stop or skip")

    def settings(self, stored: Settings | None = None) -> Settings:
        given = {name: value for name in SETTING_NAMES if (value := getattr(self, name)) is not None}
        return Settings(**asdict(stored or Settings()) | given)

    def settings_for(self, sources: Sequence[Any]) -> Settings:
        for source in filter(is_state_folder, sources):
            with closing(JournalReader(Path(source))) as journal:
                return self.settings(journal.settings)
        return self.settings()

    def reading(self, settings: Settings) -> Reading:
        any_score = settings.threshold is not None
        return Reading(self.columns or {}, self.encoding or "utf-8", any_score, self.kafka or {}, self.notes)

    def for_any_scores(self) -> "Job":
        """For work that uses no threshold. Giving one lets in scores of any range."""
        return replace(self, threshold=DEFAULT_THRESHOLD)

    def initial_reading(self, settings: Settings) -> Reading:
        """Only the roles of a cluster table apply to --initial."""
        reading = self.reading(settings)
        return replace(
            reading,
            columns={k: v for k, v in reading.columns.items() if k in ("record", "cluster", "source")},
        )

    def read_gold(self, source: Any = None) -> Gold | PairGold:
        encoding = self.gold_encoding or self.encoding or "utf-8"
        return read_gold(
            self.gold if source is None else source,
            Reading(self.gold_columns or {}, encoding, notes=self.notes),
        )

    @cached_property
    def labels(self) -> Gold | PairGold | None:
        return None if self.gold is None else self.read_gold()

    def warn(self, message: str | None) -> None:
        if message and message not in self.notes:
            self.notes.append(message)
            log.warning("%s", message)


def source_name(source: Any) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "a data frame"
