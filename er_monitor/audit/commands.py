"""The commands that read finished logs and write their output files. The command line and the API share them."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Generic, TypeVar

from er_monitor.analysis import sample as samples
from er_monitor.analysis.diff import Diff
from er_monitor.analysis.explain import Explanation, Study
from er_monitor.analysis.questions.design import Sheet
from er_monitor.analysis.stability import Stability
from er_monitor.analysis.sweep import Sweep
from er_monitor.analysis.timeline import Timeline
from er_monitor.analysis.trend import Trend
from er_monitor.analysis.verdict import OK
from er_monitor.audit.asking import ask
from er_monitor.audit.compare import compare, compare_series
from er_monitor.audit.folders import Audit, out_folder, write_result
from er_monitor.audit.provenance import provenance
from er_monitor.audit.replay import replay as replayed
from er_monitor.audit.run import Run
from er_monitor.audit.spark.entry import audit_on_spark, is_for_spark
from er_monitor.audit.units import measure_units
from er_monitor.errors import UsageError
from er_monitor.inputs.sources.files import Progress
from er_monitor.inputs.sources.kinds import source_name
from er_monitor.inputs.sources.staging import staged
from er_monitor.notices import Notices, log
from er_monitor.options import Options
from er_monitor.outputs.exports import json_lines, write_sheet
from er_monitor.outputs.pages.reading_page import path_shown
from er_monitor.outputs.question_sheet import fields_by_id, write_questions
from er_monitor.outputs.words import score

if TYPE_CHECKING:
    from er_monitor.audit.spark.audited_log import AuditedLog

T = TypeVar("T")
Sources = Sequence[Any]

# The timeline's first step when no report is written: only a notebook may show it. With --json none is kept.
COARSE_STEP = 1024


@dataclass(frozen=True)
class Done(Generic[T]):
    """The result of a command, with what its caller must still report or print."""

    result: T
    failure: str | None = None  # why a --fail-on option was met
    write_sheet: Callable[[IO[str]], None] | None = None  # for a sheet that no --out has taken


CommandFunction = Callable[[Sources, Options, Progress | None], Done[T]]


def _with_remote_output(command: CommandFunction[T]) -> Callable[..., Done[T]]:
    """Decorate a command so that `--out` may name an object store: it writes locally, and the files are uploaded."""

    @wraps(command)
    def run(sources: Sources, options: Options, progress: Progress | None = None) -> Done[T]:
        with staged(options.out) as out, staged(options.sheet, is_folder=False) as sheet:
            return command(sources, options.changed(out=out, sheet=sheet), progress)

    return run


def _failure_message(verdict: str, reasons: Sequence[str]) -> str:
    return f"the verdict is {verdict}: {'; '.join(reasons)}"


def replay(sources: Sources, options: Options, progress: Progress | None = None) -> Done["Audit | AuditedLog"]:
    """Replay the sources as one log, on this machine or on Spark, and write the report if asked."""
    if options.openmetrics and not options.out:
        raise UsageError("--openmetrics needs --out")
    if is_for_spark(sources, options):
        audit: Audit | AuditedLog = audit_on_spark(sources, options)
    else:
        with staged(options.out) as out:
            audit = _audit_locally(sources, options, out_folder(out), progress)
    summary = audit.summary
    fails = options.fail_on_alert and (summary.verdict != OK or summary.drifting)
    return Done(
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
        run.mind_folded("the report's list of alert changes and its backfill begin there")
    audit = Audit(run, sources, options)
    run.heed(audit.summary.notices)
    if out:
        audit.write(out)
    return audit


def _write_repair(study: Study, options: Options, path: str) -> None:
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
def explain(sources: Sources, options: Options, progress: Progress | None = None) -> Done[Explanation]:
    """Explain one cluster, and write its repair if asked."""
    if options.record is None:
        raise UsageError("explain needs --record ID, naming any member of the cluster")
    if options.repair is not None and not options.write_repair:
        raise UsageError("--repair needs --write-repair FILE")
    read = (*sources, options.gold, options.records, options.initial)
    paths = [Path(each).resolve() for each in read if isinstance(each, str | Path)]
    if options.write_repair and Path(options.write_repair).resolve() in paths:
        raise UsageError("--write-repair would overwrite the log or another input; choose another file")
    out = out_folder(options.out)
    run = replayed(sources, options, progress=progress, all_fields=True)
    (study,) = run.studies([options.record])
    result = study.explanation(bool(out), run.notices.all)
    if out:
        write_result(out, "explain", result, provenance(sources, options, run.notices, [run]))
    if options.write_repair:
        _write_repair(study, options, options.write_repair)
    return Done(result)


@_with_remote_output
def sweep(sources: Sources, options: Options, progress: Progress | None = None) -> Done[Sweep]:
    """Work out the outcome at every threshold."""
    out = out_folder(options.out)
    run = replayed(sources, options.for_any_scores(), progress=progress)
    result = run.sweep(options.at)
    if out:
        write_result(out, "sweep", result, provenance(sources, options, run.notices, [run]))
    return Done(result)


@_with_remote_output
def stability(sources: Sources, options: Options, progress: Progress | None = None) -> Done[Stability]:
    """Compute the stability measures, with each source as one test unit."""
    out = out_folder(options.out)
    notices = Notices()
    result = measure_units(sources, options, notices)
    if out:
        write_result(out, "stability", result, provenance(sources, options, notices))
    return Done(result)


def _run_name(sources: Sources, run: Run) -> str:
    threshold = f" at {score(run.view.settings.cutoff)}" if run.scored and not run.matched else ""
    return ", ".join(path_shown(source_name(source)) for source in sources) + threshold


@_with_remote_output
def diff(sources: Sources, options: Options, progress: Progress | None = None) -> Done[Diff]:
    """Compare two runs, each of which is a source or a list of them."""
    out = out_folder(options.out)
    notices = Notices()
    before, after = (list(each) if isinstance(each, list | tuple) else [each] for each in sources)
    result, runs = compare(before, after, options, notices)
    result = replace(result, names=(_run_name(before, runs[0]), _run_name(after, runs[1])))
    if out:
        write_result(out, "diff", result, provenance(before + after, options, notices, runs))
    fails = options.fail_on_regression and result.fails
    return Done(result, _failure_message(result.verdict, result.verdict_reasons) if fails else None)


@_with_remote_output
def trend(sources: Sources, options: Options, progress: Progress | None = None) -> Done[Trend]:
    """Compare each run with the one before. Gold that a run lacks is left out, or growth would look like recall."""
    from er_monitor.outputs.pages.trend_page import step_folder

    out = out_folder(options.out)
    notices = Notices()
    options = options if "unseen" in options.given else options.changed(unseen="ignore")

    def write_step(number: int, step: Diff, runs: tuple[Run, Run]) -> None:
        if folder := out and out_folder(out / step_folder(number)):
            origin = provenance(sources[number - 2 : number], options, runs[1].notices, runs)
            names = _run_name(sources[number - 2 : number - 1], runs[0]), _run_name([sources[number - 1]], runs[1])
            write_result(folder, "diff", replace(step, names=names), origin)

    result = compare_series(sources, options, notices, write_step)
    if out:
        write_result(out, "trend", result, provenance(sources, options, notices))
    return Done(result)


def _check_sheet(options: Options) -> None:
    if options.sheet and Path(options.sheet).exists():
        raise UsageError(f"{options.sheet} exists, and may hold someone's labels or answers; choose another name")
    if options.sheet and not Path(options.sheet).parent.is_dir():
        raise UsageError(f"--out: there is no folder {Path(options.sheet).parent}")


def _with_sheet(result: T, options: Options, write: Callable[[IO[str]], None]) -> Done[T]:
    if not options.sheet:
        return Done(result, write_sheet=write)
    with Path(options.sheet).open("x", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark
        write(file)
    return Done(result)


@_with_remote_output
def sample(sources: Sources, options: Options, progress: Progress | None = None) -> Done[samples.Sample]:
    """Draw a sheet to label."""
    _check_sheet(options)
    result = samples.sample(replayed(sources, options, progress=progress).view, options.size, options.seed)
    if result.clusters_cut_short:
        log.warning("%d draws list only their %d nearest cluster-mates", result.clusters_cut_short, samples.MOST_MATES)
    log.info(
        "drew %d records. In the column `same`, put yes or no for whether each record is the drawn one's entity, and "
        "add rows for any that are missing. Then use the sheet with --gold SHEET --sampling by-record",
        result.draws,
    )
    return _with_sheet(result, options, lambda file: write_sheet(file, result.rows))


@_with_remote_output
def questions(sources: Sources, options: Options, progress: Progress | None = None) -> Done[Sheet]:
    """Draw a sheet of pairs to judge."""
    _check_sheet(options)
    sheet, runs = ask(sources, options, partial(replayed, progress=progress, all_fields=True))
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
        log.warning("there is nothing to ask: %s", why)
    ids = [end for row in sheet.rows for end in (row.left, row.right)]
    return _with_sheet(
        sheet, options, lambda file: write_questions(file, sheet.rows, fields_by_id(runs[-1].records, ids))
    )


COMMANDS: dict[str, Callable[..., Done[Any]]] = {
    "replay": replay,
    "explain": explain,
    "sweep": sweep,
    "stability": stability,
    "diff": diff,
    "trend": trend,
    "sample": sample,
    "questions": questions,
}
