"""Errors by who must act, each with its exit status and HTTP status. Anything else that escapes is a bug."""

import re

# Control characters, line and paragraph separators, overrides of the writing direction, and halves of surrogate pairs.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPE = re.compile(r"\\([nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")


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
    """Users' text as it may appear in a message: quoted, short, and `printable`."""
    text = str(text)
    mark = '"' if "'" in text and '"' not in text else "'"
    return mark + printable(text if len(text) <= limit else text[:limit] + "...") + mark


def printable(text: object) -> str:
    r"""Users' text, with only those characters spelled out that could steer a terminal or reorder a line.

    >>> printable("\u5c71\u3000\u7530\x1b") == "\u5c71\u3000\u7530" + r"\x1b"
    True
    """
    return _STEERING.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def spellings(copied: str) -> list[str]:
    r"""The ids that text copied from a page or a terminal may stand for, starting with the text itself.

    It may have kept its quotes or its escapes, and a browser copies a no-break space as a plain one.

    >>> spellings(r"'a\tb'")[-1]
    'a\tb'
    """
    found = [text := copied.strip()]
    found += [text[1:-1]] if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"" else []
    found += [_ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), each) for each in found]
    return list(dict.fromkeys(found + [each.replace(" ", "\N{NO-BREAK SPACE}") for each in found]))
