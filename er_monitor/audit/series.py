"""Replay a series of runs, with no more than two in memory."""

from collections.abc import Callable, Sequence
from typing import Any

from er_monitor.analysis.diff import Diff, diff
from er_monitor.analysis.listing import largest_clusters
from er_monitor.analysis.summary import Capture
from er_monitor.analysis.trend import Release, Trend
from er_monitor.audit.compare import under_one_gold
from er_monitor.audit.replay import gold_of, replay, short_names
from er_monitor.audit.run import Run
from er_monitor.notices import Notice, Notices
from er_monitor.options import Options


def trend(
    sources: Sequence[Any],
    options: Options,
    notices: Notices,
    on_step: Callable[[int, Diff, tuple[Run, Run]], None] = lambda *_: None,
) -> Trend:
    """Each source is one run. `on_step` gets the number of each later one, from 2, and its diff."""
    gold = gold_of(options, notices)
    shared, releases, before = Notices(notices), [], None
    told = list(shared.all)
    for number, (name, source) in enumerate(zip(short_names(sources), sources, strict=True), 1):
        own = Notices(notices)
        own.all, own.inputs = shared.all, shared.inputs  # it starts with nothing of the earlier runs
        run = replay([source], options, own, gold=gold)
        now, step = Capture.of(run.view, links=False).summary(run.context), None
        if before:
            under_one_gold(before, run)
            step = diff((before.view, run.view), (before.context, run.context), {})
            on_step(number, step, (before, run))
        releases.append(Release.of(name, now, largest_clusters(run.view), step))
        told += [Notice(each.code, f"{name}: {each.message}") for each in now.notices if each not in shared.all]
        before = run
    return Trend(releases, tuple(told), notices.inputs)
