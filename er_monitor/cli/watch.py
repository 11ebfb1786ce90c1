"""`er-monitor watch`"""

import signal
import sys
from argparse import Namespace
from pathlib import Path

from er_monitor.cli.common import job_from, log
from er_monitor.live import Watch, open_source
from er_monitor.outputs.server import serve


def start(watch: Watch, listen: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: watch.stop.set())
    sys.setswitchinterval(0.001)  # or a page being rendered would keep scrapes waiting
    url = serve(watch.board, listen)
    log.info("the live page is at %s and the metrics at %smetrics", url, url)


def run(args: Namespace) -> None:
    job = job_from(args)
    watch = Watch(job, Path(args.state) if args.state else None)
    source = open_source(args.source, job.reading(watch.settings), args.accept_data_loss)
    start(watch, args.listen)
    if not args.state:
        log.warning("without --state nothing is kept: a restart begins again from nothing")
    watch.run(source)
    log.info("stopped at position %s", f"{watch.board.monitor.position:,}")
