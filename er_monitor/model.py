"""The data types that the layers share: events, batches, gold, and the other entries that change the engine."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]

DECISION, RECORD, DELETE, ASSIGNMENT = range(4)
NO_MATCH_GIVEN = -1

# Ids are trimmed, so a leading space keeps cluster labels apart from them in one table of names.
LABEL_PREFIX = " "

# The file that makes a folder a state folder.
JOURNAL_FILE = "journal.sqlite"
KEY_FILE = "digest.key"


@dataclass(frozen=True)
class Events:
    """Valid events, stored as columns. Every column has shape (number of events,)."""

    kind: Array  # uint8: DECISION, RECORD, DELETE or ASSIGNMENT
    left: pa.StringArray  # the record
    right: pa.StringArray  # a decision's other record, LABEL_PREFIX + an assignment's label, or ""
    score: Array  # float64, NaN where there is none
    match: Array  # int8: 1, 0 or NO_MATCH_GIVEN
    time: Array | None = None  # float64 seconds since the epoch, NaN where there is none
    segment: pa.StringArray | None = None  # null where there is none
    rule: pa.StringArray | None = None  # what made a decision; null where it is not known
    # Digests of each record's field values, as in `FieldDigests`. A null says nothing of that field.
    left_values: pa.StructArray | None = None
    right_values: pa.StructArray | None = None
    position: Array | None = None  # float64: the order that --columns position=NAME gives; NaN where there is none
    levels: pa.StructArray | None = None  # int8 by field: Splink's level of agreement, -1 if a value is empty
    unordered: Array | None = None  # bool: whether the row's place in the log says nothing of when it arrived

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items() if values is not None})

    def to_arrow(self) -> pa.Table:
        """Convert to an Arrow table of the columns that are present."""
        return pa.table({name: values for name, values in vars(self).items() if values is not None})

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        """Convert from a table that `to_arrow` made."""
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        for name in columns.keys() & {"time", "position"}:
            columns[name] = columns[name].fill_null(np.nan)
        if "unordered" in columns:
            columns["unordered"] = columns["unordered"].fill_null(False)
        return cls(**{k: np.asarray(v) if pa.types.is_primitive(v.type) else v for k, v in columns.items()})

    @classmethod
    def concatenate(cls, parts: "list[Events]") -> Self:
        """Concatenate events, in order. A column that only some parts have is null in the others."""
        return cls.from_arrow(pa.concat_tables([part.to_arrow() for part in parts], promote_options="permissive"))


_NO_IDS = pa.array([], pa.string())
NO_EVENTS = Events(np.zeros(0, np.uint8), _NO_IDS, _NO_IDS, np.zeros(0), np.zeros(0, np.int8))


@dataclass(frozen=True)
class InvalidEvent:
    """An event that failed validation, with its origin and the cause."""

    origin: str  # such as "log.csv, line 7"
    cause: str
    text: str = ""  # how the event began
    after: int = 0  # how many valid events of its batch came before it

    def __str__(self) -> str:
        return f"{self.origin}: {self.cause}"


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a log: the valid events, and the rows that were invalid or skipped."""

    events: Events = NO_EVENTS
    invalid: list[InvalidEvent] = field(default_factory=list)
    skipped: int = 0  # rows that are no events at all: tombstones, mappings other than equivalence
    invalid_unlisted: int = 0  # invalid events that an earlier run has reported already
    # Records' fields in the clear, which are never stored: the event's `row`, the `record`, and a struct of `fields`.
    fields: pa.Table | None = None

    @property
    def invalid_count(self) -> int:
        """The number of invalid events in this batch, listed or not."""
        return len(self.invalid) + self.invalid_unlisted


@dataclass(frozen=True)
class Gold:
    """Records labelled with their true entities. No record is listed twice."""

    records: pa.StringArray
    entity: Array  # int32 per record: an index into `names`
    names: pa.StringArray
    weight: Array | None = None  # float64 per entity, where the file gave weights

    def weights(self, sampling: str) -> Array:
        """Return each entity's sampling weight w, as float64 of shape (number of entities,)."""
        if self.weight is not None:
            return self.weight
        if sampling == "by-record":
            return 1 / np.bincount(self.entity, minlength=len(self.names))
        return np.ones(len(self.names))


@dataclass(frozen=True)
class PairGold:
    """Pairs labelled as matches or non-matches. They judge decisions, but say nothing of entities."""

    left: pa.StringArray
    right: pa.StringArray
    match: Array  # bool
    exhaustive: bool = False  # whether every pair that is not listed is a non-match
    from_answers: bool = False  # whether they are answers to questions, which label pairs but measure nothing as gold


@dataclass(frozen=True)
class Acknowledgement:
    """A user's statement that the cluster of this record is one true entity, or that an alert needs no action."""

    record: str
    # The cluster as the user saw it. None stands for the cluster as it is when this is applied.
    size: int | None = None
    ec: int | None = None
    threshold: float | None = None
    withdrawn: bool = False  # if so, this undoes the acknowledgement
    alert: str = ""  # the id of an alert of any kind, in place of `record`
    by: str = ""  # the name that the person gave
    at: float | None = None  # when, in seconds since the epoch


@dataclass(frozen=True)
class FieldDigests:
    """Digests of records' values in the fields that --one-per-entity limits. They do not make a record seen."""

    records: pa.StringArray
    digests: pa.StructArray  # a uint64 under each field's name; 0 for an empty value


@dataclass(frozen=True)
class EntityBound:
    """A lower bound from people's answers: a cluster that holds all these records holds at least so many entities."""

    records: tuple[str, ...]
    entities: int
    reason: str  # as the alert gives it; it names no record


@dataclass(frozen=True)
class EntityBounds:
    """All the lower bounds that follow from people's answers. It replaces those of the previous such entry."""

    all: tuple[EntityBound, ...] = ()


@dataclass(frozen=True)
class LimitCheck:
    """The result of checking one --min or --max-ed, which takes figures that the engine does not keep."""

    alert: str  # the fixed id of the limit's alert
    kind: str
    reasons: tuple[str, ...] = ()  # none if the limit is met
    severity: float = 0.0  # an acknowledgement ends when this has grown by half


@dataclass(frozen=True)
class SuspectAnswers:
    """Answers about far-apart members of suspects. See `core/detector/suspect_answers.py`."""

    members: tuple[tuple[str, ...], ...] = ()  # the members that are asked about, for each cluster
    sizes: tuple[int, ...] = ()  # the size of each cluster when they were chosen
    answers: tuple[tuple[str, str, str], ...] = ()  # two ids, and yes, no or unsure; or "" to undo an answer
    from_sheets: bool = False  # if so, it replaces the previous such entry; otherwise it adds to those of the page
    by: str = ""
    at: float | None = None


@dataclass(frozen=True)
class KeptApart:
    """All the pairs of --keep-apart. It replaces the previous such entry."""

    left: tuple[str, ...] = ()
    right: tuple[str, ...] = ()


@dataclass(frozen=True)
class RecordCoverage:
    """How many rows of the table of records have reached the log. The rest is given only if that share has fallen."""

    listed: int
    seen: int
    first_row: int = 0  # earlier rows were not judged
    since: int | None = None  # the position at which the fall began
    since_time: float | None = None
    share_before: float = 0.0
    share_after: float = 0.0
    passed_over: int = 0  # rows since then that are not in the log, though later ones are


@dataclass(frozen=True)
class FieldAgreement:
    """How the records' fields agree in a sample of pairs from before a loss of matches, and in one from after."""

    alert: str  # its id
    fields: tuple[str, ...]
    before: tuple[int, ...]  # for each field in turn: the pairs, those that agree, and those with an empty value
    after: tuple[int, ...]


@dataclass(frozen=True)
class RunOutcome:
    """How the latest run of `watch --runs` compares with its baseline. It names no record and no field value.

    Attributes:
        run: The run's number.
        reasons: Why it is a regression, as clauses for a reader. There is none if it passed.
        causes: The kind, name, and figures before and after of each cause of lost merges.
    """

    run: int
    reasons: tuple[str, ...] = ()
    causes: tuple[tuple[str, str | None, float | None, float], ...] = ()


# Anything that changes the engine. A journal is a sequence of entries.
Entry = (
    Batch
    | Gold
    | PairGold
    | LimitCheck
    | Acknowledgement
    | FieldDigests
    | EntityBounds
    | SuspectAnswers
    | KeptApart
    | RecordCoverage
    | FieldAgreement
    | RunOutcome
)
