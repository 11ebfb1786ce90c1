"""The declaration of every option. Flags, config keys, environment variables and keywords all derive from it.

After a change here, run `python -m tests.generate_keywords`, which rewrites the types in `api_keyword_types.py`.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from er_monitor.errors import UsageError, quoted

DEFAULT_THRESHOLD = 0.5
MAX_WINDOW = 10_000_000
MAX_DUPLICATE_FREE_SOURCES = 16
MAX_LIMITED_FIELDS = 16

OFFLINE_COMMANDS = (
    "replay",
    "explain",
    "sweep",
    "stability",
    "diff",
    "trend",
    "sample",
    "questions",
)  # they read a finished log
LOG_COMMANDS = ("watch", *OFFLINE_COMMANDS)
# The headings of the advanced options in --help.
LOG = "reading the log"
GOLD = "labels and accuracy"
RECORDS = "the records"
BLACK_HOLES = "black holes"
OTHER = "other"
HELP_TOPICS = (LOG, GOLD, RECORDS, BLACK_HOLES, OTHER)

# The options of `replay` that need the end of a log, and which a Monitor therefore refuses.
NEED_AN_END = frozenset(("until", "acknowledge", "answers", "out", "openmetrics", "fail_on_alert", "json", "spark"))

MEASURES = tuple(f"{kind}_{name}" for kind in ("pair", "bcubed") for name in ("precision", "recall", "f1"))
MINIMUM_MEASURES = (*MEASURES, "match_rate")

# The rules that --disable-rule can switch off.
RULES = (
    "many-entities",
    "never-compared",
    "hub",
    "known-foreign",
    "far-off-tail",
    "contradicted",
    "score-drift",
    "lost-matches",
)


@dataclass(frozen=True)
class OptionDeclaration:
    """The help text, parser and commands of one option. One with no `metavar` and no `choices` is a switch."""

    help: str
    metavar: str | None = None
    parse: Callable[[str], Any] = str
    choices: tuple[str, ...] | None = None
    commands: tuple[str, ...] = LOG_COMMANDS
    group: str = OTHER  # its heading in --help
    repeatable: bool = False  # if so, `parse` gives a list; with `str`, the flag takes many values at once
    appends: bool = False  # repeatable on the command line, while Python passes any value as it is
    several: bool = False  # if so, a repeated flag gives a list of paths, which replaces any in the config file
    path: bool = False  # if so, a config file's value is relative to that file
    flags: tuple[str, ...] = ()  # where the flag is not the field's name

    @property
    def is_switch(self) -> bool:
        """Whether its flag takes no value."""
        return not self.metavar and not self.choices

    @property
    def accumulates(self) -> bool:
        """Whether giving it again adds a value."""
        return self.repeatable or self.appends

    def checked(self, name: str, value: Any) -> Any:
        """Return the value, normalised to one of `choices` if there are any. Raise `UsageError` if it is none."""
        if not self.choices or (value is None and name == "row_order"):
            return value
        if (spelled := str(value).strip().lower().replace("_", "-")) not in self.choices:
            raise UsageError(f"{flag(name)} must be one of {', '.join(self.choices)}, not {quoted(value)}")
        return spelled


def _option(default: Any, *described: Any, secret: bool = False, **details: Any) -> Any:
    return field(default=default, repr=not secret, metadata={"declaration": OptionDeclaration(*described, **details)})


def _roles(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in text.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise UsageError("expected ROLE=NAME,ROLE=NAME")
    return {role.strip().lower(): name for role, _, name in pairs}


def _words(text: str) -> dict[str, str]:
    return {word: meaning for word, _, meaning in (part.rpartition("=") for part in text.split(","))}


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise UsageError("expected numbers with commas between them") from None


def _seconds(text: str) -> float:
    units = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
    if not re.fullmatch(r"(\d+(\.\d+)?[smhdw])+", text := text.lower().replace(" ", "")):
        raise UsageError("expected a duration in s, m, h, d or w, such as 30d or 1h30m")
    return sum(float(count) * units[unit] for count, unit in re.findall(r"([\d.]+)(\w)", text))


def _names(text: str) -> list[str]:
    return text.split(",")


def _minimum(text: str) -> tuple[str, float]:
    measure, _, number = text.lower().partition("=")
    measure = measure.strip().replace("-", "_")
    if measure not in MINIMUM_MEASURES:
        raise UsageError(f"--min takes MEASURE=VALUE, for one of {', '.join(MINIMUM_MEASURES)}; not {quoted(text)}")
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise UsageError(f"--min takes a value from 0 to 1, such as {measure}=0.8; not {quoted(text)}")
    return measure, value


def _one(text: str) -> list[str]:
    return [text]


@dataclass(frozen=True)
class Settings:
    """The options that decide results. With the events and the gold, they determine every figure."""

    threshold: float | None = _option(
        None, "a pair is a match if its score is T or more (default 0.5)", "T", float, group=LOG
    )
    sampling: str = _option(
        "partial",
        "how you chose the gold records: partial (no promise), entities (random entities, each with all its "
        "records), or by-record (random records, each with its whole entity). The last two allow estimates",
        choices=("partial", "entities", "by-record"),
        group=GOLD,
    )
    unseen: str = _option(
        "singleton",
        "how to count a gold record that the log never names: singleton (the matcher missed it), "
        "or ignore (the matcher was not given it)",
        choices=("singleton", "ignore"),
        group=GOLD,
    )
    window: int = _option(10_000, "the number of judged decisions in the rolling AUC", "N", int, group=GOLD)
    min: tuple[str, ...] = _option(
        (),
        "alert while a measure is under this value, such as pair_recall=0.8 or match_rate=0.3",
        "MEASURE=VALUE",
        _names,
        commands=("watch", "replay"),
        group=GOLD,
        repeatable=True,
    )
    max_ed: int | None = _option(
        None,
        "alert while a gold entity is split over N or more clusters (its Entity Distribution, ED)",
        "N",
        int,
        commands=("watch", "replay"),
        group=GOLD,
    )
    max_ec: int = _option(
        5,
        "alert on a cluster that holds N or more gold entities (its Entity Composition, EC)",
        "N",
        int,
        group=BLACK_HOLES,
    )
    max_size: int | None = _option(None, "alert on any cluster of more than N records", "N", int, group=BLACK_HOLES)
    duplicate_free: tuple[str, ...] = _option(
        (),
        "alert on a cluster with two records from this source, which holds no entity twice",
        "SOURCE",
        _names,
        group=BLACK_HOLES,
        repeatable=True,
    )
    one_per_entity: tuple[str, ...] = _option(
        (),
        "alert on a cluster with more than N (default 1) different values of this field",
        "FIELD[=N]",
        _names,
        group=BLACK_HOLES,
        repeatable=True,
    )
    row_order: str | None = _option(
        None,
        "whether rows are in order of time; with none, no drift or lost matches are sought "
        "(default: arrival, but none for a finished table from a batch tool that has no times)",
        choices=("arrival", "none"),
        group=LOG,
    )
    disable_rule: tuple[str, ...] = _option(
        (),
        f"switch off a rule: one of {', '.join(RULES)}",
        "RULE",
        _names,
        choices=RULES,
        group=BLACK_HOLES,
        repeatable=True,
    )

    def __post_init__(self) -> None:
        for name, declared in declarations(type(self)).items():
            value = getattr(self, name)
            if declared.repeatable:
                if isinstance(value, Mapping):
                    value = [f"{key}={each}" for key, each in value.items()]
                many = isinstance(value, Iterable) and not isinstance(value, str)
                value = tuple(declared.checked(name, each) for each in (value if many else [value]))
            elif declared.parse is _names and isinstance(value, str):
                value = _names(value)
            else:
                value = declared.checked(name, value)
            object.__setattr__(self, name, value)
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise UsageError("--threshold must be a finite number")
        if not 1 <= self.window <= MAX_WINDOW:
            raise UsageError(f"--window must be from 1 to {MAX_WINDOW:,}")
        if not 2 <= self.max_ec < 2**31:
            raise UsageError("--max-ec must be 2 or more, and under 2^31")
        if self.max_size is not None and not 1 <= self.max_size < 2**31:
            raise UsageError("--max-size must be 1 or more, and under 2^31")
        if len(self.duplicate_free) > MAX_DUPLICATE_FREE_SOURCES:
            raise UsageError(f"--duplicate-free takes at most {MAX_DUPLICATE_FREE_SOURCES} sources")
        if len(self.limits) > MAX_LIMITED_FIELDS:
            raise UsageError(f"--one-per-entity takes at most {MAX_LIMITED_FIELDS} fields")
        if self.max_ed is not None and self.max_ed < 2:
            raise UsageError("--max-ed must be 2 or more")
        for minimum in self.min:
            _minimum(minimum)

    @property
    def minimums(self) -> dict[str, float]:
        """The values of --min, by measure. A minimum of 0 asks for nothing, and is left out."""
        return {measure: value for measure, value in dict(map(_minimum, self.min)).items() if value}

    @property
    def limits(self) -> dict[str, int]:
        """The most distinct values that an entity can have, by the field's name in lower case."""
        limits = {}
        for declared in self.one_per_entity:
            name, equals, most = (part.strip() for part in declared.partition("="))
            if not name or (equals and not (most.isdecimal() and len(most) < 10 and int(most) > 0)):
                raise UsageError(f"--one-per-entity takes FIELD or FIELD=N, with N from 1, not {quoted(declared)}")
            limits[name.lower()] = int(most or 1)
        return limits

    @property
    def cutoff(self) -> float:
        """The score from which a decision with no `match` is accepted."""
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold

    @property
    def complete_gold(self) -> bool:
        """Whether gold promises to list every record of each of its entities."""
        return self.sampling != "partial"


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """Every option of every command. Build an instance with `of`, which records the options that the user gave.

    Attributes:
        given: The names of the options that were set, and so are not defaults.
    """

    given: frozenset[str] = frozenset()
    repeated_flags: tuple[str, ...] = ()  # those that the command line gave several values, of which the last counts
    kafka: Mapping[str, Any] | None = field(default=None, repr=False)  # the config file's table, which holds secrets

    columns: Mapping[str, str] | None = _option(
        None, "the log's columns, such as left=id1,right=id2,score=p", "ROLE=NAME,...", _roles, group=LOG
    )
    sides: Sequence[str] | None = _option(
        None, "left and right are ids in two different tables, so name them A:id and B:id", "A,B", _names, group=LOG
    )
    header: Sequence[str] | None = _option(
        None, "the file has no header, and these are its columns", "NAME,...", _names, group=LOG
    )
    match_words: Mapping[str, str] | None = _option(
        None,
        "what other words in a match column mean, here and in the gold",
        "WORD=yes|no|unsure,...",
        _words,
        group=LOG,
    )
    null_ids: Sequence[str] | None = _option(
        None, "ids that stand for no record, such as NA, here and in the gold", "WORD,...", _names, group=LOG
    )
    encoding: str = _option(
        "utf-8", "the encoding of text files", "NAME", commands=(*LOG_COMMANDS, "review"), group=LOG
    )
    initial: Any = _option(None, "a table of clusters to start from", "FILE", group=LOG, path=True)
    until: int | str | None = _option(
        None,
        "stop at this event, or before the first one after this time",
        "POSITION_OR_TIME",
        commands=OFFLINE_COMMANDS,
        group=LOG,
    )
    on_invalid: str = _option(
        "stop",
        "whether an invalid event stops the run or is skipped",
        choices=("stop", "skip"),
        commands=OFFLINE_COMMANDS,
        group=LOG,
    )
    gold: Any = _option(
        None,
        "the known truth: records with their true entities, or labelled pairs",
        "FILE",
        group=GOLD,
        path=True,
        several=True,
    )
    gold_columns: Mapping[str, str] | None = _option(
        None, "the gold's columns, such as record=id,entity=person", "ROLE=NAME,...", _roles, group=GOLD
    )
    gold_encoding: str | None = _option(
        None, "the gold's encoding, where it differs from --encoding", "NAME", group=GOLD
    )
    gold_sides: Sequence[str] | None = _option(
        None, "the two tables of pair gold, where they differ from --sides", "A,B", _names, group=GOLD
    )
    gold_header: Sequence[str] | None = _option(
        None, "the gold has no header, and these are its columns", "NAME,...", _names, group=GOLD
    )
    answers: Any = _option(
        None,
        "a sheet from the questions command, with its answers",
        "FILE.csv",
        _one,
        commands=("watch", "replay", "explain", "diff", "sweep", "questions"),
        group=GOLD,
        appends=True,
        path=True,
    )
    records: Any = _option(
        None,
        "a table of each record's fields, which lets er-monitor name causes",
        "TABLE",
        commands=(*LOG_COMMANDS, "review"),
        group=RECORDS,
        path=True,
        several=True,
    )
    record_columns: Mapping[str, str] | None = _option(
        None,
        "the id columns, such as record=id,source=system",
        "ROLE=NAME,...",
        _roles,
        commands=(*LOG_COMMANDS, "review"),
        group=RECORDS,
    )
    group_by: str | None = _option(
        None, "report accuracy for each value of this field", "FIELD", commands=("replay", "questions"), flags=("--by",)
    )
    keep_apart: Any = _option(
        None,
        "alert on a cluster that joins one of these pairs, which a person has ruled to be different",
        "FILE",
        commands=LOG_COMMANDS,
        group=BLACK_HOLES,
        path=True,
    )
    acknowledge: tuple[str, ...] = _option(
        (),
        "silence the alert on this record's cluster, because it is one true entity",
        "ID",
        _one,
        commands=OFFLINE_COMMANDS,
        group=BLACK_HOLES,
        repeatable=True,
    )

    config: str | None = _option(None, "a file of options, and of Kafka's security settings", "FILE.toml")
    json: bool = _option(False, "print the result as one JSON object", commands=OFFLINE_COMMANDS)
    out: str | None = _option(
        None,
        "write report.html and the data behind it into this folder",
        "DIR",
        commands=("replay", "explain", "sweep", "stability", "diff", "trend"),
        path=True,
    )
    listen: str = _option(
        "127.0.0.1:9464", "the address to serve on", "HOST:PORT", commands=("demo", "watch", "review")
    )
    seed: int = _option(0, "the same seed gives the same draw", "N", int, commands=("demo", "sample", "questions"))

    duration: float | None = _option(
        None,
        "run the simulated pipeline for this long, and then stop (default: 60, and on a terminal keep serving)",
        "SECONDS",
        float,
        commands=("demo",),
    )
    write_log: str | None = _option(None, "write the log, in place of watching it", "FILE.jsonl", commands=("demo",))
    write_records: str | None = _option(None, "write the records' fields", "FILE.csv", commands=("demo",))
    write_gold: str | None = _option(
        None, "write the gold, which suits --sampling entities", "FILE.csv", commands=("demo",)
    )
    produce: str | None = _option(
        None, "send the log to Kafka, in place of watching it", "kafka://HOST:PORT/TOPIC", commands=("demo",)
    )

    state: str | None = _option(
        None,
        "store what was read in this folder, and resume from it after a restart",
        "DIR",
        commands=("watch",),
        path=True,
    )
    accept_data_loss: bool = _option(
        False,
        "go on past Kafka offsets that are gone, and clear the notices of lost or doubled events",
        commands=("watch",),
    )
    notify: tuple[str, ...] = _option(
        (),
        "send alerts to this chat room, pager or webhook, given as an Apprise URL",
        "URL",
        _one,
        commands=("watch",),
        repeatable=True,
        secret=True,
    )
    notify_ids: bool = _option(False, "name a record in each notification", commands=("watch",))
    public_url: str | None = _option(
        None, "the address of the live page, for the links in notifications", "URL", commands=("watch",)
    )
    keep_events: int | None = _option(
        None, "keep the history of the last N events; compact what is older", "N", int, commands=("watch", "compact")
    )
    keep: float | None = _option(
        None,
        "keep this much history, such as 30d or 12h; compact what is older",
        "DURATION",
        _seconds,
        commands=("watch", "compact"),
    )
    forgotten: tuple[str, ...] = _option(
        (), "the ids to erase", "ID...", commands=("forget",), repeatable=True, flags=("--record",)
    )

    openmetrics: bool = _option(
        False, "with --out, also write metrics that promtool can backfill", commands=("replay",)
    )
    spark: str | None = _option(None, "run on Spark, such as local[*] or yarn", "MASTER", commands=("replay",))
    fail_on_alert: bool = _option(False, "exit 1 unless the verdict is ok and no alert is open", commands=("replay",))

    record: str | None = _option(None, "any member of the cluster (required)", "ID", commands=("explain",))
    write_repair: str | None = _option(None, "write a repair as events", "FILE.jsonl", commands=("explain",))
    repair: int | None = _option(
        None, "which repair to write (default: the recommended one)", "N", int, commands=("explain",)
    )

    at: Sequence[float] | None = _option(
        None, "the thresholds to try (default: about 100)", "T,T,...", _numbers, commands=("sweep",)
    )

    by: str = _option(
        "file",
        "what counts as one data set: a file of the folder, a segment of the log, or a window of it",
        choices=("file", "segment", "window"),
        commands=("stability",),
    )
    tolerance: float = _option(
        0.01, "the share of the best F that a relaxed threshold may lose", "SHARE", float, commands=("stability",)
    )

    after_threshold: float | None = _option(
        None, "the threshold of AFTER, where it differs", "T", float, commands=("diff",)
    )
    fail_on_regression: bool = _option(
        False,
        "exit 1 if AFTER is worse, lacks most of the records, or loses over a tenth of the merges",
        commands=("diff",),
        flags=("--fail-on-regression", "--fail-on-alert"),
    )
    fail_on_unknown: bool = _option(False, "exit 1 if the release verdict is unknown", commands=("diff",))
    runs: bool = _option(
        False, "SOURCE is a folder of whole runs, each of which replaces the one before", commands=("watch",)
    )
    gate: Mapping[str, float] | Sequence[str] | None = _option(
        None,
        "judge a run by this measure alone, with the loss that you allow, such as pair_f1=0.01 or lost_merges=0.05",
        "MEASURE=TOLERANCE",
        _names,
        commands=("diff", "watch"),
        appends=True,
    )

    about: str = _option(
        "precision",
        "what to find out: how many joined pairs are true, which suspects are black holes, or what was missed",
        choices=("precision", "suspects", "recall"),
        commands=("questions",),
    )
    against: Any = _option(None, "ask about what changed since this run", "BEFORE", commands=("questions",), path=True)
    against_threshold: float | None = _option(
        None, "the threshold of BEFORE, where it differs", "T", float, commands=("questions",)
    )
    size: int = _option(
        200, "how many questions, or records to label, to draw", "N", int, commands=("sample", "questions")
    )
    sheet: str | None = _option(
        None,
        "the sheet to write (default: standard output)",
        "FILE.csv",
        commands=("sample", "questions"),
        path=True,
        flags=("--out",),
    )

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Build options from the given values. None means that an option is not given."""
        return cls().with_values(**given)

    def with_values(self, **given: Any) -> Self:
        """Return a copy with these values set. None leaves an option as it is."""
        given = {name: value for name, value in given.items() if value is not None}
        return replace(self, **given, given=self.given | given.keys())

    def settings(self, stored: Settings | None = None) -> Settings:
        """Return the options that decide results. One that was not given keeps its value from `stored`, if any."""
        given = {name: getattr(self, name) for name in declarations(Settings) if name in self.given}
        return Settings(**asdict(stored or Settings()) | given)

    def for_any_scores(self) -> Self:
        """Return a copy that accepts scores outside [0, 1], for commands that apply no threshold."""
        return self.with_values(threshold=self.cutoff)


def declarations(kind: type[Settings] = Options) -> dict[str, OptionDeclaration]:
    """Map the field names of `Settings` or `Options` to their declarations."""
    return {each.name: each.metadata["declaration"] for each in fields(kind) if each.metadata}


def flag(name: str) -> str:
    """Return the command-line flag for an option's field name."""
    return "--" + name.replace("_", "-")


def each_given(value: Any) -> list[Any]:
    """Return the value of an option that takes one input or several, as a list."""
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]
