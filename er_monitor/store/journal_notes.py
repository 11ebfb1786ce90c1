"""The notes of a journal: the small state, besides the engine's, that a live monitor needs after a restart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from er_monitor.json_conversion import Json, to_json
from er_monitor.notices import InputInfo, Notice, NoticeCode

INPUTS_KEPT = 20

# These notices describe damage that stays in the clusters. Any other is about one run, and ends with it.
LASTING_CODES = (NoticeCode.NO_SCORES, NoticeCode.READING_CHANGED)

# The stored key of each field of `Notes`. They are part of the journal's format.
_KEYS = {
    "source_addresses": "sources",
    "read_options": "reading",
    "recent_invalid": "recent",
    "fields_met": "fields_met",
    "gold_digest": "gold",
    "answers_digest": "answers",
    "records_stamp": "records",
    "evidence_digest": "findings",
    "records_columns": "records_columns",
    "key_digest": "key_digest",
    "checks_digest": "suspect_answers",
    "kept_apart_digest": "kept_apart",
    "posts_scored": "posts_scored",
    "posts_refused": "posts_refused",
    "opened_times": "opened_times",
    "runs": "runs",
}
# These fields have a stored key for each source: the prefix, and then the source's key.
_PREFIXES = {"bookmarks": "bookmark ", "event_counts": "events "}
_NOTICES_KEY = "told"


@dataclass(frozen=True)
class StoredNotices:
    """Input warnings and column mappings, saved in the journal so that they survive a restart."""

    notices: tuple[Notice, ...] = ()
    inputs: tuple[InputInfo, ...] = ()

    @classmethod
    def from_json(cls, notices: Sequence[Json] = (), inputs: Sequence[Json] = ()) -> Self:
        """Rebuild them from the two lists that `lasting_json` returns."""
        infos = (replace(InputInfo(**each), ignored_columns=tuple(each["ignored_columns"])) for each in inputs)
        return cls(tuple(Notice(NoticeCode(each["code"]), each["message"]) for each in notices), tuple(infos))

    def lasting_json(self) -> Json:
        """Return, as JSON, the part that should survive a restart."""
        lasting = [notice for notice in self.notices if notice.code in LASTING_CODES]
        return to_json({"notices": lasting, "inputs": [vars(each) for each in self.inputs[:INPUTS_KEPT]]})

    def updated(self, notices: Sequence[Notice], inputs: Iterable[InputInfo]) -> "StoredNotices":
        """Return a copy in which a later run's notices and inputs replace those with the same code or role."""
        inputs = tuple(inputs)
        codes = {notice.code for notice in notices}
        roles = {info.role for info in inputs}
        order = list(dict.fromkeys(info.role for info in (*self.inputs, *inputs)))
        merged = (*(info for info in self.inputs if info.role not in roles), *inputs)
        return StoredNotices(
            (*(notice for notice in self.notices if notice.code not in codes), *notices),
            tuple(sorted(merged, key=lambda info: order.index(info.role))),
        )


@dataclass(frozen=True)
class Notes:
    """State that is stored in the same transaction as an entry, so that the two always agree.

    Attributes:
        source_addresses: The address of each source, by its key.
        bookmarks: How far each source has been read, by its key.
        event_counts: How many valid events each source has given, by its key.
        read_options: The options that say how rows are read. None in format 1, or if they never worked.
        recent_invalid: The fields of the `InvalidRate` of the latest events.
        notices: The lasting notices, and how each input was read.
        fields_met: The fields of --one-per-entity that have had a value.
        gold_digest: A digest of the gold file that was journalled last.
        answers_digest: A digest of the answers that were added to that gold.
        records_stamp: Identifies the version of --records whose values were journalled last.
        evidence_digest: A digest of the answers on which the journalled evidence of over-merging rests.
        records_columns: The columns of that version of --records in which the declared limits found values.
        checks_digest: A digest of the sheets' answers about suspects that were journalled last.
        kept_apart_digest: A digest of the pairs of --keep-apart that were journalled last.
        key_digest: A digest of the file `digest.key` with which field values were hashed.
        runs: The runs that `watch --runs` keeps, as `RunNotes` gives them. None for any other monitor.
        posts_scored: Whether a posted decision has had a score.
        posts_refused: How many posts were refused since the last one that was taken.
        opened_times: When each of the latest alerts opened, by its id, in seconds since the epoch.
    """

    source_addresses: Mapping[str, str] = field(default_factory=dict)
    bookmarks: Mapping[str, Json] = field(default_factory=dict)
    event_counts: Mapping[str, int] = field(default_factory=dict)
    read_options: Json | None = None
    recent_invalid: Sequence[int] = ()
    notices: StoredNotices = StoredNotices()
    fields_met: Sequence[str] = ()
    gold_digest: str | None = None
    answers_digest: str | None = None
    records_stamp: str | None = None
    evidence_digest: str | None = None
    records_columns: Sequence[str] = ()
    checks_digest: str | None = None
    kept_apart_digest: str | None = None
    key_digest: str | None = None
    runs: Json | None = None
    posts_scored: bool = False
    posts_refused: int = 0
    opened_times: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_stored(cls, stored: Json) -> Self:
        """Build the notes from the rows of the journal's `notes` table, as JSON values by key."""
        values = {name: stored[key] for name, key in _KEYS.items() if key in stored}
        for name, prefix in _PREFIXES.items():
            values[name] = {key.removeprefix(prefix): value for key, value in stored.items() if key.startswith(prefix)}
        return cls(**values, notices=StoredNotices.from_json(**stored.get(_NOTICES_KEY, {})))

    def to_stored(self) -> Json:
        """Return the JSON value of each stored key."""
        values = vars(self)
        stored = {key: values[name] for name, key in _KEYS.items()}
        for name, prefix in _PREFIXES.items():
            stored |= {prefix + source: value for source, value in values[name].items()}
        return stored | {_NOTICES_KEY: self.notices.lasting_json()}
