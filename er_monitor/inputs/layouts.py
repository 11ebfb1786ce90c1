"""Recognise what an ER tool wrote by the names of its columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from er_monitor.errors import InputError, UsageError, quoted


class Known(NamedTuple):
    """A role maps to the names that its column may have, separated by `|`, the likeliest first."""

    name: str
    needed: dict[str, str]
    optional: dict[str, str]


class Layout(NamedTuple):
    name: str
    columns: dict[str, int]  # role -> index


def _own(roles: str) -> dict[str, str]:
    return {role: role for role in roles.split()}


_EVENT = _own("left right score match op time segment left_source right_source record cluster source")
_ANY_ID = "record|unique_id|record_id|rec_id|recid|id|z_zid"
_SPLINK_PAIR = {"left": "unique_id_l", "right": "unique_id_r"}
_SPLINK_SOURCES = {"left_source": "source_dataset_l", "right_source": "source_dataset_r"}
_SSSOM = Known(
    "SSSOM",
    {"left": "subject_id", "right": "object_id", "predicate": "predicate_id"},
    {"score": "confidence", "modifier": "predicate_modifier"},
)


def _cluster_tables(role: str) -> list[Known]:
    return [
        Known(
            "Senzing",
            {"record": "record_id", role: "resolved_entity_id|cluster_id"},
            {"source": "data_source"},
        ),
        Known(
            "Splink clusters",
            {"record": "unique_id", role: "cluster_id|cluster"},
            {"source": "source_dataset"},
        ),
        Known("Zingg", {"record": _ANY_ID, role: "z_cluster"}, {"source": "z_source|z_zsource"}),
        Known("dedupe", {"record": _ANY_ID, role: "cluster_id"}, {"source": "source_file"}),
    ]


def _plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip("\ufeff \t\xa0").lower())


@dataclass(frozen=True)
class Catalogue:
    flag: str
    example: str
    known: Sequence[Known]

    def check(self, chosen: Mapping[str, str]) -> None:
        roles = dict.fromkeys(role for known in self.known for role in known.needed | known.optional)
        for role in chosen:
            if role not in roles:
                raise UsageError(f"{self.flag}: no role is called {quoted(role)}; there are {', '.join(roles)}")

    def match(self, header: Sequence[str], chosen: Mapping[str, str], fixed: bool = True) -> Layout | None:
        """A table's columns are `fixed`; JSON objects each bring only the fields that they need."""
        names = [_plain(name) for name in header]
        given = {role: _plain(name) for role, name in chosen.items()}
        if fixed and not all(name in names for name in given.values() if name):
            return None
        free = [name for name in names if name not in given.values()]
        for known in (*self.known, *_recordlinkage(names, self)):
            wanted = known.optional | known.needed
            found = {role: next((n for n in choice.split("|") if n in free), "") for role, choice in wanted.items()}
            found = {role: name for role, name in (found | given).items() if name and name in names}
            lone_record = known.name == "records" and fixed and len(found) < len(names)
            if known.needed.keys() <= found.keys() and not lone_record:
                for name in found.values():
                    if names.count(name) > 1:
                        raise InputError(f"two columns are called {quoted(name)}; rename one")
                return Layout(known.name, {role: names.index(name) for role, name in found.items()})
        return None

    def refusal(self, origin: str, header: Sequence[str], chosen: Mapping[str, str]) -> InputError:
        names = [_plain(name) for name in header]
        listed = ", ".join(map(quoted, header[:30])) + (", ..." if len(header) > 30 else "") or "none"
        for name in chosen.values():
            if name and _plain(name) not in names:
                return InputError(f"{origin}: {self.flag} names {quoted(name)}, but the columns are {listed}")
        return InputError(
            f"{origin}: no known layout has the columns {listed}. Say which is which: {self.flag} {self.example}"
        )

    def require(self, origin: str, header: Sequence[str], chosen: Mapping[str, str]) -> Layout:
        if layout := self.match(header, chosen):
            return layout
        raise self.refusal(origin, header, chosen)


def _recordlinkage(names: list[str], catalogue: Catalogue) -> list[Known]:
    """Two index levels, named after the index, and at most one column more: several are features."""
    pairs = [(name, f"{name[:-2]}_2") for name in names if name.endswith("_1")] + [("level_0", "level_1")]
    others = {"0", "score", "match", ""}
    return [
        Known("recordlinkage", {"left": left, "right": right}, {"score": "0|score", "match": "match"})
        for left, right in pairs
        if catalogue is LOGS and set(names) <= {left, right} | others
    ]


LOGS = Catalogue(
    "--columns",
    "left=NAME,right=NAME,score=NAME for pairs, or record=NAME,cluster=NAME for clusters",
    [
        Known("pairs", _own("left right"), _EVENT),
        Known(
            "Splink pairs",
            _SPLINK_PAIR,
            _SPLINK_SOURCES | {"score": "match_probability|match_weight|score"} | _own("match op time segment"),
        ),
        _SSSOM,
        Known("assignments", _own("record cluster"), _EVENT),
        *_cluster_tables("cluster"),
        Known("records", _own("left"), _EVENT),
        Known("records", _own("record op"), _EVENT),
    ],
)

GOLD = Catalogue(
    "--gold-columns",
    "record=NAME,entity=NAME for entities, or left=NAME,right=NAME,match=NAME for labelled pairs",
    [
        Known("sample sheet", _own("record entity same drawn"), {}),
        Known(
            "entities",
            {"record": "record|unique_id", "entity": "entity"},
            {"weight": "weight", "source": "source|source_dataset"},
        ),
        Known("entities", {"record": "record", "entity": "cluster"}, _own("weight source")),
        *_cluster_tables("entity"),
        Known("Splink labels", _SPLINK_PAIR | {"score": "clerical_match_score"}, _SPLINK_SOURCES),
        _SSSOM,
        Known("labelled pairs", _own("left right") | {"match": "match|label"}, _own("left_source right_source")),
        Known("matching pairs", _own("left right"), _own("score left_source right_source")),
    ],
)
