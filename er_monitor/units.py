"""Gather the test units of `stability`: folders of runs, or the segments of a log."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from er_monitor.analysis.stability import DataSet, measure_segments, measure_unit
from er_monitor.core.judge import PairJudge
from er_monitor.core.segments import Segments
from er_monitor.errors import InputError
from er_monitor.inputs.files import CODECS, parts_of
from er_monitor.job import Job, source_name
from er_monitor.model import Gold
from er_monitor.offline import replay


def _by_name(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; for the segments of one log, add --by segment")
    files: dict[str, Path] = {}
    for file in parts_of(folder):
        name = (file.with_suffix("") if file.suffix.lower() in CODECS else file).stem.lower()
        if files.setdefault(name, file) != file:
            raise InputError(f"{files[name]} and {file} have one name, so neither can be paired")
    return files


def _data_set(file: Path, gold: Path, job: Job) -> DataSet:
    job = replace(job, gold=gold)
    segments = Segments(1, bounded=False, by_name=False)
    monitor = replay([file], job, segments=segments, check_gold=False).monitor
    if isinstance(monitor.judge, PairJudge):
        reference = float(monitor.judge.match.sum())
    else:
        assert isinstance(monitor.gold, Gold)
        sizes = np.bincount(monitor.gold.entity)
        reference = float((monitor.gold.weights(monitor.settings.sampling) * sizes * (sizes - 1) / 2).sum())
    return DataSet.of(segments.unnamed(), reference)


def _folder_unit(folder: Path, gold: dict[str, Path], job: Job, tolerance: float) -> dict[str, Any]:
    files = _by_name(folder)
    if not files.keys() & gold.keys():
        raise InputError(f"no file in {folder} has the name of a gold file, such as {next(iter(gold), 'none')!r}")
    if extra := files.keys() - gold.keys():
        job.warn(f"{folder}: {len(extra)} files have no gold file and are left out, such as {min(extra)!r}")
    if missing := gold.keys() - files.keys():
        job.warn(f"{folder}: {len(missing)} gold files have no run and are left out, such as {min(missing)!r}")
    paired = {name: file for name, file in files.items() if name in gold}
    stem = {name: file.name[: len(name)] for name, file in paired.items()}
    return measure_unit({stem[name]: _data_set(file, gold[name], job) for name, file in paired.items()}, tolerance)


def _segment_unit(source: Any, job: Job, by: str, tolerance: float) -> dict[str, Any]:
    segments = Segments(job.settings_for([source]).window, bounded=False, by_name=by == "segment")
    if not replay([source], job, segments=segments).monitor.gold:
        raise InputError("stability needs --gold")
    if not (found := segments.named() if by == "segment" else segments.windows()):
        raise InputError(
            f"{source_name(source)}: no judged, scored decision names a segment (see --columns segment=NAME, "
            "or --by window)"
            if by == "segment"
            else f"{source_name(source)}: there are fewer judged decisions than --window"
        )
    return measure_segments(found, tolerance)


def measure_units(sources: Sequence[Any], job: Job, by: str, tolerance: float) -> dict[str, Any]:
    if by not in ("file", "segment", "window"):
        raise InputError("--by must be file, segment or window")
    if job.threshold is None:
        job = job.for_any_scores()
    names = [Path(source_name(source)).resolve().name for source in sources]
    if len(set(names)) < len(names):
        names = [source_name(source) for source in sources]
    if by != "file":
        units = [_segment_unit(source, job, by, tolerance) for source in sources]
    elif job.gold is None:
        raise InputError("stability needs --gold FOLDER")
    else:
        units = [_folder_unit(Path(source), _by_name(Path(job.gold)), job, tolerance) for source in sources]
    return {"units": dict(zip(names, units, strict=True))}
