"""`er-monitor watch`"""

import signal
import sys
from functools import partial

from er_monitor.live.server import create_app
from er_monitor.live.serving import serve
from er_monitor.live.watch import Watch
from er_monitor.notices import log
from er_monitor.options import Options


def start(watch: Watch, listen: str) -> None:
    """Serve a watch, and let signals stop it."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: watch.stop.set())
    sys.setswitchinterval(0.001)  # or a page being rendered would keep scrapes waiting
    url, _ = serve(partial(create_app, watch), listen)
    log.info("the live page is at %s and the metrics at %smetrics", url, url)


def run(sources: list[str], options: Options) -> None:
    """Follow the source until a signal stops it."""
    watch = Watch(options)
    source = watch.open(sources[0])
    start(watch, options.listen)
    if not options.state:
        log.warning("without --state nothing is kept: a restart begins again from nothing")
    watch.run(source)
    log.info("stopped at position %s", f"{watch.board.view.position:,}")
