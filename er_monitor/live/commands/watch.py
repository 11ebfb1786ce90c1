"""`er-monitor watch`: follow sources, and serve the live pages and the metrics."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike

from er_monitor.analysis.overview.summary import Summary
from er_monitor.live.commands.signals import stopped_by_signals
from er_monitor.live.flask_app import create_app
from er_monitor.live.http_server import serve_in_background
from er_monitor.live.watch_loop import Watch
from er_monitor.notices import log
from er_monitor.options import Options


@contextmanager
def serve_monitor(watch: Watch, listen: str) -> Iterator[None]:
    """Serve a live monitor over HTTP for the duration of the block, and let SIGINT and SIGTERM stop it."""
    interval = sys.getswitchinterval()
    with closing(watch), stopped_by_signals(watch.stop), serve_in_background(partial(create_app, watch), listen) as url:
        log.info("the live page is at %s and the metrics at %smetrics", url, url)
        sys.setswitchinterval(0.001)  # or a page being rendered would keep scrapes waiting
        try:
            yield
        finally:
            sys.setswitchinterval(interval)


def run(sources: Sequence[str | PathLike[str]], options: Options) -> Summary:
    """Follow the sources until a signal stops the monitor, and return its last summary."""
    with serve_monitor(watch := Watch(options, list(map(str, sources))), options.listen):
        if not options.state:
            log.warning("without --state nothing is kept: a restart begins again from nothing")
        watch.run()
    log.info("stopped at position %s", f"{watch.state.position:,}")
    return watch.summary(fresh=False)
