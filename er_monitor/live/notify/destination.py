"""One --notify URL. It is a secret: no log line, notice, metric or file holds any part of it."""

import hashlib
import logging

from er_monitor.errors import UsageError
from er_monitor.live.notify.message import Message


class Destination:
    """A service that Apprise can reach."""

    def __init__(self, number: int, url: str) -> None:
        """`number` is its place among the --notify options, from 1."""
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
        # It finds what this destination has heard, in any order of the options. A slow hash, as it may hide a password.
        self.key = hashlib.pbkdf2_hmac("sha256", url.strip().encode(errors="replace"), b"er-monitor", 100_000, 8).hex()
        self._apprise = Apprise(service)

    def send(self, message: Message) -> bool:
        """Whether the service took it. As plain text, it is escaped for a service that wants markup."""
        return bool(self._apprise.notify(message.body, message.title, message.level, body_format="text"))
