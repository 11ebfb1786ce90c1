"""Access control for the HTTP servers: who may read, who may change things, and under which name."""

import hmac
import ipaddress
import os
import time
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from flask import Response, abort, g, request

from er_monitor.errors import UsageError, printable

PASSWORD_VARIABLE = "ER_MONITOR_PASSWORD"
READ_PASSWORD_VARIABLE = "ER_MONITOR_READ_PASSWORD"
NAME_CHARACTERS = 100


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _request_has(password: str) -> bool:
    given = (request.authorization.password if request.authorization else None) or ""
    return bool(password) and hmac.compare_digest(given.encode(errors="replace"), password.encode(errors="replace"))


@dataclass(frozen=True)
class Access:
    """The access rule for routes with record ids: a password or, if none is set, a request from this machine.

    Attributes:
        loopback: Whether the server listens on a loopback address.
        password: Allows every request.
        read_password: Allows only requests that change nothing.
    """

    loopback: bool
    password: str
    read_password: str = ""

    @classmethod
    def from_environment(cls, address: str) -> Self:
        """Return the rule for a server that is bound to this address."""
        password, read_password = (os.environ.get(name, "") for name in (PASSWORD_VARIABLE, READ_PASSWORD_VARIABLE))
        if password and password == read_password:
            raise UsageError(f"{READ_PASSWORD_VARIABLE} must differ from {PASSWORD_VARIABLE}, or readers could write")
        return cls(_is_loopback(address), password, read_password)

    @property
    def has_password(self) -> bool:
        """Whether either password is set."""
        return bool(self.password or self.read_password)

    def check(self) -> None:
        """Abort the current request with 401 or 403 unless it is allowed."""
        if _request_has(self.password):
            return
        if _request_has(self.read_password):
            g.read_only = True
            if request.method not in ("GET", "HEAD"):
                abort(403, f"Nothing was changed, as this password is read-only. Changes need {PASSWORD_VARIABLE}.")
        elif self.has_password:
            abort(Response("This page needs the password.\n", 401, {"WWW-Authenticate": 'Basic realm="er-monitor"'}))
        elif not self.loopback:
            abort(403, f"This page shows record ids. On a public address it is off until {PASSWORD_VARIABLE} is set.")
        elif not _is_loopback(urlsplit(f"//{request.host}").hostname):  # a web page elsewhere, by DNS rebinding
            abort(403, f"Without {PASSWORD_VARIABLE}, this page answers only as localhost or a loopback address.")


def is_read_only() -> bool:
    """Return whether the current request came with the read-only password."""
    return g.get("read_only", False)


def signature() -> tuple[str, float]:
    """Return who makes the current request, and the time in seconds since the epoch.

    The name is the user name of HTTP Basic, or else the key "by" of a JSON body, or else "". It is not verified.
    """
    body = request.get_json(silent=True)
    name = request.authorization.username if request.authorization else None
    name = name or (body.get("by") if isinstance(body, dict) else None)
    return printable(name.strip()[:NAME_CHARACTERS]) if isinstance(name, str) else "", time.time()
