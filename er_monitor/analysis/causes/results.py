"""Result types for causes. They hold field values in the clear, so must never reach a log or a metric."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from er_monitor.core.detector.suspects import Suspect

VALUE, WORD, RULE = "value", "word", "rule"


@dataclass(frozen=True)
class Cause:
    """A value, a word or a rule that holds clusters together."""

    field: str  # "rule" for a rule
    value: str
    kind: str
    records: int  # the members that have it, or that the rule's links touch
    share_inside: float  # of the members; for a rule, of the links
    share_elsewhere: float | None  # likewise, outside the black holes
    links: int  # the links that rest on it
    parts: int | None  # how many parts are left without those links; None in a table of clusters, which has no links
    sizes: list[int]  # the largest of those parts
    clusters: int = 1  # how many black holes it holds together


@dataclass(frozen=True)
class ValueCount:
    """A value, and how many members have it."""

    value: str
    records: int


@dataclass(frozen=True)
class Conflict:
    """A field in which a cluster's members have different values."""

    field: str
    distinct: int
    values: list[ValueCount]  # the commonest


@dataclass(frozen=True)
class FieldRates:
    """The variation and homonymy rates of one field over the whole run."""

    field: str
    clusters: int  # those in which a record has a value
    variation: float | None  # the share of them that have several values
    homonymy: float | None  # the share of them that have a value in common with another cluster


@dataclass(frozen=True)
class Member:
    """A record and its fields."""

    record: str
    fields: dict[str, str]


@dataclass(frozen=True)
class Part:
    """Members that the recommended repair keeps together."""

    size: int
    members: list[Member]  # the first few


@dataclass(frozen=True)
class RunCauses:
    """What fields and rules show of a run: the causes of its black holes, its fields' rates, and its suspects."""

    causes: list[Cause] = field(default_factory=list)
    fields: list[FieldRates] = field(default_factory=list)
    by_alert: Mapping[str, Cause] = field(default_factory=dict)  # the best of each black hole that has one
    black_holes: int = 0  # how many were analysed
    in_part: int = 0  # how many of them were too large to analyse whole
    studied: frozenset[str] | None = None  # the ids of their alerts; None if there are neither fields nor rules
    ids_match_nothing: bool = False  # whether there are fields, but none for any member of a black hole
    suspects: tuple[Suspect, ...] | None = None  # in the order that fields give, where links say too little
