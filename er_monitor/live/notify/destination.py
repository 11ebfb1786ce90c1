"""The destination of one --notify URL. The URL is a secret, so no log line, notice, metric or file holds any of it."""

import hashlib
import logging
import re
from enum import Enum, auto
from typing import Any

from er_monitor.errors import UsageError
from er_monitor.live.notify.message import Message

# Apprise reports a service's HTTP status only in a warning.
_STATUS_IN_LOG = re.compile(r"\berror=(\d{3})\b")
_TEMPORARY_STATUSES = (408, 425, 429)  # and those from 500 on


class Outcome(Enum):
    """The result of one attempt to send a message."""

    SENT = auto()
    PARTLY_SENT = auto()  # some of the URL's recipients have it
    REFUSED = auto()  # the service answered, and would answer the same again
    UNAVAILABLE = auto()


def _failure(statuses: list[int]) -> Outcome:
    is_permanent = statuses and all(status < 500 and status not in _TEMPORARY_STATUSES for status in statuses)
    return Outcome.REFUSED if is_permanent else Outcome.UNAVAILABLE


class Destination:
    """A service that Apprise sends to.

    Attributes:
        name: A name for messages, without any part of the URL.
        key: Names the destination's file in the state folder. It is a slow hash, as the URL may hold a password.
        limit: The most characters that the service takes in a message.
    """

    def __init__(self, number: int, url: str) -> None:
        """Check the URL. `number` is its position among the --notify options, from 1."""
        try:
            from apprise import Apprise
        except ImportError:
            raise UsageError("--notify needs Apprise: pip install 'er-monitor[notify]'") from None

        apprise_log = logging.getLogger("apprise")  # its warnings can quote a URL or a response
        apprise_log.propagate = False
        apprise_log.setLevel(logging.WARNING)
        service: Any = Apprise.instantiate(url.strip())
        if service is None:
            raise UsageError(
                f"--notify number {number} is not a URL that Apprise can use (it is a secret, so it is not shown). "
                "Write json://HOST/PATH or jsons://HOST/PATH for a plain webhook; docs/streaming.md has other forms"
            )
        self.name = f"--notify number {number} ({service.service_name})"
        self.key = hashlib.pbkdf2_hmac("sha256", url.strip().encode(errors="replace"), b"er-monitor", 100_000, 8).hex()
        self.limit: int = service.body_maxlen
        self._url = url.strip()
        self._service = service
        self._apprise = Apprise(service)
        if service.overflow_mode == "upstream":  # the default, which leaves a long message for the service to refuse
            service.overflow_mode = "truncate"
        # Plugins ask these two methods which recipients to skip. Apprise's own forget them at the end of each call.
        self._reached: set[object] = set()
        self._is_repeat = False
        service.mark_delivered = lambda key, per_message=False: self._reached.add(repr(key))
        service.is_delivered = lambda key, per_message=False: self._is_repeat and repr(key) in self._reached

    def send(self, message: Message, incident: str, is_repeat: bool) -> Outcome:
        """Send a message. Apprise escapes the text for a service that wants markup.

        Args:
            message: The message.
            incident: The key under which a pager groups this monitor's messages.
            is_repeat: Whether this is the message of the last attempt. Recipients that have it are then skipped.
        """
        from er_monitor.live.notify import pagers

        level = message.level
        if pagers.is_pager(self._service):  # a pager closes its incident on "success", and on nothing else
            pagers.use_one_incident(self._service, self._url, incident)
            level = "success" if message.all_ended else "info" if level == "success" else level
        if status := pagers.update_by_alias(self._service, level, f"{message.title}\n{message.body}"):
            return Outcome.SENT if status < 300 else _failure([status])
        self._is_repeat = is_repeat
        if not is_repeat:
            self._reached.clear()
        with self._apprise.notify(message.body, message.title, level, body_format="text") as result:
            if result:
                return Outcome.SENT
            statuses = [int(status) for entry in result.logs() for status in _STATUS_IN_LOG.findall(entry.message)]
        return Outcome.PARTLY_SENT if self._reached else _failure(statuses)
