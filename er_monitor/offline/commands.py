"""The commands that read finished logs and write their output files. The command line and the API share them."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Generic, TypeVar

from er_monitor.analysis.comparison.diff import Diff
from er_monitor.analysis.comparison.release_verdict import UNKNOWN
from er_monitor.analysis.comparison.trend import Trend
from er_monitor.analysis.explanation.explain import ClusterAnalysis, Explanation
from er_monitor.analysis.overview.timeline import Timeline
from er_monitor.analysis.overview.verdict import OK
from er_monitor.analysis.questions import record_sample as samples
from er_monitor.analysis.questions.pair_sampling import QuestionSheet
from er_monitor.analysis.thresholds.stability import Stability
from er_monitor.analysis.thresholds.sweep import Sweep
from er_monitor.errors import UsageError
from er_monitor.inputs.sources.files import Progress
from er_monitor.inputs.sources.open_source import source_name
from er_monitor.inputs.sources.staged_upload import staged
from er_monitor.notices import Notices, log
from er_monitor.offline.comparison import compare, compare_series
from er_monitor.offline.draw_questions import draw_questions, draw_sample
from er_monitor.offline.provenance import provenance
from er_monitor.offline.replay import replay as replayed
from er_monitor.offline.replayed_run import Run
from er_monitor.offline.report_folder import Audit, create_out_folder, remove_stale_steps, write_id_tables, write_result
from er_monitor.offline.spark.entry_point import audit_on_spark, is_for_spark
from er_monitor.offline.stability import measure_units
from er_monitor.options import Options, each_given
from er_monitor.outputs.exports import json_lines
from er_monitor.outputs.formatting import score
from er_monitor.outputs.pages.notices_and_inputs import path_shown
from er_monitor.outputs.question_sheet import fields_by_id, write_questions, write_sample

if TYPE_CHECKING:
    from er_monitor.offline.spark.run_audit import SparkAudit

T = TypeVar("T")
Sources = Sequence[Any]

# The timeline's first step when no report is written: only a notebook may show it. With --json none is kept.
COARSE_STEP = 1024


@dataclass(frozen=True)
class CommandResult(Generic[T]):
    """The result of a command, with what its caller must still report or print."""

    result: T
    failure: str | None = None  # why a --fail-on option was met
    write_sheet: Callable[[IO[str]], None] | None = None  # for a sheet that no --out has taken


CommandFunction = Callable[[Sources, Options, Progress | None], CommandResult[T]]


def _with_remote_output(command: CommandFunction[T]) -> Callable[..., CommandResult[T]]:
    """Decorate a command so that `--out` may name an object store: it writes locally, and the files are uploaded."""

    @wraps(command)
    def run(sources: Sources, options: Options, progress: Progress | None = None) -> CommandResult[T]:
        with staged(options.out) as out, staged(options.sheet, is_folder=False) as sheet:
            return command(sources, options.with_values(out=out, sheet=sheet), progress)

    return run


def _failure_message(verdict: str, reasons: Sequence[str]) -> str:
    return f"the verdict is {verdict}: {'; '.join(reasons)}"


def replay(sources: Sources, options: Options, progress: Progress | None = None) -> CommandResult["Audit | SparkAudit"]:
    """Replay the sources as one log, on this machine or on Spark, and write the report if asked."""
    if options.openmetrics and not options.out:
        raise UsageError("--openmetrics needs --out")
    if is_for_spark(sources, options):
        audit: Audit | SparkAudit = audit_on_spark(sources, options)
    else:
        with staged(options.out) as out:
            audit = _audit_locally(sources, options, create_out_folder(out), progress)
    summary = audit.summary
    fails = options.fail_on_alert and (summary.verdict != OK or summary.drifting)
    return CommandResult(
        audit,
        _failure_message(summary.verdict, summary.verdict_reasons or ["a score-drift alert is open"])
        if fails
        else None,
    )


def _audit_locally(sources: Sources, options: Options, out: Path | None, progress: Progress | None) -> Audit:
    step = 1 if out else sys.maxsize if options.json else COARSE_STEP
    timeline = Timeline(for_backfill=options.openmetrics, step=step)
    run = replayed(sources, options, timeline=timeline, progress=progress, all_fields=True)
    if out:
        run.warn_if_compacted("the report's list of alert changes and its backfill begin there")
    audit = Audit(run, sources, options)
    run.add_notices(audit.summary.notices)
    if out:
        audit.write(out)
    return audit


def _write_repair(study: ClusterAnalysis, options: Options, path: str) -> None:
    repairs, recommended = study.repairs
    number = int(recommended) if options.repair is None else options.repair
    if not 1 <= number <= len(repairs):
        trouble = "no repair is recommended" if options.repair is None else "there is no such repair"
        choice = f"choose one of 1 to {len(repairs)} with --repair" if repairs else "none splits this cluster"
        raise UsageError(f"{trouble}: {choice}")
    with Path(path).open("w") as file:
        file.writelines(json_lines(repairs[number - 1].events()))
    log.info("wrote repair %d to %s", number, path)


@_with_remote_output
def explain(sources: Sources, options: Options, progress: Progress | None = None) -> CommandResult[Explanation]:
    """Explain one cluster, and write its repair if asked."""
    if options.record is None:
        raise UsageError("explain needs --record ID, naming any member of the cluster")
    if options.repair is not None and not options.write_repair:
        raise UsageError("--repair needs --write-repair FILE")
    read = (*sources, *each_given(options.gold), *each_given(options.records), options.initial)
    paths = [Path(each).resolve() for each in read if isinstance(each, str | Path)]
    if options.write_repair and Path(options.write_repair).resolve() in paths:
        raise UsageError("--write-repair would overwrite the log or another input; choose another file")
    out = create_out_folder(options.out)
    run = replayed(sources, options, progress=progress, all_fields=True)
    (study,) = run.studies([options.record])
    result = study.explanation(bool(out), run.notices.all)
    if out:
        write_result(out, "explain", result, provenance(sources, options, run.notices, [run]))
    if options.write_repair:
        _write_repair(study, options, options.write_repair)
    return CommandResult(result)


@_with_remote_output
def sweep(sources: Sources, options: Options, progress: Progress | None = None) -> CommandResult[Sweep]:
    """Work out the outcome at every threshold."""
    out = create_out_folder(options.out)
    run = replayed(sources, options.for_any_scores(), progress=progress)
    result = run.sweep(options.at)
    if out:
        write_result(out, "sweep", result, provenance(sources, options, run.notices, [run]))
    return CommandResult(result)


@_with_remote_output
def stability(sources: Sources, options: Options, progress: Progress | None = None) -> CommandResult[Stability]:
    """Compute the stability measures, with each source as one test unit."""
    out = create_out_folder(options.out)
    notices = Notices()
    result = measure_units(sources, options, notices)
    if out:
        write_result(out, "stability", result, provenance(sources, options, notices))
    return CommandResult(result)


def _run_name(sources: Sources, run: Run) -> str:
    threshold = f" at {score(run.view.settings.cutoff)}" if run.has_scores and not run.has_match_values else ""
    return ", ".join(path_shown(source_name(source)) for source in sources) + threshold


@_with_remote_output
def diff(sources: Sources, options: Options, progress: Progress | None = None) -> CommandResult[Diff]:
    """Compare two runs, each of which is a source or a list of them."""
    out = create_out_folder(options.out)
    notices = Notices()
    before, after = (list(each) if isinstance(each, list | tuple) else [each] for each in sources)
    result, runs = compare(before, after, options, notices)
    result = replace(result, names=(_run_name(before, runs[0]), _run_name(after, runs[1])))
    if out:
        write_result(out, "diff", result, provenance(before + after, options, notices, runs))
    fails = (options.fail_on_regression and result.regression) or (
        options.fail_on_unknown and result.verdict == UNKNOWN
    )
    if out:
        write_id_tables(out, result, inputs_to_keep=before if fails else ())
    return CommandResult(result, _failure_message(result.verdict, result.verdict_reasons) if fails else None)


@_with_remote_output
def trend(sources: Sources, options: Options, progress: Progress | None = None) -> CommandResult[Trend]:
    """Compare each run with the one before. Gold that a run lacks is left out, or growth would look like recall."""
    from er_monitor.outputs.pages.trend_page import step_folder

    out = create_out_folder(options.out)
    notices = Notices()
    options = options if "unseen" in options.given else options.with_values(unseen="ignore")

    def write_step(number: int, step: Diff, runs: tuple[Run, Run]) -> None:
        if folder := out and create_out_folder(out / step_folder(number)):
            origin = provenance(sources[number - 2 : number], options, runs[1].notices, runs)
            names = _run_name(sources[number - 2 : number - 1], runs[0]), _run_name([sources[number - 1]], runs[1])
            write_result(folder, "diff", replace(step, names=names), origin)

    result = compare_series(sources, options, notices, write_step)
    if out:
        remove_stale_steps(out, len(sources))
        write_result(out, "trend", result, provenance(sources, options, notices))
    return CommandResult(result)


def _check_sheet(options: Options) -> None:
    if options.sheet and Path(options.sheet).exists():
        raise UsageError(f"{options.sheet} exists, and may hold someone's labels or answers; choose another name")
    if options.sheet and not Path(options.sheet).parent.is_dir():
        raise UsageError(f"--out: there is no folder {Path(options.sheet).parent}")


def _with_sheet(result: T, options: Options, write: Callable[[IO[str]], None]) -> CommandResult[T]:
    if not options.sheet:
        return CommandResult(result, write_sheet=write)
    with Path(options.sheet).open("x", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark
        write(file)
    return CommandResult(result)


@_with_remote_output
def sample(sources: Sources, options: Options, progress: Progress | None = None) -> CommandResult[samples.RecordSample]:
    """Draw a sheet to label."""
    _check_sheet(options)
    run = replayed(sources, options, progress=progress, all_fields=True)
    result = draw_sample(run, options)
    if result.clusters_cut_short:
        log.warning("%d draws list only their %d nearest cluster-mates", result.clusters_cut_short, samples.MOST_MATES)
    log.info(
        "drew %d records. In the column `same`, put yes or no for whether each record is the drawn one's entity, by "
        "hand or with `er-monitor review`. Then use the sheet with --gold SHEET --sampling by-record",
        result.draws,
    )
    ids = [row.record for row in result.rows]
    return _with_sheet(result, options, lambda file: write_sample(file, result.rows, fields_by_id(run.records, ids)))


@_with_remote_output
def questions(sources: Sources, options: Options, progress: Progress | None = None) -> CommandResult[QuestionSheet]:
    """Draw a sheet of pairs to judge."""
    _check_sheet(options)
    sheet, runs = draw_questions(sources, options, partial(replayed, progress=progress, all_fields=True))
    comparing = options.against is not None
    if sheet.rows:
        log.info(
            "drew %s of %s pairs. Put yes, no or unsure in the column `same`, by hand or with `er-monitor review`. "
            "Then give the sheet to `%s` as --answers",
            f"{len(sheet.rows):,}",
            f"{sheet.pairs:,}",
            "diff BEFORE AFTER" if comparing else "replay",
        )
    else:
        why = "the two runs join the same pairs" if comparing else "no two records share a cluster"
        if options.about == "suspects":
            why = "no cluster of 10 records or more is unchecked"
        log.warning("there is nothing to ask: %s", why)
    ids = [end for row in sheet.rows for end in (row.left, row.right)]
    return _with_sheet(
        sheet, options, lambda file: write_questions(file, sheet.rows, fields_by_id(runs[-1].records, ids))
    )


COMMANDS: dict[str, Callable[..., CommandResult[Any]]] = {
    "replay": replay,
    "explain": explain,
    "sweep": sweep,
    "stability": stability,
    "diff": diff,
    "trend": trend,
    "sample": sample,
    "questions": questions,
}
