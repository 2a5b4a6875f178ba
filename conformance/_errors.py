"""How bad input is refused."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(Exception):
    """A file, setting or option that cannot be used. Users see its message alone, with no traceback."""


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """The message for a name that is not among the valid ones."""
    names = list(valid)
    nearest = get_close_matches(str(name), names, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from: {', '.join(names) or '(none)'}"
    return f"unknown {what} {name!r}; {hint}"
