"""The keyword arguments of each API function, typed for editors and type checkers.

`python -m tests.generate_keywords` writes this file from `options.py`. Do not edit it.
Text is always allowed, and is parsed as on the command line.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict


class _Reading(TypedDict, total=False):
    unseen: str | None
    """What to do with gold records that the log lacks."""
    window: int | str | None
    """The number of judged decisions in the rolling AUC."""
    max_ec: int | str | None
    """Confirm a cluster with N or more gold entities."""
    max_size: int | str | None
    """Suspect any cluster of more than N records."""
    duplicate_free: Sequence[str] | str | None
    """A source that holds no entity twice."""
    one_per_entity: Sequence[str] | str | None
    """An entity has at most N (or 1) values of this field."""
    disable_rule: Sequence[str] | str | None
    """Switch off a rule: one of many-entities, never-compared, hub, known-foreign, far-off-tail, contradicted,
    score-drift."""
    columns: Mapping[str, str] | str | None
    """The log's columns, such as left=id1,right=id2,score=p."""
    sides: Sequence[str] | str | None
    """Left and right number two tables, which get these names."""
    header: Sequence[str] | str | None
    """The file has no header, and these are its columns."""
    encoding: str | None
    """The encoding of text files."""
    initial: Any
    """A table of clusters to start from."""
    gold_columns: Mapping[str, str] | str | None
    """The gold's columns, such as record=id,entity=person."""
    gold_encoding: str | None
    """The gold's encoding, where it differs from --encoding."""
    gold_sides: Sequence[str] | str | None
    """The two tables of pair gold, where they differ from --sides."""
    gold_header: Sequence[str] | str | None
    """The gold has no header, and these are its columns."""
    records: Any
    """A table of each record's fields."""
    record_columns: Mapping[str, str] | str | None
    """The id columns, such as record=id,source=system."""
    config: str | PathLike[str] | None
    """A file of options, and of Kafka's security settings."""
    kafka: Mapping[str, Any] | None
    """Kafka's settings, as in the config file."""


class _ReadingWithGold(_Reading, total=False):
    threshold: float | str | None
    """Accept scores from T up (default 0.5)."""
    sampling: str | None
    """How the gold was made."""
    gold: Any
    """Records with their true entities, or labelled pairs."""


class _ReadingFinishedLogs(_ReadingWithGold, total=False):
    until: int | str | None
    """Stop at this event, or before the first one after this time."""
    on_invalid: str | None
    """Whether an invalid event stops the run or is skipped."""
    acknowledge: Sequence[str] | str | None
    """This record's cluster is one true entity."""
    json: bool | str | None
    """Print one JSON object."""


class AuditKeywords(_Reading, total=False):
    until: int | str | None
    """Stop at this event, or before the first one after this time."""
    on_invalid: str | None
    """Whether an invalid event stops the run or is skipped."""
    answers: Any
    """A sheet from `questions`, filled in."""
    by: str | None
    """Report accuracy for each value of this field."""
    acknowledge: Sequence[str] | str | None
    """This record's cluster is one true entity."""
    json: bool | str | None
    """Print one JSON object."""
    out: str | PathLike[str] | None
    """Write report.html and the data behind it."""
    openmetrics: bool | str | None
    """With --out, also write metrics that promtool can backfill."""
    spark: str | None
    """Run on Spark, such as local[*] or yarn."""
    fail_on_alert: bool | str | None
    """Exit 1 unless the verdict is ok and no alert is open."""


class ExplainKeywords(_ReadingFinishedLogs, total=False):
    answers: Any
    """A sheet from `questions`, filled in."""
    out: str | PathLike[str] | None
    """Write report.html and the data behind it."""
    write_repair: str | PathLike[str] | None
    """Write a repair as events."""
    repair: int | str | None
    """Which repair to write (default: the recommended one)."""


class SweepKeywords(_ReadingFinishedLogs, total=False):
    out: str | PathLike[str] | None
    """Write report.html and the data behind it."""


class StabilityKeywords(_ReadingFinishedLogs, total=False):
    out: str | PathLike[str] | None
    """Write report.html and the data behind it."""


class DiffKeywords(_ReadingFinishedLogs, total=False):
    answers: Any
    """A sheet from `questions`, filled in."""
    out: str | PathLike[str] | None
    """Write report.html and the data behind it."""
    fail_on_regression: bool | str | None
    """Exit 1 if AFTER is worse, or lacks most of the records."""
    fail_on_alert: bool | str | None
    """Exit 1 if AFTER is worse, or lacks most of the records."""


class TrendKeywords(_ReadingFinishedLogs, total=False):
    out: str | PathLike[str] | None
    """Write report.html and the data behind it."""


class SampleKeywords(_ReadingFinishedLogs, total=False):
    out: str | PathLike[str] | None
    """The sheet to write (default: standard output)."""


class QuestionsKeywords(_ReadingFinishedLogs, total=False):
    by: str | None
    """Report accuracy for each value of this field."""
    against_threshold: float | str | None
    """The threshold of BEFORE, where it differs."""
    out: str | PathLike[str] | None
    """The sheet to write (default: standard output)."""


class WatchKeywords(_ReadingWithGold, total=False):
    answers: Any
    """A sheet from `questions`, filled in."""
    listen: str | None
    """The address to serve on."""
    state: str | PathLike[str] | None
    """Keep a journal here, and resume from it."""
    accept_data_loss: bool | str | None
    """Go on past Kafka offsets that are gone, and clear the notices of lost or doubled events."""
    notify: Sequence[str] | str | None
    """Send alert changes there, in Apprise's forms."""
    notify_ids: bool | str | None
    """Name a record in each notification."""
    public_url: str | None
    """Where readers of a notification reach the page."""
    keep_events: int | str | None
    """Keep the history of the last N events; compact what is older."""
    keep: float | str | None
    """Keep this much history, such as 30d or 12h; compact what is older."""


class DemoKeywords(TypedDict, total=False):
    listen: str | None
    """The address to serve on."""
    seed: int | str | None
    """The same seed gives the same draw."""
    duration: float | str | None
    """How long the simulated pipeline runs."""
    write_log: str | PathLike[str] | None
    """Write the log, in place of watching it."""
    write_records: str | PathLike[str] | None
    """Write the records' fields."""
    write_gold: str | PathLike[str] | None
    """Write the gold, which suits --sampling entities."""
    produce: str | None
    """Send the log to Kafka, in place of watching it."""


class ReviewKeywords(TypedDict, total=False):
    encoding: str | None
    """The encoding of text files."""
    records: Any
    """A table of each record's fields."""
    record_columns: Mapping[str, str] | str | None
    """The id columns, such as record=id,source=system."""
    listen: str | None
    """The address to serve on."""


class CompactKeywords(TypedDict, total=False):
    keep_events: int | str | None
    """Keep the history of the last N events; compact what is older."""
    keep: float | str | None
    """Keep this much history, such as 30d or 12h; compact what is older."""


class MonitorKeywords(_Reading, total=False):
    threshold: float | str | None
    """Accept scores from T up (default 0.5)."""
    sampling: str | None
    """How the gold was made."""
    on_invalid: str | None
    """Whether an invalid event stops the run or is skipped."""
    by: str | None
    """Report accuracy for each value of this field."""
