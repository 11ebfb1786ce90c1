"""The keyword arguments of each API function, typed for editors and type checkers.

`python -m tests.generate_keywords` writes this file from `options.py`. Do not edit it.
Text is always allowed, and is parsed as on the command line.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict


class _Reading(TypedDict, total=False):
    unseen: str | None
    """How to count a gold record that the log never names: singleton (the matcher missed it), or ignore (the
    matcher was not given it)."""
    window: int | str | None
    """The number of judged decisions in the rolling AUC."""
    max_ec: int | str | None
    """Alert on a cluster that holds N or more gold entities (its Entity Composition, EC)."""
    max_size: int | str | None
    """Alert on any cluster of more than N records."""
    duplicate_free: Sequence[str] | str | None
    """Alert on a cluster with two records from this source, which holds no entity twice."""
    one_per_entity: Sequence[str] | str | None
    """Alert on a cluster with more than N (default 1) different values of this field."""
    row_order: str | None
    """Whether rows are in order of time; with none, no drift or lost matches are sought (default: arrival, but
    none for a finished table from a batch tool that has no times)."""
    disable_rule: Sequence[str] | str | None
    """Switch off a rule: one of many-entities, never-compared, hub, known-foreign, far-off-tail, contradicted,
    score-drift, lost-matches."""
    columns: Mapping[str, str] | str | None
    """The log's columns, such as left=id1,right=id2,score=p."""
    sides: Sequence[str] | str | None
    """Left and right are ids in two different tables, so name them A:id and B:id."""
    header: Sequence[str] | str | None
    """The file has no header, and these are its columns."""
    match_words: Mapping[str, str] | str | None
    """What other words in a match column mean, here and in the gold."""
    null_ids: Sequence[str] | str | None
    """Ids that stand for no record, such as NA, here and in the gold."""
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
    """A table of each record's fields, which lets er-monitor name causes."""
    record_columns: Mapping[str, str] | str | None
    """The id columns, such as record=id,source=system."""
    keep_apart: Any
    """Alert on a cluster that joins one of these pairs, which a person has ruled to be different."""
    config: str | PathLike[str] | None
    """A file of options, and of Kafka's security settings."""
    kafka: Mapping[str, Any] | None
    """Kafka's settings, as in the config file."""


class _ReadingWithGold(_Reading, total=False):
    threshold: float | str | None
    """A pair is a match if its score is T or more (default 0.5)."""
    sampling: str | None
    """How you chose the gold records: partial (no promise), entities (random entities, each with all its
    records), or by-record (random records, each with its whole entity). The last two allow estimates."""
    gold: Any
    """The known truth: records with their true entities, or labelled pairs."""


class _ReadingFinishedLogs(_ReadingWithGold, total=False):
    until: int | str | None
    """Stop at this event, or before the first one after this time."""
    on_invalid: str | None
    """Whether an invalid event stops the run or is skipped."""
    acknowledge: Sequence[str] | str | None
    """Silence the alert on this record's cluster, because it is one true entity."""
    json: bool | str | None
    """Print the result as one JSON object."""


class AuditKeywords(_Reading, total=False):
    min: Sequence[str] | str | None
    """Alert while a measure is under this value, such as pair_recall=0.8 or match_rate=0.3."""
    max_ed: int | str | None
    """Alert while a gold entity is split over N or more clusters (its Entity Distribution, ED)."""
    until: int | str | None
    """Stop at this event, or before the first one after this time."""
    on_invalid: str | None
    """Whether an invalid event stops the run or is skipped."""
    answers: Any
    """A sheet from the questions command, with its answers."""
    by: str | None
    """Report accuracy for each value of this field."""
    acknowledge: Sequence[str] | str | None
    """Silence the alert on this record's cluster, because it is one true entity."""
    json: bool | str | None
    """Print the result as one JSON object."""
    out: str | PathLike[str] | None
    """Write report.html and the data behind it into this folder."""
    openmetrics: bool | str | None
    """With --out, also write metrics that promtool can backfill."""
    spark: str | None
    """Run on Spark, such as local[*] or yarn."""
    fail_on_alert: bool | str | None
    """Exit 1 unless the verdict is ok and no alert is open."""


class ExplainKeywords(_ReadingFinishedLogs, total=False):
    answers: Any
    """A sheet from the questions command, with its answers."""
    out: str | PathLike[str] | None
    """Write report.html and the data behind it into this folder."""
    write_repair: str | PathLike[str] | None
    """Write a repair as events."""
    repair: int | str | None
    """Which repair to write (default: the recommended one)."""


class SweepKeywords(_ReadingFinishedLogs, total=False):
    answers: Any
    """A sheet from the questions command, with its answers."""
    out: str | PathLike[str] | None
    """Write report.html and the data behind it into this folder."""


class StabilityKeywords(_ReadingFinishedLogs, total=False):
    out: str | PathLike[str] | None
    """Write report.html and the data behind it into this folder."""


class DiffKeywords(_ReadingFinishedLogs, total=False):
    answers: Any
    """A sheet from the questions command, with its answers."""
    out: str | PathLike[str] | None
    """Write report.html and the data behind it into this folder."""
    fail_on_regression: bool | str | None
    """Exit 1 if AFTER is worse, lacks most of the records, or loses over a tenth of the merges."""
    fail_on_alert: bool | str | None
    """Exit 1 if AFTER is worse, lacks most of the records, or loses over a tenth of the merges."""
    fail_on_unknown: bool | str | None
    """Exit 1 if the release verdict is unknown."""


class TrendKeywords(_ReadingFinishedLogs, total=False):
    out: str | PathLike[str] | None
    """Write report.html and the data behind it into this folder."""


class SampleKeywords(_ReadingFinishedLogs, total=False):
    out: str | PathLike[str] | None
    """The sheet to write (default: standard output)."""


class QuestionsKeywords(_ReadingFinishedLogs, total=False):
    answers: Any
    """A sheet from the questions command, with its answers."""
    by: str | None
    """Report accuracy for each value of this field."""
    about: str | None
    """What to find out: how many joined pairs are true, which suspects are black holes, or what was missed."""
    against_threshold: float | str | None
    """The threshold of BEFORE, where it differs."""
    out: str | PathLike[str] | None
    """The sheet to write (default: standard output)."""


class WatchKeywords(_ReadingWithGold, total=False):
    min: Sequence[str] | str | None
    """Alert while a measure is under this value, such as pair_recall=0.8 or match_rate=0.3."""
    max_ed: int | str | None
    """Alert while a gold entity is split over N or more clusters (its Entity Distribution, ED)."""
    answers: Any
    """A sheet from the questions command, with its answers."""
    listen: str | None
    """The address to serve on."""
    state: str | PathLike[str] | None
    """Store what was read in this folder, and resume from it after a restart."""
    accept_data_loss: bool | str | None
    """Go on past Kafka offsets that are gone, and clear the notices of lost or doubled events."""
    notify: Sequence[str] | str | None
    """Send alerts to this chat room, pager or webhook, given as an Apprise URL."""
    notify_ids: bool | str | None
    """Name a record in each notification."""
    public_url: str | None
    """The address of the live page, for the links in notifications."""
    keep_events: int | str | None
    """Keep the history of the last N events; compact what is older."""
    keep: float | str | None
    """Keep this much history, such as 30d or 12h; compact what is older."""
    runs: bool | str | None
    """SOURCE is a folder of whole runs, each of which replaces the one before."""
    gate: Mapping[str, float] | Sequence[str] | str | None
    """Judge a run by this measure alone, with the loss that you allow, such as pair_f1=0.01 or
    lost_merges=0.05."""


class DemoKeywords(TypedDict, total=False):
    listen: str | None
    """The address to serve on."""
    seed: int | str | None
    """The same seed gives the same draw."""
    duration: float | str | None
    """Run the simulated pipeline for this long, and then stop (default: 60, and on a terminal keep serving)."""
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
    """A table of each record's fields, which lets er-monitor name causes."""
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
    """A pair is a match if its score is T or more (default 0.5)."""
    sampling: str | None
    """How you chose the gold records: partial (no promise), entities (random entities, each with all its
    records), or by-record (random records, each with its whole entity). The last two allow estimates."""
    min: Sequence[str] | str | None
    """Alert while a measure is under this value, such as pair_recall=0.8 or match_rate=0.3."""
    max_ed: int | str | None
    """Alert while a gold entity is split over N or more clusters (its Entity Distribution, ED)."""
    on_invalid: str | None
    """Whether an invalid event stops the run or is skipped."""
    by: str | None
    """Report accuracy for each value of this field."""
