"""The provenance section of a report: the inputs, checksums and options needed to reproduce its figures."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from er_monitor.inputs.sources.checksums import checksum
from er_monitor.inputs.sources.open_source import SourceKind, kind_of_source, source_name
from er_monitor.model import Gold
from er_monitor.notices import Notices
from er_monitor.offline.replay import settings_for
from er_monitor.offline.replayed_run import Run
from er_monitor.options import Options, declarations, each_given, flag
from er_monitor.outputs import formatting
from er_monitor.outputs.pages import notices_and_inputs
from er_monitor.outputs.tables import Provenance, Table

# The options that affect a result, apart from those in `Settings`.
_RESULT_OPTIONS = (
    *("columns", "gold_columns", "record_columns", "sides", "gold_sides", "header", "gold_header"),
    *("match_words", "null_ids"),
    *("encoding", "gold_encoding", "until", "on_invalid", "acknowledge", "after_threshold", "gate", "tolerance"),
    *("group_by", "by", "at"),
)


def _sha256(source: Any) -> str:
    is_files = kind_of_source(source) in (SourceKind.TEXT_FILE, SourceKind.PARTS)
    return checksum(source) if is_files else "none: it is not a finished file"


def _inputs_table(sources: Sequence[Any], options: Options, runs: Sequence[Run]) -> Table:
    counts: list[int | None] = [count for run in runs for count in run.events_per_source[:-1]]
    gold = runs[0].view.gold if runs else None
    gold_rows = len(gold.records if isinstance(gold, Gold) else gold.left) if gold else None
    golds = each_given(options.gold)
    sheets = options.answers if isinstance(options.answers, list) else [options.answers]
    inputs = [
        *(("log", *each) for each in zip(sources, counts or [None] * len(sources), strict=False)),
        ("initial clusters", options.initial, runs[0].events_per_source[-1] if runs else None),
        *(("gold", each, gold_rows if len(golds) == 1 else None) for each in golds),
        *(("records", each, None) for each in each_given(options.records)),
        ("kept apart", options.keep_apart, len(runs[0].engine.kept_apart.left) if runs else None),
        *(("answers", sheet, None) for sheet in sheets if isinstance(sheet, str | os.PathLike)),
    ]
    rows: list[Sequence[str]] = [
        [role, notices_and_inputs.path_shown(source_name(source)), formatting.count(count), _sha256(source)]
        for role, source, count in inputs
        if source is not None
    ]
    ends = [run.view.snapshot() for run in runs]
    left_out = (
        f"Invalid rows skipped: {sum(end.invalid for end in ends):,}. "
        f"Rows that are no events: {sum(end.skipped for end in ends):,}."
    )
    return Table("Inputs", ["Role", "Name", ">Rows used", "SHA-256"], rows, left_out if runs else "")


def settings_table(sources: Sequence[Any], options: Options, runs: Sequence[Run] = ()) -> Table:
    """Build the table of the options that affect the result."""
    settings = settings_for(sources, options)
    threshold = formatting.score(settings.cutoff)
    if any(run.has_match_values for run in runs):
        threshold += ", for decisions with no `match`"
    given = {name: getattr(options, name) for name in _RESULT_OPTIONS if name in options.given}
    shown = asdict(settings) | {"threshold": threshold} | given
    rows = [[_flag(name), _as_argument(value)] for name, value in shown.items() if value not in (None, ())]
    return Table("Settings", ["Option", "Value"], [*rows])


def _flag(name: str) -> str:
    declaration = declarations()[name]
    return declaration.flags[0] if declaration.flags else flag(name)


def _as_argument(value: object) -> str:
    """Format an option's value as it would be given on the command line."""
    if isinstance(value, dict):
        value = [f"{name}={each}" for name, each in value.items()]
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def provenance(sources: Sequence[Any], options: Options, notices: Notices, runs: Sequence[Run] = ()) -> Provenance:
    """Build the tables of the inputs with their checksums, how they were read, the settings and the skipped rows."""
    skipped: list[Sequence[str]] = [[bad.origin, bad.cause] for run in runs for bad in run.invalid[:20]]
    inputs = _inputs_table(sources, options, runs), notices_and_inputs.inputs(notices.inputs)
    settings = settings_table(sources, options, runs)
    return Provenance([*inputs, settings, Table("The first skipped rows", ["Where", "Why"], skipped)])
