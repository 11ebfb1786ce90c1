"""`er-monitor review`: serve the page on which a person answers a sheet of questions."""

from functools import partial
from pathlib import Path
from threading import Event

from er_monitor.inputs.records.field_lookup import RecordFields
from er_monitor.live.commands.signals import stopped_by_signals
from er_monitor.live.http_server import serve_in_background
from er_monitor.live.review.routes import create_app
from er_monitor.live.review.sheet_file import SheetFile
from er_monitor.notices import Notices, log
from er_monitor.options import Options
from er_monitor.outputs.question_sheet import fields_by_id


def run(operands: list[str], options: Options) -> None:
    """Serve the page until a signal stops it."""
    sheet = SheetFile(Path(operands[0]))
    stop = Event()
    ids = [record for pair in sheet.read().rows for record in pair]
    records = fields_by_id(RecordFields(options, options.settings(), Notices()), ids)
    with stopped_by_signals(stop), serve_in_background(partial(create_app, sheet, records), options.listen) as url:
        log.info(
            "answer at %s . Each answer is saved into %s at once, so stop with Ctrl-C at any time", url, sheet.name
        )
        stop.wait()
