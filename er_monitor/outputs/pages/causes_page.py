"""Sentences and tables on causes, conflicts, members and field rates. They show field values, so guard them as ids."""

from collections.abc import Sequence

from er_monitor.analysis.causes.results import RULE, WORD, Cause, Conflict, FieldRates, Part, RunCauses
from er_monitor.outputs.formatting import NOTHING, count, counted, sizes
from er_monitor.outputs.tables import RecordId, Table

CHARACTERS_SHOWN = 120

NO_FIELDS_MATCH = (
    "No cause can be named, because no member has any field: the ids in `--records` match none of theirs. "
    "Check its id column."
)


def _short(value: str, most: int = CHARACTERS_SHOWN) -> str:
    return value if len(value) <= most else value[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    return "0%" if not share else "<0.1%" if share < 0.001 else f"{share:.1%}" if share < 0.1 else f"{share:.0%}"


def named(cause: Cause) -> str:
    """Name a cause in a few words, such as `phone = "000"`."""
    value = f'"{_short(cause.value)}"'
    return f"rule {value}" if cause.kind == RULE else f"{cause.field} {'has' if cause.kind == WORD else '='} {value}"


def headline(causes: list[Cause], which: str = "") -> str:
    """Describe the first cause in a sentence or two. `which` is inserted after its name. Empty if there is none."""
    if not causes:
        return ""
    cause = causes[0]
    whose = "its" if cause.clusters == 1 else "their"
    share = f"{_percent(cause.share_inside)} of {whose} {'links' if cause.kind == RULE else 'records'}"
    elsewhere = "" if cause.share_elsewhere is None else f", against {_percent(cause.share_elsewhere)} elsewhere"
    text = f"The likeliest cause is {named(cause)}{which}: {share}{elsewhere}."
    if cause.parts:
        subject = "it falls" if cause.clusters == 1 else "they fall"
        text += f" Without the {counted(cause.links, 'link')} resting on that, {subject} into {cause.parts:,} parts."
    return text


def remedy(cause: Cause) -> str:
    """Say what to change in the pipeline so that this cause makes no more false links."""
    value = f'"{_short(cause.value)}"'
    if cause.kind == RULE:
        return f"Tighten the rule {value}, or drop it."
    if cause.kind == WORD:
        return f"Remove {value} from {cause.field} before records are compared, or give it little weight."
    return f"Treat {value} in {cause.field} as missing, so that neither blocking nor comparison counts it."


def causes(found: list[Cause], across: bool = False) -> Table:
    """Tabulate the causes of one cluster or, if `across`, of all black holes."""
    rows: list[Sequence[str]] = [
        [
            named(cause),
            *([count(cause.clusters)] if across else []),
            count(cause.records),
            _percent(cause.share_inside),
            _percent(cause.share_elsewhere),
            count(cause.links),
            sizes(cause.sizes, cause.parts, 4) if cause.parts else NOTHING,
        ]
        for cause in found
    ]
    header = [
        "Cause",
        *([">Black holes"] if across else []),
        ">Records",
        ">Inside",
        ">Elsewhere",
        ">Links",
        "Sizes without them",
    ]
    note = (
        "Inside and Elsewhere are the shares of records that have the value. "
        "A link rests on a value if both its records have it, and little else in common."
    )
    if any(cause.kind == RULE for cause in found):
        note += " For a rule, the shares are of links."
    return Table("What holds the black holes together" if across else "What holds it together", header, rows, note)


def conflicts(found: list[Conflict]) -> Table:
    """Tabulate the fields in which a cluster's members differ."""
    rows: list[Sequence[str]] = [
        [each.field, count(each.distinct), "; ".join(f"{_short(v.value, 40)} ({v.records:,})" for v in each.values[:3])]
        for each in found
    ]
    return Table("Conflicts", ["Field", ">Values", "The commonest, with their records"], rows)


def rates(found: list[FieldRates]) -> Table:
    """Tabulate each field's variation and homonymy over the run."""
    rows: list[Sequence[str]] = [
        [each.field, count(each.clusters), _percent(each.variation), _percent(each.homonymy)] for each in found
    ]
    note = (
        "Each row covers the clusters that have a value in that field. Variation is the share whose records disagree "
        "on it, which can cause missed matches. Homonymy is the share that have a value in common with another "
        "cluster, which can cause false merges."
    )
    return Table("Fields over the whole run", ["Field", ">Clusters", ">Variation", ">Homonymy"], rows, note)


def members(
    parts: list[Part], size: int, most: int = 300, most_fields: int = 50, width: int = CHARACTERS_SHOWN
) -> Table:
    """Tabulate up to `most` members of a cluster of `size` records by part, with values cut to `width` characters."""
    split = len(parts) > 1
    parts = parts[: max(1, most // 3)]
    shown = [part.members[: most // len(parts)] for part in parts]
    filled = [name for name in (shown[0][0].fields if parts else ()) if any(m.fields[name] for p in shown for m in p)]
    names = filled[:most_fields]
    rows: list[Sequence[str]] = [
        [
            *(["" if at else f"{number} ({counted(part.size, 'record')})"] if split else []),
            RecordId(member.record),
            *(_short(member.fields[name], width) for name in names),
        ]
        for number, (part, some) in enumerate(zip(parts, shown, strict=True), 1)
        for at, member in enumerate(some)
    ]
    notes = [
        "The parts are those of the recommended repair." if split else "",
        f"{size - len(rows):,} more records are not shown." if size > len(rows) else "",
        f"{counted(len(filled) - len(names), 'more field')} did not fit." if len(filled) > len(names) else "",
    ]
    return Table("Members", [*(["Part"] if split else []), "Record", *names], rows, " ".join(filter(None, notes)))


def run_sentences(found: RunCauses) -> list[str]:
    """Describe the best cause across all black holes, and any limit on the analysis."""
    if not found.black_holes:
        return []
    if found.ids_match_nothing and not found.causes:
        return [NO_FIELDS_MATCH]
    if not found.causes:
        return ["No one value or rule holds the black holes together. The threshold may be too loose."]
    which = f", behind {found.causes[0].clusters:,} of the {found.black_holes:,} black holes"
    lines = [headline(found.causes, which if found.black_holes > 1 else "")]
    if found.in_part:
        lines.append(f"For {counted(found.in_part, 'black hole')}, only the records around the hub were studied.")
    return lines


def run_tables(found: RunCauses) -> list[Table]:
    """Tabulate the causes across all open black holes, and the rates of the fields."""
    return [causes(found.causes[:10], across=True), rates(found.fields)]
