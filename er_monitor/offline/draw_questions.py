"""The work of the `questions` and `sample` commands: replay one run or two, and draw a sheet about them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from er_monitor.analysis.groups.grouping import Grouping
from er_monitor.analysis.questions.pair_sampling import (
    QuestionSheet,
    ask_about_changes,
    ask_about_clusters,
    check_size,
    sheet_of_pairs,
    shuffled_sheet,
)
from er_monitor.analysis.questions.question_encoding import PRECISION, RECALL, SUSPECTS
from er_monitor.analysis.questions.record_sample import RecordSample, sample
from er_monitor.analysis.questions.run_estimates import matching_draws
from er_monitor.analysis.suspects.draw import draw_suspects
from er_monitor.errors import UsageError
from er_monitor.inputs.records.uncompared import uncompared_ids
from er_monitor.notices import log
from er_monitor.offline.comparison import add_uncompared_to_both
from er_monitor.offline.replay import replay
from er_monitor.offline.replayed_run import Run
from er_monitor.options import Options

_NO_SEARCH = "with no --records to search, this sheet can give only an upper bound on recall"


def draw_questions(
    sources: Sequence[Any], options: Options, replayed: Callable[[Sequence[Any], Options], Run] = replay
) -> tuple[QuestionSheet, list[Run]]:
    """Replay the sources and draw the questions.

    Args:
        sources: The log. With `options.against`, it is the later of two runs.
        options: The command's options.
        replayed: The function that replays a list of sources.

    Returns:
        The sheet, and the runs that it is about, the earlier one first.

    Raises:
        UsageError: If the options conflict or are out of range.
    """
    check_size(options.size, options.seed)
    if options.against is None:
        if options.against_threshold is not None:
            raise UsageError("--against-threshold needs --against; to compare two thresholds, name the same log there")
        if options.group_by is not None and options.about != PRECISION:
            raise UsageError(
                f"--by goes only with --about precision; `replay --by` takes a sheet about {options.about} too"
            )
        run = replayed(sources, options)
        return _TOPICS[options.about](run, options), [run]
    if options.about != PRECISION:
        raise UsageError("--about does not go with --against, which asks about all the pairs that changed")
    if options.group_by is not None:
        raise UsageError("--by does not go with --against, as `diff` gives no figures by group")
    earlier = options.against if isinstance(options.against, list | tuple) else [options.against]
    runs = [replayed(earlier, options.with_values(threshold=options.against_threshold)), replayed(sources, options)]
    add_uncompared_to_both(*runs)
    return ask_about_changes(runs[0].view, runs[1].view, options.size, options.seed), runs


def _about_precision(run: Run, options: Options) -> QuestionSheet:
    by = options.group_by
    group = None if by is None else Grouping.of(run.view, run.records, by, run.notices).group
    return ask_about_clusters(run.view, options.size, options.seed, group)


def _about_recall(run: Run, options: Options) -> QuestionSheet:
    from er_monitor.analysis.questions.recall_sampling import RecallPool, ask_about_recall  # scipy is slow to load

    if not run.records.has_fields:
        log.warning(_NO_SEARCH)
    rng = np.random.default_rng(options.seed)
    pool = RecallPool.of(run.view, run.records, uncompared_in(run), rng)
    if run.answers and any(draw.about == PRECISION for draw in matching_draws(run.view, run.answers)):
        questions = pool.questions(options.size, rng)
    else:
        questions = ask_about_recall(run.view, pool, options.size, rng)
    return shuffled_sheet(questions, options.seed, rng)


def draw_sample(run: Run, options: Options) -> RecordSample:
    """Draw the records of `sample`, each with its candidates."""
    if not run.records.has_fields:
        log.warning(_NO_SEARCH)
    return sample(run.view, options.size, options.seed, run.records, uncompared_in(run))


def uncompared_in(run: Run) -> pa.StringArray:
    """Return the ids of the rows of `--records` that the run's log never names."""
    ids = uncompared_ids(run.view, run.records.table) if run.records.table else pa.array([], pa.string())
    if len(ids):
        log.info("%s rows of --records are not in the log, and count as clusters of one", f"{len(ids):,}")
    return ids


def _about_suspects(run: Run, options: Options) -> QuestionSheet:
    return sheet_of_pairs(run.view, draw_suspects(run.view, run.records, options.size, options.seed), options.seed)


_TOPICS = {PRECISION: _about_precision, SUSPECTS: _about_suspects, RECALL: _about_recall}
