"""Write `false_links.csv` and `missed_links.csv`."""

import csv
from pathlib import Path

from er_monitor.analysis.measures.wrong_links import LinkList, WrongLink, WrongLinks
from er_monitor.outputs.exports import escape_for_spreadsheet

FALSE_LINKS, MISSED_LINKS = "false_links.csv", "missed_links.csv"


def write_link_lists(folder: Path, links: WrongLinks | None) -> None:
    """Write both files. If `links` is None, remove them instead: an empty list would imply that nothing is wrong."""
    if links is None:
        for name in (FALSE_LINKS, MISSED_LINKS):
            (folder / name).unlink(missing_ok=True)  # left by an earlier run
        return
    for name, listed in _by_file(links).items():
        with (folder / name).open("w", newline="", encoding="utf-8-sig") as file:  # Excel needs the mark
            writer = csv.writer(file)
            writer.writerow(WrongLink._fields)
            writer.writerows(map(_cell, row) for row in listed.rows)


def describe_link_lists(links: WrongLinks) -> list[str]:
    """Return a sentence for each file that says how many pairs it lists, and whether it was truncated."""
    return [
        f"{name} lists the worst {len(listed.rows):,} of {listed.total:,} pairs."
        if len(listed.rows) < listed.total
        else f"{name} lists {listed.total:,} {'pair' if listed.total == 1 else 'pairs'}."
        for name, listed in _by_file(links).items()
    ]


def _by_file(links: WrongLinks) -> dict[str, LinkList]:
    return {FALSE_LINKS: links.false, MISSED_LINKS: links.missed}


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return escape_for_spreadsheet(value) if isinstance(value, str) else value
