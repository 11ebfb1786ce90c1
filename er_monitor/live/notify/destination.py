"""The destination of one --notify URL. The URL is a secret, so no log line, notice, metric or file holds any of it."""

import hashlib
import logging

from er_monitor.errors import UsageError
from er_monitor.live.notify.message import Message


class Destination:
    """A service that Apprise sends to.

    Attributes:
        name: A name for messages, without any part of the URL.
        key: Names the destination's file in the state folder. It is a slow hash, as the URL may hold a password.
    """

    def __init__(self, number: int, url: str) -> None:
        """Check the URL. `number` is its position among the --notify options, from 1."""
        try:
            from apprise import Apprise
        except ImportError:
            raise UsageError("--notify needs Apprise: pip install 'er-monitor[notify]'") from None

        logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)  # its warnings can quote a URL or a response
        service = Apprise.instantiate(url.strip())
        if service is None:
            raise UsageError(
                f"--notify number {number} is not a URL that Apprise can use (it is a secret, so it is not shown). "
                "Write json://HOST/PATH or jsons://HOST/PATH for a plain webhook; docs/notify.md has other forms"
            )
        self.name = f"--notify number {number} ({service.service_name})"
        self.key = hashlib.pbkdf2_hmac("sha256", url.strip().encode(errors="replace"), b"er-monitor", 100_000, 8).hex()
        self._apprise = Apprise(service)

    def send(self, message: Message) -> bool:
        """Send a message, and return whether the service accepted it. Apprise escapes the text for markup."""
        return bool(self._apprise.notify(message.body, message.title, message.level, body_format="text"))
