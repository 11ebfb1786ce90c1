"""Match a header against a list of known layouts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from er_monitor.errors import InputError, UsageError, quoted
from er_monitor.inputs.column_names import (
    SCORES,
    VERDICTS,
    looks_like_id,
    plain,
    plain_header,
    squashed,
    stem_and_side,
    suggested_role,
)

# A role that means nothing without another.
_SERVES = {"source": "record", "cluster": "record", "left_source": "left", "right_source": "right"}
_UNNAMED = ("", "level_0", "level_1")


@dataclass(frozen=True)
class Known:
    """One tool's layout. A role maps to the names that its column may have, separated by `|`, the likeliest first.

    A `*` in a needed name stands for the name that the user gave to the id column.
    """

    name: str
    needed: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    also: str = ""  # patterns for the tool's other columns, which raise no doubt
    fields: Literal["", "sided", "rest"] = ""  # the columns that describe records: NAME_l and NAME_r, or all others
    closed: bool = False  # whether any other column rules this layout out
    once: bool = False  # whether the tool means to list each record once
    own: bool = False  # whether these are er-monitor's own names

    def writes(self, name: str) -> bool:
        """Whether the tool is known to write a column of this plain name."""
        return any(fnmatchcase(name, pattern) for pattern in self.also.split("|") if pattern)


@dataclass(frozen=True)
class Layout:
    """A known layout, found in a header. Numbers are places in that header."""

    known: Known
    header: tuple[str, ...]
    columns: dict[str, int]  # by role
    fields: dict[str, int]  # by name; those of the left record, if there are two
    right_fields: dict[str, int]
    guessed: str | None  # a role whose column was only the likeliest
    constants: Mapping[int, str]  # the values of columns that come from folder names

    def unused(self) -> Iterator[tuple[int, str]]:
        """The place and name of each named column that has no role."""
        return ((at, name) for at, name in enumerate(self.header) if name.strip() and at not in self.columns.values())

    def doubts(self) -> Iterator[tuple[str, str]]:
        """Each unused column that looks like a verdict, a score or a source, and the role that it might have."""
        pairs, names = "left" in self.columns, set(map(plain, self.header))
        for _, name in self.unused():
            role, stem = suggested_role(name), stem_and_side(plain(name))[0]
            sure = squashed(plain(name)) in map(squashed, (VERDICTS if role == "match" else SCORES).split("|"))
            if role is None or self.known.writes(plain(name)) or f"gamma_{stem}" in names:
                continue
            if role == "source":
                if not self.columns.keys() & {"source", "left_source"}:
                    yield name, "left_source" if pairs else "source"
            elif (sure or role not in self.columns) if pairs else (sure and role == "match"):
                yield name, role


@dataclass(frozen=True)
class Catalogue:
    """The layouts that one kind of input may have."""

    flag: str  # the option that names columns, if there is one
    example: str
    known: Sequence[Known]
    role: str = "log"  # as in `InputInfo`
    private: bool = False  # whether a refusal must not quote the first row, which may be no header
    header_flag: str = ""

    def check(self, chosen: Mapping[str, str]) -> None:
        """Refuse a role that no layout has."""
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
        """The layout of a header. A table's columns are `fixed`; a JSON object brings only the fields that it needs.

        The first layout that fits settles which columns hold the ids.
        A later one takes its place if it agrees on those, and explains more of the others.
        """
        extra = {name: value for name, value in (folders or {}).items() if plain(name) not in map(plain, header)}
        constants = dict(enumerate(extra.values(), len(header)))
        header = (*header, *extra)
        names = plain_header(header)
        given = {role: _find(plain(name), names) if name else "" for role, name in chosen.items()}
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
        return Layout(known, header, columns, *_fields(known, header, names, found), guessed, constants)

    def refusal(self, origin: str, header: Sequence[str], chosen: Mapping[str, str], text: bool = False) -> InputError:
        """Why no layout fits. Only `text` can lack a header."""
        listed = ", ".join(map(quoted, header[:30])) + (", ..." if len(header) > 30 else "") or "none"
        if self.private:
            listed = f"of this table ({len(header)} of them)"
        headerless = f". If the file has no header, name its columns, as in {self.header_flag}"
        headerless = headerless if text and self.header_flag else ""
        for name in chosen.values():
            if name and not _find(plain(name), plain_header(header)):
                return InputError(
                    f"{origin}: {self.flag} names {quoted(name)}, which is not among the columns {listed}{headerless}"
                )
        remedy = f"Say which is which: {self.flag} {self.example}"
        if not self.flag:
            remedy = f"It needs {', '.join(self.known[0].needed)}"
        return InputError(f"{origin}: no known layout has the columns {listed}. {remedy}{headerless}")


def _find(choices: str, names: Sequence[str]) -> str:
    """The first of the choices that is among the names, as it is spelled there; or ""."""
    loose = {squashed(name): name for name in names}
    found = (choice if choice in names else loose.get(squashed(choice)) for choice in choices.split("|"))
    return next(filter(None, found), "")


def _fit(
    known: Known, names: list[str], given: Mapping[str, str], fixed: bool
) -> tuple[dict[str, str], str | None] | None:
    """The name of each role's column, and any role that was guessed; or None if the layout does not fit."""
    if (lead := next((role for role in ("left", "record") if given.get(role)), None)) and lead not in known.needed:
        return None
    # What Splink compared is a field, whatever its name.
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
        stem, sure = _id_among(stems, pairs="left" in starred)
        if not stem:
            return None
        found |= {role: form.replace("*", stem) for role, form in starred.items()}
        guessed = None if sure else next(iter(starred))
    if known.fields == "sided" and "left_source" not in given and not found["left_source"]:
        found |= _between_score_and_ids(names, [name for name in free if name not in found.values()], found)
    found = {role: name for role, name in found.items() if name and found.get(_SERVES.get(role, role))}
    if known.closed and (fixed or not known.own) and not set(names) <= {*found.values(), *_UNNAMED}:
        return None
    return found, guessed


def _id_among(stems: list[str], pairs: bool) -> tuple[str, bool]:
    """The likeliest name for the id, or ""; and whether it is sure. Of pairs, Splink writes the ids first."""
    ids = [stem for stem in stems if looks_like_id(stem)]
    if pairs and stems and (len(stems) == 1 or stems[0] in ids):
        return stems[0], True
    if len(ids) == 1:
        return ids[0], False
    return (stems[0] if pairs and stems and not ids else ""), False


def _between_score_and_ids(names: list[str], free: list[str], found: Mapping[str, str]) -> dict[str, str]:
    """Splink writes its source columns there, whatever the user has called them."""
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
    """What `*` could stand for, so that each of the forms is among the names."""
    ending = forms[0].removeprefix("*")
    stems = [name.removesuffix(ending) for name in names if name.endswith(ending)]
    stems = [stem for stem in stems if all(form.replace("*", stem) in names for form in forms)]
    return [stem for stem in stems if suggested_role(stem) != "source" and not stem.startswith("tf_")]


def _fields(
    known: Known, header: Sequence[str], names: list[str], found: Mapping[str, str]
) -> tuple[dict[str, int], dict[str, int]]:
    free = {name: at for at, name in enumerate(names) if name not in (*found.values(), *_UNNAMED)}
    if known.fields == "rest":
        return {header[at].strip(): at for at in free.values()}, {}
    stems = [name[:-2] for name in free if name.endswith("_l") and f"{name[:-2]}_r" in free]
    stems = [stem for stem in stems if known.fields == "sided" and not known.writes(stem)]
    left, right = ({header[free[f"{stem}_l"]].strip()[:-2]: free[f"{stem}_{end}"] for stem in stems} for end in "lr")
    return (right, left) if found.get("left", "").endswith("_r") else (left, right)
