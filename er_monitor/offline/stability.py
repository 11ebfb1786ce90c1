"""Replay the test units of `stability`: folders of runs, or the segments of a log."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from er_monitor.analysis.overview.derived_notices import GoldCoverage
from er_monitor.analysis.thresholds.stability import (
    JudgedDataSet,
    Stability,
    UnitScores,
    best_units,
    measure_segments,
    measure_unit,
)
from er_monitor.core.gold_judge import PairJudge
from er_monitor.core.segment_scores import SegmentScores
from er_monitor.errors import InputError, UsageError
from er_monitor.inputs.sources.files import CODECS, parts_of
from er_monitor.inputs.sources.object_stores import Location, locate
from er_monitor.inputs.sources.open_source import source_name
from er_monitor.inputs.sources.part_listing import pure_path
from er_monitor.model import Gold
from er_monitor.notices import NoticeCode, Notices
from er_monitor.offline.replay import replay, settings_for, short_names
from er_monitor.options import Options


def _files_by_name(folder: Location) -> dict[str, Location]:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; for the segments of one log, add --by segment")
    files: dict[str, Location] = {}
    for file in parts_of(folder):
        path = pure_path(file)
        name = (path.with_suffix("") if path.suffix.lower() in CODECS else path).stem.lower()
        if files.setdefault(name, file) != file:
            raise InputError(f"{files[name]} and {file} have one name, so neither can be paired")
    return files


def _data_set(file: Location | None, gold: Location, options: Options, notices: Notices) -> JudgedDataSet:
    """Replay one file against its gold. With no `file`, the data set is that of a matcher that found nothing."""
    segments = SegmentScores(1, bounded=False, by_name=False)
    run = replay([file] if file else [], options.with_values(gold=gold), notices, segments=segments, check_gold=False)
    view = run.view
    pairs = view.pairs()
    if len(pairs.score) and not run.has_scores:
        held = "clusters" if view.is_label(pairs.right).any() else "decisions with no score"
        raise InputError(
            f"{file} holds {held}, and stability is about scores and thresholds. Name the scores with --columns "
            "score=NAME, or measure this file with `replay --gold`"
        )
    if (coverage := GoldCoverage.of(view)).records and not coverage.seen:
        notices.add(NoticeCode.GOLD_UNSEEN, f"{file} names no record of {gold}, and so scores 0")
    if isinstance(view.judge, PairJudge):
        reference = float(view.judge.match.sum())
    else:
        assert isinstance(view.gold, Gold)
        sizes = np.bincount(view.gold.entity)
        reference = float((view.gold.weights(view.settings.sampling) * sizes * (sizes - 1) / 2).sum())
    return JudgedDataSet.of(segments.unnamed(), reference)


def _folder_unit(folder: Location, gold: dict[str, Location], options: Options, notices: Notices) -> UnitScores:
    files = _files_by_name(folder)
    if not files.keys() & gold.keys():
        raise InputError(f"no file in {folder} has the name of a gold file, such as {next(iter(gold), 'none')!r}")
    if extra := files.keys() - gold.keys():
        message = f"{folder}: {len(extra)} files have no gold file and are left out, such as {min(extra)!r}"
        notices.add(NoticeCode.UNPAIRED_FILES, message)
    if missing := gold.keys() - files.keys():
        count = f"{len(missing)} of {len(gold)} data sets"
        notices.add(
            NoticeCode.MISSING_DATA_SETS, f"{folder}: {count} have no file, and score 0, such as {min(missing)!r}"
        )
    sets = {
        files.get(name, labels).name[: len(name)]: _data_set(files.get(name), labels, options, notices)
        for name, labels in gold.items()
    }
    return measure_unit(sets, options.tolerance)


def _segment_unit(source: Any, options: Options, notices: Notices) -> UnitScores:
    by_name = options.by == "segment"
    segments = SegmentScores(settings_for([source], options).window, bounded=False, by_name=by_name)
    run = replay([source], options, notices, segments=segments)
    if not run.view.gold:
        raise UsageError("stability needs --gold")
    run.warn_if_compacted("only the latest judged decisions before then count")
    if not (found := segments.named() if by_name else segments.windows()):
        no_segment = "no judged, scored decision names a segment (see --columns segment=NAME, or --by window)"
        cause = no_segment if by_name else "there are fewer judged decisions than --window"
        raise InputError(f"{source_name(source)}: {cause}")
    return measure_segments(found, options.tolerance)


def measure_units(sources: Sequence[Any], options: Options, notices: Notices) -> Stability:
    """Measure each source as one test unit, named after it.

    Raises:
        InputError: There is no gold, no file pairs with a gold file, or a source has no scores or segments.
    """
    options = options.for_any_scores()
    if options.by != "file":
        units = [_segment_unit(source, options, notices) for source in sources]
    elif options.gold is None or isinstance(options.gold, list | tuple):
        raise UsageError("stability needs --gold FOLDER, once")
    else:
        units = [
            _folder_unit(locate(source), _files_by_name(locate(options.gold)), options, notices) for source in sources
        ]
    named = dict(zip(short_names(sources), units, strict=True))
    for name, unit in named.items():
        if unit.score_range != 1:
            scale = f"so the spread of its thresholds is divided by their range, {unit.score_range:.6g}"
            notices.add(NoticeCode.SCORE_SCALE, f"{name}: scores go beyond 0 to 1, {scale}, for the STD score")
    return Stability(named, best_units(named), notices.all, notices.inputs)
