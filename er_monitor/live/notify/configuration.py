"""Create the senders of a live monitor from its options, and total their counts."""

import socket
from collections.abc import Callable
from pathlib import Path

from er_monitor.analysis.overview.status import NotificationCounts
from er_monitor.errors import UsageError
from er_monitor.live.notify.destination import Destination
from er_monitor.live.notify.message import Wording
from er_monitor.live.notify.sender import Sender
from er_monitor.notices import Notices
from er_monitor.options import Options


def create_senders(options: Options, new_notices: Callable[[], Notices]) -> list[Sender]:
    """Return a sender for each distinct --notify URL. Raises `UsageError` for a bad URL, before any event is read."""
    if not options.notify:
        if options.notify_ids or options.public_url:
            raise UsageError("--notify-ids and --public-url shape notifications, so they need --notify URL")
        return []
    wording, folder = Wording(_page_url(options), options.notify_ids), Path(options.state) if options.state else None
    destinations = [Destination(number, url) for number, url in enumerate(options.notify, 1)]
    distinct = {destination.key: destination for destination in destinations}
    return [Sender(destination, wording, folder, new_notices()) for destination in distinct.values()]


def deliveries(senders: list[Sender]) -> NotificationCounts | None:
    """Return the senders' total counts for the metrics, or None if there are no senders."""
    return (
        NotificationCounts(sum(each.sent for each in senders), sum(each.failed for each in senders))
        if senders
        else None
    )


def _page_url(options: Options) -> str:
    if url := options.public_url:
        if not url.lower().startswith(("http://", "https://")):
            raise UsageError("--public-url takes the address of the live page, such as https://er-monitor.example.com")
        return url.rstrip("/")
    host, _, port = options.listen.rpartition(":")
    return f"http://{socket.gethostname() if host in ('0.0.0.0', '[::]', '::') else host or '127.0.0.1'}:{port}"
