"""How one input is to be read, and where its notices go."""

import codecs
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from er_monitor.errors import UsageError, quoted
from er_monitor.inputs.catalogue import Catalogue, Layout
from er_monitor.inputs.column_names import plain
from er_monitor.inputs.doubts import Memory
from er_monitor.inputs.layouts import GOLD, LOGS
from er_monitor.notices import InputInfo, Notices
from er_monitor.options import Options, Settings

_WHAT = {"match": "a verdict", "score": "a score", "source": "a source", "left_source": "a source"}


def _names(given: Sequence[str] | None) -> tuple[str, ...]:
    return tuple(str(name).strip() for name in (given.split(",") if isinstance(given, str) else given or ()))


def _sides(given: Sequence[str] | None, flag: str) -> tuple[str, ...]:
    if (sides := _names(given)) and (len(sides) != 2 or not all(sides)):
        raise UsageError(f"{flag} takes two names, such as A,B")
    return sides


@dataclass(frozen=True)
class Reading:
    """The options that apply to a log, a gold or another table."""

    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    any_score: bool = False  # false where the default threshold, which suits [0, 1], would judge scores
    kafka: Mapping[str, Any] = field(default_factory=dict, repr=False)
    notices: Notices = field(default_factory=Notices)
    header: tuple[str, ...] = ()  # the columns of a file that has no header
    sides: tuple[str, ...] = ()  # the tables that `left` and `right` number
    fields: Collection[str] | None = ()  # the records' fields to read, by name in lower case; None for all
    stops: bool = False  # whether the first invalid event ends the run
    role: str = ""  # for `inputs`, where it is not the catalogue's
    source: str = ""  # for `inputs` and notices, where the file is a part of a folder
    folders: Mapping[str, str] = field(default_factory=dict)  # the columns that the part's path gives
    memory: Memory = field(default_factory=Memory, repr=False, compare=False)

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
        return cls(
            options.columns or {},
            options.encoding,
            settings.threshold is not None,
            options.kafka or {},
            notices,
            header=_names(options.header),
            sides=_sides(options.sides, "--sides"),
            fields=tuple(settings.limits),
        )

    @classmethod
    def of_gold(cls, options: Options, notices: Notices) -> Self:
        """How to read the gold."""
        return cls(
            options.gold_columns or {},
            options.gold_encoding or options.encoding,
            notices=notices,
            header=_names(options.gold_header),
            sides=_sides(options.gold_sides, "--gold-sides") or _sides(options.sides, "--sides"),
        )

    def for_initial(self) -> Self:
        """Only the roles of a cluster table apply to --initial."""
        columns = {role: name for role, name in self.columns.items() if role in ("record", "cluster", "source")}
        return replace(self, columns=columns, header=(), role="initial", memory=Memory())

    @property
    def is_utf8(self) -> bool:
        """Whether the text needs no decoding."""
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    def wants(self, name: str) -> bool:
        """Whether a field of the records is to be read."""
        return self.fields is None or any(plain(name) == plain(wanted) for wanted in self.fields)

    def find(self, catalogue: Catalogue, header: Sequence[str], fixed: bool = True) -> Layout | None:
        """The layout of a header, with only the fields that are wanted."""
        if not (layout := catalogue.match(header, self.columns, fixed, self.folders)):
            return None
        fields, right_fields = (
            {name: at for name, at in side.items() if self.wants(name)} for side in (layout.fields, layout.right_fields)
        )
        columns = {role: at for role, at in layout.columns.items() if role != "fields" or self.fields != ()}
        return replace(layout, columns=columns, fields=fields, right_fields=right_fields)

    def report(self, name: str, catalogue: Catalogue, layout: Layout, fixed: bool = True) -> None:
        """Say how an input is read, and what is doubtful about that."""
        name, known = self.source or name, layout.known
        columns = {role: layout.header[at].strip() for role, at in sorted(layout.columns.items(), key=lambda c: c[1])}
        read = () if catalogue is GOLD else (*layout.fields.values(), *layout.right_fields.values())
        ignored = tuple(column.strip() for at, column in layout.unused() if at not in read)
        called = "events" if known.own and not fixed and catalogue is LOGS else known.name
        self.notices.describe(InputInfo(self.role or catalogue.role, name, called, columns, ignored), merge=not fixed)
        if layout.guessed:
            self.notices.add(
                "guessed_column",
                f"{name}: the ids are taken from {quoted(columns[layout.guessed])}, the likeliest column. "
                f"Confirm or change that with {catalogue.flag} "
                f"{'left=NAME,right' if layout.guessed == 'left' else layout.guessed}=NAME",
            )
        if catalogue is not LOGS and catalogue is not GOLD:
            return
        if not known.own:
            self.notices.tell(f"recognised the layout: {known.name}")
        for column, role in layout.doubts():
            if role not in self.columns:
                use = "left_source=NAME,right_source=NAME" if role == "left_source" else f"{role}=NAME"
                use = f"{catalogue.flag} {use} uses it"
                if role == "match" and "left" not in columns:
                    use = "Every row is read as a record in a cluster, whatever that says"
                self.notices.add(
                    "unused_column",
                    f"{name}: the column {quoted(column.strip())} looks like {_WHAT[role]}, but is not used. "
                    f"{use}. {catalogue.flag} {role}={columns.get(role, '')} says that it has no part",
                )
