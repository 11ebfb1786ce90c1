"""What the fields say: causes, conflicts, members and rates. Only pages that may show ids may show these."""

from collections.abc import Sequence

from er_monitor.analysis.causes.cause_results import RULE, WORD, Cause, Conflict, FieldRates, Part, RunCauses
from er_monitor.outputs.tables import Record, Table
from er_monitor.outputs.words import NOTHING, count, counted, sizes

CHARACTERS_SHOWN = 120


def _short(value: str, most: int = CHARACTERS_SHOWN) -> str:
    return value if len(value) <= most else value[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    return "0%" if not share else "<0.1%" if share < 0.001 else f"{share:.1%}" if share < 0.1 else f"{share:.0%}"


def named(cause: Cause) -> str:
    """A cause in a few words."""
    value = f'"{_short(cause.value)}"'
    return f"rule {value}" if cause.kind == RULE else f"{cause.field} {'has' if cause.kind == WORD else '='} {value}"


def headline(causes: list[Cause], which: str = "") -> str:
    """The best cause in a sentence or two, or nothing."""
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


def causes(found: list[Cause], across: bool = False) -> Table:
    """What holds one cluster together, or several."""
    rows: list[Sequence[str]] = [
        [
            named(cause),
            *[count(cause.clusters)] * across,
            count(cause.records),
            _percent(cause.share_inside),
            _percent(cause.share_elsewhere),
            count(cause.links),
            sizes(cause.sizes, cause.parts, 4) if cause.parts else NOTHING,
        ]
        for cause in found
    ]
    header = ["Cause", *[">Black holes"] * across, ">Records", ">Inside", ">Elsewhere", ">Links", "Sizes without them"]
    note = "A link rests on a value if both its ends have it, and little else in common."
    rules = " For a rule, the shares are of links." * any(cause.kind == RULE for cause in found)
    return Table(
        "What holds the black holes together" if across else "What holds it together", header, rows, note + rules
    )


def conflicts(found: list[Conflict]) -> Table:
    """The fields on which a cluster disagrees with itself."""
    rows: list[Sequence[str]] = [
        [each.field, count(each.distinct), "; ".join(f"{_short(v.value, 40)} ({v.records:,})" for v in each.values[:3])]
        for each in found
    ]
    return Table("Conflicts", ["Field", ">Values", "The commonest, with their records"], rows)


def rates(found: list[FieldRates]) -> Table:
    """How each field behaves over the run."""
    rows: list[Sequence[str]] = [
        [each.field, count(each.clusters), _percent(each.variation), _percent(each.homonymy)] for each in found
    ]
    note = (
        "Of the clusters that have a value: variation is the share that have several, "
        "and homonymy the share that have one in common with another cluster."
    )
    return Table("Fields over the whole run", ["Field", ">Clusters", ">Variation", ">Homonymy"], rows, note)


def members(
    parts: list[Part], size: int, most: int = 300, most_fields: int = 50, width: int = CHARACTERS_SHOWN
) -> Table:
    """At most so many members with their fields, part by part. `size` is that of the cluster."""
    parts, split = parts[: max(1, most // 3)], len(parts) > 1
    shown = [part.members[: most // len(parts)] for part in parts]
    filled = [name for name in (shown[0][0].fields if parts else ()) if any(m.fields[name] for p in shown for m in p)]
    names = filled[:most_fields]
    rows: list[Sequence[str]] = [
        [
            *["" if at else f"{number} ({counted(part.size, 'record')})"] * split,
            Record(member.record),
            *(_short(member.fields[name], width) for name in names),
        ]
        for number, (part, some) in enumerate(zip(parts, shown, strict=True), 1)
        for at, member in enumerate(some)
    ]
    notes = [
        "The parts are those of the recommended repair." * split,
        f"{size - len(rows):,} more records are not shown." * (size > len(rows)),
        f"{counted(len(filled) - len(names), 'more field')} did not fit." * (len(filled) > len(names)),
    ]
    return Table("Members", [*["Part"] * split, "Record", *names], rows, " ".join(filter(None, notes)))


def run_sentences(found: RunCauses) -> list[str]:
    """What was found across the black holes, and what was not looked at."""
    if not found.black_holes:
        return []
    if not found.causes:
        return ["No one value or rule holds the black holes together. The threshold may be too loose."]
    best, partly = found.causes[0], counted(found.in_part, "black hole")
    which = f", behind {best.clusters:,} of the {found.black_holes:,} black holes" * (found.black_holes > 1)
    return [
        headline(found.causes, which),
        *[f"For {partly}, only the records around the hub were studied."] * bool(found.in_part),
    ]


def run_tables(found: RunCauses) -> list[Table]:
    """The causes across all open black holes, and the rates of the fields."""
    return [causes(found.causes[:10], across=True), rates(found.fields)]
