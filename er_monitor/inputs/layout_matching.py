"""Match a table's header against the known layouts, to find which column has which role."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from er_monitor.errors import InputError, UsageError, quoted
from er_monitor.inputs.column_names import (
    SCORES,
    VERDICTS,
    looks_like_id,
    normalised,
    normalised_header,
    stem_and_side,
    suggested_role,
    without_separators,
)

# Roles that are used only if another role has a column too.
_DEPENDS_ON = {"source": "record", "left_source": "left", "right_source": "right"}
_IDENTITIES = {"user", "device", "anonymous", "cookie", "visitor", "email", "account", "customer", "session", "login"}
_UNNAMED = ("", "level_0", "level_1")

# Splink's columns of agreement levels begin with this. In a log of pairs, each is a role of its own name.
LEVEL_PREFIX = "gamma_"


@dataclass(frozen=True)
class KnownLayout:
    """The column names that one tool writes.

    Attributes:
        name: What messages and `inputs` call the layout.
        needed: The roles that must have a column. Each maps to its possible names, separated by `|`, the likeliest
            first. A `*` stands for the name that the user gave to the id column.
        optional: The roles that may have a column, in the same form.
        other_columns: Glob patterns for the tool's remaining columns, which bring no notice.
        fields: Which columns are records' fields: NAME_l and NAME_r ("sided"), or all that have no role ("rest").
        closed: Whether any further column rules this layout out.
        lists_once: Whether the tool lists each record only once, so that a repeat deserves a notice.
        native: Whether these are er-monitor's own names.
    """

    name: str
    needed: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    other_columns: str = ""
    fields: Literal["", "sided", "rest"] = ""
    closed: bool = False
    lists_once: bool = False
    native: bool = False

    def writes(self, name: str) -> bool:
        """Whether the tool is known to write a column with this normalised name."""
        return any(fnmatchcase(name, pattern) for pattern in self.other_columns.split("|") if pattern)


@dataclass(frozen=True)
class Layout:
    """A known layout as it was found in one header.

    Attributes:
        known: The layout that matched.
        header: The column names as written, followed by those that `name=value` folders give.
        columns: Each role's index in the header.
        fields: Each field's index, by name. In a table of pairs these are the left record's.
        right_fields: The same for the right record.
        guessed: The id role whose column was only the likeliest of several, if any.
        constants: The values of the columns that folders give, by index.
    watched: The index of each unused column whose values are checked, by name.
    """

    known: KnownLayout
    header: tuple[str, ...]
    columns: dict[str, int]
    fields: dict[str, int]
    right_fields: dict[str, int]
    guessed: str | None
    constants: Mapping[int, str]
    watched: Mapping[str, int] = field(default_factory=dict)

    def unused(self) -> Iterator[tuple[int, str]]:
        """Yield the index and name of each named column that has no role."""
        return ((at, name) for at, name in enumerate(self.header) if name.strip() and at not in self.columns.values())

    def foreign_columns(self) -> dict[str, int]:
        """Return the index of each unused column that is no index, no field and none of the tool's own, by name."""
        names = normalised_header(self.header)
        fields = {*self.fields.values(), *self.right_fields.values()}
        return {
            name.strip(): at
            for at, name in self.unused()
            if at not in fields
            and names[at] not in (*_UNNAMED, "index", "id", "_id")
            and not self.known.writes(names[at])
            and f"gamma_{stem_and_side(names[at])[0]}" not in names
        }

    def suspect_columns(self, role: str) -> list[str]:
        """List the unused columns whose names suggest a role (`match`, `score` or `source`), the likeliest first."""
        names = [name for name in self.foreign_columns() if suggested_role(name) == role]
        if role == "source":
            return [] if self.columns.keys() & {"source", "left_source"} else names
        known = set(map(without_separators, (VERDICTS if role == "match" else SCORES).split("|")))
        sure = [name for name in names if without_separators(normalised(name)) in known]
        if "left" not in self.columns:
            return sure if role == "match" else []
        return sure or ([] if role in self.columns else names[::-1])  # a tool's result follows its comparisons


@dataclass(frozen=True)
class Catalogue:
    """The layouts that one kind of input (log, gold, records or answers) may have.

    Attributes:
        flag: The option that names this input's columns, or "" if there is none.
        example: A value for that option, shown when no layout fits.
        known: The layouts, in order of preference.
        role: The kind of input, as in `InputInfo`.
        private: Whether errors must not quote the first row, which may hold field values instead of names.
        header_flag: The option that supplies a missing header, with an example value.
    """

    flag: str
    example: str
    known: Sequence[KnownLayout]
    role: str = "log"
    private: bool = False
    header_flag: str = ""

    def check(self, chosen: Mapping[str, str]) -> None:
        """Raise UsageError if the user has named a column for a role that no layout has."""
        roles = dict.fromkeys(role for known in self.known for role in (*known.needed, *known.optional))
        for role in chosen:
            if role not in roles:
                raise UsageError(f"{self.flag}: no role is called {quoted(role)}; there are {', '.join(roles)}")

    def match(
        self,
        header: Sequence[str],
        chosen: Mapping[str, str],
        fixed: bool = True,
        folders: Mapping[str, str] | None = None,
    ) -> Layout | None:
        """Find the layout of a header.

        The first layout that fits settles which columns hold the ids. A later one replaces it if it agrees on those and
        explains more of the other columns.

        Args:
            header: The column names as written.
            chosen: The columns that the user named, by role. "" means that the role has no column.
            fixed: True for a table, whose rows all have every column; false for the keys of one JSON object.
            folders: Further columns and their values, from `name=value` folders.

        Returns:
            The layout, or None if none fits.

        Raises:
            InputError: Two columns that would be read have the same name.
        """
        extra = {
            name: value for name, value in (folders or {}).items() if normalised(name) not in map(normalised, header)
        }
        constants = dict(enumerate(extra.values(), len(header)))
        header = (*header, *extra)
        names = normalised_header(header)
        given = {role: _find(normalised(name), names) if name else "" for role, name in chosen.items()}
        if fixed and any(name and not given[role] for role, name in chosen.items()):
            return None
        fits = [(known, *fit) for known in self.known if (fit := _fit(known, names, given, fixed))]
        if not fits:
            return None
        ids = {name for role, name in fits[0][1].items() if role in fits[0][0].needed}
        known, found, guessed = max(
            (fit for fit in fits if ids <= {name for role, name in fit[1].items() if role in fit[0].needed}),
            key=lambda fit: sum(name in fit[1].values() or fit[0].writes(name) for name in names),
        )
        for name in filter(None, names) if known.fields == "rest" and self.private else found.values():
            if names.count(name) > 1:
                raise InputError(f"two columns are called {quoted(name)}; rename one")
        columns = {role: names.index(name) for role, name in found.items()}
        if self.role == "log" and "right" in columns:
            levels = [at for at, name in enumerate(names) if name.startswith(LEVEL_PREFIX)]
            columns |= {names[at]: at for at in levels if at not in columns.values()}
        return Layout(known, header, columns, *_fields(known, header, names, found), guessed, constants)

    def refusal(self, origin: str, header: Sequence[str], chosen: Mapping[str, str], text: bool = False) -> InputError:
        """Build the error for a header that fits no layout. If it is `text`, suggest that it is no header."""
        listed = ", ".join(map(quoted, header[:30])) + (", ..." if len(header) > 30 else "") or "none"
        if self.private:
            listed = f"of this table ({len(header)} of them)"
        headerless = f". If the file has no header, name its columns, as in {self.header_flag}"
        headerless = headerless if text and self.header_flag else ""
        for name in chosen.values():
            if name and not _find(normalised(name), normalised_header(header)):
                return InputError(
                    f"{origin}: {self.flag} names {quoted(name)}, which is not among the columns {listed}{headerless}"
                )
        remedy = f"Say which is which: {self.flag} {self.example}"
        if self.role == "log" and len({re.sub(r"_?id$", "", normalised(name)) for name in header} & _IDENTITIES) > 1:
            remedy += (
                ". For an identity graph, add --sides device,user --duplicate-free user, "
                "which flags a device that joins two users"
            )
        if not self.flag:
            remedy = f"It needs {', '.join(self.known[0].needed)}"
        return InputError(f"{origin}: no known layout has the columns {listed}. {remedy}{headerless}")


def _find(choices: str, names: Sequence[str]) -> str:
    """Return the first of the `|`-separated choices that is among the names, as it is spelled there; or ""."""
    loose = {without_separators(name): name for name in names}
    found = (choice if choice in names else loose.get(without_separators(choice)) for choice in choices.split("|"))
    return next(filter(None, found), "")


def _fit(
    known: KnownLayout, names: list[str], given: Mapping[str, str], fixed: bool
) -> tuple[dict[str, str], str | None] | None:
    """Fit one layout to normalised names. Return each role's column name and any guessed role, or None."""
    if (
        lead := next((role for role in ("left", "members", "record") if given.get(role)), None)
    ) and lead not in known.needed:
        return None
    # A column that Splink compared (it has a gamma_ column) is a field, even if it is named like a role.
    free = [name for name in names if name not in given.values() and f"gamma_{name[:-2]}" not in names]
    found = {role: _find(choices, free) for role, choices in {**known.optional, **known.needed}.items()}
    if stem_and_side(given.get("left", ""))[1] == 1 and found.get("left_source") != "left_source":
        found |= {"left_source": found.get("right_source", ""), "right_source": found.get("left_source", "")}
    found |= {role: name for role, name in given.items() if name or fixed or role not in known.needed}
    starred = {role: known.needed[role].rpartition("|")[2] for role in known.needed if not found[role]}
    guessed = None
    if starred:
        if not all("*" in form and role not in given for role, form in starred.items()):
            return None
        stems = _stems(list(starred.values()), [name for name in free if name not in found.values()])
        stem, sure = _likeliest_id(stems, pairs="left" in starred)
        if not stem:
            return None
        found |= {role: form.replace("*", stem) for role, form in starred.items()}
        guessed = None if sure else next(iter(starred))
    if known.fields == "sided" and "left_source" not in given and not found["left_source"]:
        found |= _splink_source_columns(names, [name for name in free if name not in found.values()], found)
    found = {role: name for role, name in found.items() if name and found.get(_DEPENDS_ON.get(role, role))}
    if "cluster" in found and not found.keys() & {"record", "members"}:
        del found["cluster"]
    if known.closed and (fixed or not known.native) and not set(names) <= {*found.values(), *_UNNAMED}:
        return None
    return found, guessed


def _likeliest_id(stems: list[str], pairs: bool) -> tuple[str, bool]:
    """Return the likeliest name of the id column, or "", and whether it is certain. Splink writes pairs' ids first."""
    ids = [stem for stem in stems if looks_like_id(stem)]
    if pairs and stems and (len(stems) == 1 or stems[0] in ids):
        return stems[0], True
    if len(ids) == 1:
        return ids[0], False
    return (stems[0] if pairs and stems and not ids else ""), False


def _splink_source_columns(names: list[str], free: list[str], found: Mapping[str, str]) -> dict[str, str]:
    """Find Splink's two source columns by their place between the score and the ids, whatever their names."""
    at = names.index(found["left"]) if found["left"] in names else 0
    if (
        at >= 3
        and names[at - 3] in ("match_probability", "match_weight")
        and names[at + 1 : at + 2] == [found["right"]]
    ):
        left, right = names[at - 2 : at]
        if left in free and left.endswith("_l") and right == f"{left[:-2]}_r":
            return {"left_source": left, "right_source": right}
    return {}


def _stems(forms: list[str], names: list[str]) -> list[str]:
    """List the values of `*` for which every one of the forms is among the names."""
    ending = forms[0].removeprefix("*")
    stems = [name.removesuffix(ending) for name in names if name.endswith(ending)]
    stems = [stem for stem in stems if all(form.replace("*", stem) in names for form in forms)]
    return [stem for stem in stems if suggested_role(stem) != "source" and not stem.startswith("tf_")]


def _fields(
    known: KnownLayout, header: Sequence[str], names: list[str], found: Mapping[str, str]
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the indexes of the field columns by field name, for the left (or only) record and for the right one."""
    free = {name: at for at, name in enumerate(names) if name not in (*found.values(), *_UNNAMED)}
    if known.fields == "rest":
        return {header[at].strip(): at for at in free.values()}, {}
    stems = [name[:-2] for name in free if name.endswith("_l") and f"{name[:-2]}_r" in free]
    stems = [stem for stem in stems if known.fields == "sided" and not known.writes(stem)]
    left, right = ({header[free[f"{stem}_l"]].strip()[:-2]: free[f"{stem}_{end}"] for stem in stems} for end in "lr")
    return (right, left) if found.get("left", "").endswith("_r") else (left, right)
