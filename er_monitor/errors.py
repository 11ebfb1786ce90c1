"""The errors that are the user's to mend. Anything else that escapes is a bug."""


class InputError(ValueError):
    """Bad input, settings or state. The message names the cause and, where there is one, the remedy."""


def quoted(text: object, limit: int = 60) -> str:
    """Users' text as it may appear in a message: quoted, short, and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
