"""Results as tables of text, for the terminal and the pages alike."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from er_monitor.core.alerts import Alert
from er_monitor.core.snapshot import Snapshot
from er_monitor.outputs import words
from er_monitor.outputs.words import NOTHING, count, highest, interval, score, share, signed, sizes


class Table(NamedTuple):
    title: str
    header: Sequence[str]  # a name that begins with ">" heads a column of numbers
    rows: list[Sequence[str]]
    note: str = ""


class Record(str):
    """A cell that a live page turns into a link to this record's cluster."""


class AlertId(str):
    """A cell that a page turns into a link to this alert's explanation."""


def _first(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], most: int) -> Table:
    listed = list(rows)
    return Table(
        title,
        header,
        listed[:most],
        f"{len(listed) - most:,} more are not shown." if len(listed) > most else "",
    )


def _state(alert: Alert) -> str:
    if alert.merged_into:
        return f"merged into {alert.merged_into}"
    if not alert.is_open:
        return f"resolved at {alert.resolved_at:,}"
    return (alert.status or "drifting") if alert.firing else "acknowledged"


def alerts(now: Snapshot, most: int) -> Table:
    ranked = sorted(
        now.alerts, key=lambda alert: (not alert.is_open, not alert.firing, bool(alert.status), -alert.size)
    )
    rows = (
        [
            AlertId(a.id) if a.status else a.id,
            _state(a),
            count(a.size or None),
            a.member or NOTHING,
            "; ".join(a.reasons),
        ]
        for a in ranked
    )
    return _first("Alerts", ["Alert", "State", ">Records", "A member", "Why"], rows, most)


def accuracy(now: Snapshot) -> Table:
    estimated = now.estimated if now.sampled else None
    rows: list[Sequence[str]] = [
        [
            name,
            *([share(estimated[key]["value"]), interval(estimated[key])] if estimated else []),
            share(now.gold.observed[key]),
        ]
        for key, name in words.MEASURE_NAMES.items()
        if now.gold
    ]
    header = [
        "Measure",
        *([">Estimated", ">95% interval"] if estimated else []),
        ">In the sample" if now.sampled else ">Value",
    ]
    return Table("Accuracy", header, rows, "Precision in the sample is optimistic." if now.sampled else "")


def _ec(ec: int | None, labelled: int, size: int) -> str:
    return NOTHING if ec is None else f"{'at least ' if labelled < size else ''}{ec:,}"


def clusters(title: str, listed: list[dict[str, Any]], most: int = 10) -> Table:
    rows = (
        [
            Record(c["record"]),
            count(c["size"]),
            _ec(c["ec"], c["labelled"], c["size"]),
            count(c["labelled"]),
            c["alert"] or NOTHING,
        ]
        for c in listed
    )
    return _first(title, ["Cluster of", ">Records", ">EC", ">Labelled", "Alert"], rows, most)


def fragmented(entities: list[dict[str, Any]], title: str = "Most fragmented entities") -> Table:
    rows: list[Sequence[str]] = [
        [
            entity["entity"],
            (f"{entity['ed_before']:,} to " if "ed_before" in entity else "") + count(entity["ed"]),
            count(entity["records"]),
            ", ".join(f"{part['record']} ({part['labelled']:,})" for part in entity["fragments"][:4])
            + ", ..." * (entity["ed"] > 4),
        ]
        for entity in entities
    ]
    return Table(title, ["Entity", ">ED", ">Records", "Largest pieces: a record, and how many"], rows)


def non_matches(now: Snapshot) -> Table:
    pairs = now.pair_gold.examples if now.pair_gold else []
    return Table(
        "Labelled non-matches that share a cluster",
        ["Record", "Record"],
        [list(map(Record, pair)) for pair in pairs],
    )


def repairs(found: dict[str, Any]) -> Table:
    with_gold = found["gold"] is not None
    rows: list[Sequence[str]] = [
        [
            f"{r['number']}. {r['description']}{' (recommended)' if r['recommended'] else ''}",
            count(r["links_cut"]),
            sizes(r["sizes"], r["parts"]),
            *([count(highest(r["ec"])), count(highest(r["ed"]))] if with_gold else []),
        ]
        for r in found["repairs"]
    ]
    header = ["Repair", ">Links cut", "Sizes left", *([">Top EC", ">Top ED"] if with_gold else [])]
    if any(repair["recommended"] for repair in found["repairs"]):
        return Table(
            "Repairs",
            header,
            rows,
            "Black holes seldom have one culprit. Any repair may cut some true links too.",
        )
    return Table("Repairs", header, rows, "None is recommended: the cluster does not fall into clear groups.")


def evidence(found: dict[str, Any], most: int = 5) -> list[Table]:
    timed = any(merge["time"] is not None for merge in found["merges"])
    merges: list[Sequence[str]] = [
        [
            count(m["position"]),
            *[words.moment(m["time"])] * timed,
            m["left"],
            m["right"],
            score(m["score"]),
            f"{m['left_size']:,} + {m['right_size']:,}",
        ]
        for m in found["merges"][:most]
    ]
    entities = found["gold"]["entities"] if found["gold"] else []
    paths: list[Sequence[str]] = [
        [
            score(c["score"]),
            " \N{RIGHTWARDS ARROW} ".join(c["path"]) + " ..." * (c["path_links"] >= len(c["path"])),
        ]
        for c in found["contradictions"][:most]
    ]
    return [
        Table("Largest merges", [">Event", *["Time"] * timed, "Record", "Record", ">Score", ">Sizes"], merges),
        Table(
            "Hubs",
            ["Record", ">Links"],
            [[hub["record"], count(hub["degree"])] for hub in found["hubs"][:most]],
        ),
        Table(
            "Gold entities inside",
            ["Entity", ">Records", ">ED"],
            [[e["entity"], count(e["records"]), count(e["ed"])] for e in entities[:most]],
        ),
        Table(
            "Contradictions",
            [">Score", "The two ends were rejected, yet this path joins them"],
            paths,
            f"Rejected pairs inside: {found['rejected_pairs']:,}.",
        ),
    ]


def sweep(result: dict[str, Any], most: int = 20) -> Table:
    entries, marked = result["thresholds"], (result["recommended"], result["black_holes_from"])
    step = -(-len(entries) // most)
    rows: list[Sequence[str]] = []
    for index, entry in enumerate(entries):
        if index % step == 0 or entry["threshold"] in marked:
            after = (
                {key: value["value"] for key, value in entry["estimated"].items()}
                if entry["estimated"]
                else entry["observed"] or {}
            )
            judged = [
                share((entry["decision_accuracy"] or {}).get("f1")),
                *(share(after.get(f"pair_{m}")) for m in ("precision", "recall")),
            ]
            gold = [
                *judged,
                share(entry["closure_f1"]),
                count(highest(entry["ec"])),
                count(highest(entry["ed"])),
            ]
            mark = "best" if entry["threshold"] == marked[0] else ""
            rows.append(
                [
                    f"{mark} {score(entry['threshold'])}".strip(),
                    count(entry["largest_cluster"]),
                    count(entry["black_holes"]),
                    *(gold if result["recommended_by"] else []),
                ]
            )
    gold = (
        [">F1 of decisions", ">Precision", ">Recall", ">F1", ">Top EC", ">Top ED"] if result["recommended_by"] else []
    )
    note = (
        "Precision, recall and F1 are pairwise, after closure. " * bool(gold)
        + "EC is a lower bound. " * entries[0]["ec_is_lower_bound"]
    )
    return Table(
        "Thresholds",
        [">Threshold", ">Largest cluster", ">Black holes", *gold],
        rows,
        note + "Black holes are counted among the 30 largest suspects.",
    )


def stability(units: dict[str, Any]) -> list[Table]:
    names = words.STABILITY_NAMES
    overview: list[Sequence[str]] = [[name, *(share(unit[key]) for key in names)] for name, unit in units.items()]
    details = [
        _first(
            f"Data sets of {name}",
            ["Data set", ">TP", ">FP", ">FN", ">maxF", ">At threshold", ">ROC-AUC"],
            (
                [
                    key,
                    *(f"{d[k]:,.6g}" for k in ("tp", "fp", "fn")),
                    share(d["max_f"]),
                    score(d["max_f_ct"]),
                    share(d["auc"]),
                ]
                for key, d in unit["datasets"].items()
            ),
            100,
        )
        for name, unit in units.items()
    ]
    note = (
        "maxF: F with each data set's own best threshold. uniF: F with one threshold for all. comF: their mean. "
        "STD score: 1 when the best thresholds agree. ROC-AUC: how well scores rank true pairs above false ones."
    )
    return [
        Table(
            "Stability and credibility",
            ["Test unit", *(f">{name}" for name in names.values())],
            overview,
            note,
        ),
        *details,
    ]


def diff(result: dict[str, Any]) -> list[Table]:
    change: list[Sequence[str]] = [
        [
            words.MEASURE_NAMES[key],
            share(m["before"]),
            share(m["after"]),
            signed(m["change"]),
            interval(m),
            "significant loss" * m["significant_loss"],
        ]
        for key, m in (result["accuracy"] or {}).items()
    ]
    shapes = [
        Table(
            f"Largest {shape}",
            [">Records", "Sizes before", "Sizes after", "Some members"],
            [
                [
                    count(g["records"]),
                    *(sizes(g[f"sizes_{run}"], g[f"clusters_{run}"], 4) for run in ("before", "after")),
                    ", ".join(g["examples"][:3]),
                ]
                for g in result[shape]["largest"][:5]
            ],
        )
        for shape in ("merged", "split", "regrouped")
    ]
    tops: list[Sequence[str]] = [
        [name, *(count(top(result[run])) for run in ("before", "after"))]
        for name, top in (
            ("Clusters", lambda run: run["clusters"]),
            ("Largest cluster", lambda run: run["largest_cluster"]),
            ("Highest EC", lambda run: highest(run["ec"])),
            (
                "Clusters with EC over 1",
                lambda run: run["gold"] and sum(run["ec"].values()) - run["ec"].get("1", 0),
            ),
            ("Highest ED", lambda run: highest(run["ed"])),
            (
                "Entities with ED over 1",
                lambda run: run["gold"] and sum(run["ed"].values()) - run["ed"].get("1", 0),
            ),
        )
    ]
    return [
        clusters("New black holes", result["new_black_holes"]),
        clusters("Mended black holes", result["mended_black_holes"]),
        Table("Accuracy", ["Measure", ">Before", ">After", ">Change", ">95% interval", ""], change),
        Table(
            "Shape of the clusters",
            ["", ">Before", ">After"],
            tops,
            "EC is a lower bound." * result["after"]["ec_is_lower_bound"],
        ),
        fragmented(result["shattered_entities"], "Entities that shattered"),
        *shapes,
    ]
