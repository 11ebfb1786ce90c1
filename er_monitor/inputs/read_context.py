"""The options and running state with which one input is read."""

import codecs
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from er_monitor.errors import UsageError, quoted
from er_monitor.inputs.chunk import Chunk
from er_monitor.inputs.column_names import normalised
from er_monitor.inputs.data_warnings import ReadHistory
from er_monitor.inputs.known_layouts import GOLD, LOGS
from er_monitor.inputs.layout_matching import Catalogue, Layout
from er_monitor.inputs.unused_columns import UnusedColumnCheck
from er_monitor.inputs.value_parsing import match_words
from er_monitor.notices import InputInfo, NoticeCode, Notices
from er_monitor.options import DEFAULT_THRESHOLD, Options, Settings

_CLUSTER_ROLES = ("record", "members", "cluster", "source")


def _names(given: Sequence[str] | None) -> tuple[str, ...]:
    return tuple(str(name).strip() for name in (given.split(",") if isinstance(given, str) else given or ()))


def _sides(given: Sequence[str] | None, flag: str) -> tuple[str, ...]:
    if (sides := _names(given)) and (len(sides) != 2 or not all(sides)):
        raise UsageError(f"{flag} takes two names, such as A,B")
    return sides


@dataclass(frozen=True)
class ReadContext:
    """The options for reading one log, gold or other table, and the place where its notices go.

    Attributes:
        columns: The columns that the user named, by role. "" means that the role has no column.
        encoding: The encoding of text files.
        any_score: Whether scores outside [0, 1] are allowed. They are not under the default threshold.
        kafka: Settings for the Kafka client.
        notices: Collects the notices, and the description of each input.
        header: The column names of a file that has no header.
        sides: The names of the two tables that `left` and `right` refer to.
        fields: The records' fields to read, in lower case; None for all.
        stop_on_invalid: Whether the first invalid event ends the run.
        infers_row_order: Whether a batch tool's rows are unordered unless they have times: the default in a replay.
        role: The kind of input for `inputs`, if it differs from the catalogue's.
        source: The folder to name in `inputs` and notices, when the file is one of its parts.
        folders: The columns that `name=value` folders in the part's path give.
        match_words: The match value of each word that --match-words defines.
    null_ids: The ids that stand for no record. [""] says that there are none.
    cutoff: The score from which a decision with no match value is accepted.
    history: What earlier rows have shown. Copies made with `replace` share it.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    any_score: bool = False
    kafka: Mapping[str, Any] = field(default_factory=dict, repr=False)
    notices: Notices = field(default_factory=Notices)
    header: tuple[str, ...] = ()
    sides: tuple[str, ...] = ()
    fields: Collection[str] | None = ()
    stop_on_invalid: bool = False
    infers_row_order: bool = False
    role: str = ""
    source: str = ""
    folders: Mapping[str, str] = field(default_factory=dict)
    match_words: Mapping[str, int] = field(default_factory=dict)
    null_ids: tuple[str, ...] = ()
    cutoff: float = DEFAULT_THRESHOLD
    history: ReadHistory = field(default_factory=ReadHistory, repr=False, compare=False)

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise UsageError(f"--encoding {quoted(self.encoding)} is no text encoding; try cp1252 or utf-16") from None

    @classmethod
    def of_log(cls, options: Options, settings: Settings, notices: Notices) -> Self:
        """Build the context for the log. The gold's roles are checked too, so that a typo fails before any work."""
        LOGS.check(options.columns or {})
        GOLD.check(options.gold_columns or {})
        for repeated in options.repeated_flags:
            message = f"only the last value of {repeated} counts, though it was given more than once"
            notices.add(NoticeCode.OPTION_REPEATED, message)
        return cls(
            options.columns or {},
            options.encoding,
            settings.threshold is not None,
            options.kafka or {},
            notices,
            header=_names(options.header),
            sides=_sides(options.sides, "--sides"),
            fields=tuple(settings.limits),
            match_words=match_words(options.match_words or {}),
            null_ids=_names(options.null_ids),
            cutoff=settings.cutoff,
        )

    @classmethod
    def of_gold(cls, options: Options, notices: Notices) -> Self:
        """Build the context for the gold."""
        return cls(
            options.gold_columns or {},
            options.gold_encoding or options.encoding,
            notices=notices,
            header=_names(options.gold_header),
            match_words=match_words(options.match_words or {}),
            null_ids=_names(options.null_ids),
            sides=_sides(options.gold_sides, "--gold-sides") or _sides(options.sides, "--sides"),
        )

    def for_initial(self) -> Self:
        """Derive the context for --initial, to which only the roles of a cluster table apply."""
        columns = {role: name for role, name in self.columns.items() if role in _CLUSTER_ROLES}
        return replace(self, columns=columns, header=(), role="initial", history=ReadHistory())

    @property
    def is_utf8(self) -> bool:
        """Whether the text needs no decoding."""
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @property
    def is_unscored(self) -> bool:
        """Whether the user has said that the log has no scores."""
        return self.columns.get("score") == ""

    def wants(self, name: str) -> bool:
        """Whether a field of the records is to be read."""
        return self.fields is None or any(normalised(name) == normalised(wanted) for wanted in self.fields)

    def find_layout(self, catalogue: Catalogue, header: Sequence[str], fixed: bool = True) -> Layout | None:
        """Match a header to a layout, keeping only the wanted fields. Return None if none fits."""
        if not (layout := catalogue.match(header, self.columns, fixed, self.folders)):
            return None
        fields, right_fields = (
            {name: at for name, at in side.items() if self.wants(name)} for side in (layout.fields, layout.right_fields)
        )
        columns = {role: at for role, at in layout.columns.items() if role != "fields" or self.fields != ()}
        watched = layout.foreign_columns() if catalogue is LOGS or catalogue is GOLD else {}
        if self.columns.keys() >= {"match", "deleted"}:
            watched = {}
        return replace(layout, columns=columns, fields=fields, right_fields=right_fields, watched=watched)

    def report_layout(self, name: str, catalogue: Catalogue, layout: Layout, fixed: bool = True) -> None:
        """Record in `inputs` how an input is read, and add notices for guessed and suspect unused columns."""
        name = self.source or name
        known = layout.known
        columns = {role: layout.header[at].strip() for role, at in sorted(layout.columns.items(), key=lambda c: c[1])}
        read = () if catalogue is GOLD else (*layout.fields.values(), *layout.right_fields.values())
        ignored = tuple(column.strip() for at, column in layout.unused() if at not in read)
        layout_name = "events" if known.native and not fixed and catalogue is LOGS else known.name
        self.notices.describe_input(
            InputInfo(self.role or catalogue.role, name, layout_name, columns, ignored), merge=not fixed
        )
        if layout.guessed:
            self.notices.add(
                NoticeCode.GUESSED_COLUMN,
                f"{name}: the ids are taken from {quoted(columns[layout.guessed])}, the likeliest column. "
                f"Confirm or change that with {catalogue.flag} "
                f"{'left=NAME,right' if layout.guessed == 'left' else layout.guessed}=NAME",
            )
        if catalogue is not LOGS and catalogue is not GOLD:
            return
        if not known.native:
            self.notices.log_once(f"recognised the layout: {known.name}")
        self._warn_unused(name, catalogue, layout)

    def _warn_unused(self, name: str, catalogue: Catalogue, layout: Layout) -> None:
        """Add notices for the unused columns that are suspect by name, and start to check the others' values."""
        check = UnusedColumnCheck(name, catalogue.flag, self.columns, self.match_words)
        self.history.unused.setdefault(name, check).add_layout(layout, layout.suspect_columns("match"), self.notices)
        for noun, role in (("score", "score"), ("source", "left_source" if "left" in layout.columns else "source")):
            if role not in self.columns and (suspects := layout.suspect_columns(noun)):
                use = "left_source=NAME,right_source=NAME" if role == "left_source" else f"{role}=NAME"
                used = layout.header[layout.columns[role]].strip() if role in layout.columns else ""
                self.notices.add(
                    NoticeCode.UNUSED_COLUMN,
                    f"{name}: the column {quoted(suspects[0])} looks like a {noun}, but is not used. "
                    f"{catalogue.flag} {use} uses it. "
                    f"If it does not matter, add {catalogue.flag} {role}={used} to end this notice",
                    about=f"{role} in {name}",
                    revise=False,
                )

    def check_unused(self, chunk: Chunk) -> None:
        """Look at the values of a chunk's unused columns, and bring the notices about them up to date."""
        if chunk.unused and (check := self.history.unused.get(self.source or chunk.name)):
            check.check(chunk.unused, self.notices)
