"""Errors whose message is meant for the user, without a traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """A requirement, setting or file is malformed."""


class GateError(RuntimeError):
    """A fault keeps a requirement from being judged: a broken driver, import or fact."""


class DriverError(GateError):
    """A driver failed after detection. Its verdict is that of a broken runtime."""


class WrongKindError(GateError, AttributeError):
    """A test asked its device for what only another kind has. That is the test's own failure."""


def unknown_name(what: str, name: object, known: Iterable[str]) -> InputError:
    import difflib

    choices = list(known)
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    suggestion = f" (did you mean {close[0]!r}?)" if close else ""
    return InputError(f"unknown {what} {name!r}{suggestion}; known: {', '.join(choices) or 'none'}")
