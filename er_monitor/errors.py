"""The exceptions that er-monitor raises on purpose, and helpers that put users' text safely into messages.

Each exception class says who must act, and carries its exit status and HTTP status. Any other exception is a bug.
"""

import re

# Control characters, line and paragraph separators, overrides of the writing direction, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPE = re.compile(r"\\([nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")


class InputError(ValueError):
    """The input data is invalid. The message names the cause and, if there is one, the remedy.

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
    """A source cannot be read now, for example because its server is down."""

    http_status = 503


class StateError(InputError):
    """The state folder is damaged, is in use, or cannot be written."""

    http_status = 500


class GateFailed(Exception):
    """The condition of a `fail_on_` option was met. It is Python's form of exit status 1.

    Attributes:
        result: What the function would have returned without that option.
    """

    def __init__(self, reason: str, result: object = None) -> None:
        super().__init__(reason)
        self.result = result


def quoted(text: object, limit: int = 60) -> str:
    """Format users' text for a message: in quotes, cut to `limit` characters, and made `printable`."""
    text = str(text)
    mark = '"' if "'" in text and '"' not in text else "'"
    return mark + printable(text if len(text) <= limit else text[:limit] + "...") + mark


def printable(text: object) -> str:
    r"""Escape the characters in users' text that could control a terminal or reorder a line.

    >>> printable("\u5c71\u3000\u7530\x1b") == "\u5c71\u3000\u7530" + r"\x1b"
    True
    """
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def possible_ids(copied: str) -> list[str]:
    r"""List the ids that a text copied from a page or a terminal may stand for, starting with the text itself.

    It may have kept its quotes, its escapes, or the apostrophe that protects it in a CSV file. A browser also copies
    a no-break space as a plain one.

    >>> "a\tb" in possible_ids(r"'a\tb'")
    True
    """
    text = copied.strip()
    found = [text]
    if len(text) > 2 and text[0] == text[-1] and text[0] in "'\"":
        found.append(text[1:-1])
    if len(text) > 1 and text[0] == "'":
        found.append(text[1:])
    found += [_ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), each) for each in found]
    return list(dict.fromkeys(found + [each.replace(" ", "\N{NO-BREAK SPACE}") for each in found]))
