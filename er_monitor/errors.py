"""Errors by who must act, each with its exit status and HTTP status. Anything else that escapes is a bug."""


class InputError(ValueError):
    """The data is wrong, and its author must mend it. The message names the cause and, if there is one, the remedy.

    The other errors derive from this one, so that one `except` catches all that er-monitor raises on purpose.
    """

    exit_status = 2
    http_status = 422


class UsageError(InputError):
    """The command, call or request is wrong, whatever the data."""

    http_status = 400


class NotFound(InputError):
    """No such file, record or alert exists."""

    http_status = 404


class SourceUnavailable(InputError):
    """A source cannot be read now. Whoever runs it must act."""

    http_status = 503


class StateError(InputError):
    """The state folder is damaged, in use or cannot be written. Whoever runs the monitor must act."""

    http_status = 500


class GateFailed(Exception):
    """In Python, a `fail_on_` option was met. Nothing is wrong with the input, and `result` has what was found."""

    def __init__(self, reason: str, result: object = None) -> None:
        super().__init__(reason)
        self.result = result


def quoted(text: object, limit: int = 60) -> str:
    """Users' text as it may appear in a message: quoted, short, and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
