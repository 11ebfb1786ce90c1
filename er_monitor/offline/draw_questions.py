"""The work of the `questions` command: replay one run or two, and draw a sheet about them."""

from collections.abc import Callable, Sequence
from typing import Any

from er_monitor.analysis.groups.grouping import Grouping
from er_monitor.analysis.questions.pair_sampling import QuestionSheet, ask_about_changes, ask_about_clusters, check_size
from er_monitor.errors import UsageError
from er_monitor.offline.replay import replay
from er_monitor.offline.replayed_run import Run
from er_monitor.options import Options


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
        run = replayed(sources, options)
        by = options.group_by
        group = None if by is None else Grouping.of(run.view, run.records, by, run.notices).group
        return ask_about_clusters(run.view, options.size, options.seed, group), [run]
    if options.group_by is not None:
        raise UsageError("--by does not go with --against, as `diff` gives no figures by group")
    earlier = options.against if isinstance(options.against, list | tuple) else [options.against]
    runs = [replayed(earlier, options.with_values(threshold=options.against_threshold)), replayed(sources, options)]
    return ask_about_changes(runs[0].view, runs[1].view, options.size, options.seed), runs
