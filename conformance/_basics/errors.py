"""How bad input is refused."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

# About a screenful: room for a compiler's first errors, and for the last lines, where tools put their summary.
_LONGEST_MESSAGE = 1500


class BadInput(Exception):
    """A file, setting or option that cannot be used. Users see its message alone, with no traceback."""


class UnknownName(BadInput):
    """An op or a layout is not known. Some other backend may have it."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class UnfitReference(BadInput):
    """An op's reference cannot take a case, or breaks the rules for it."""


class SetupError(Exception):
    """The base of our own errors that come from how a backend is put together, whatever the case."""


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """The message for a name that is not among the valid ones."""
    names = list(valid)
    spellings = (get_close_matches(text, names, n=1, cutoff=0.5) for text in (str(name), str(name).lower()))
    nearest = next(filter(None, spellings), None)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from: {', '.join(names) or '(none)'}"
    return f"unknown {what} {name!r}; {hint}"


def raised(error: BaseException, depth: int = 1) -> str:
    """Words to follow the name of someone's method that the suite has called, `depth` frames down, with their line."""
    frames = traceback.extract_tb(error.__traceback__)[depth:]
    place = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    return f"raised {type(error).__name__}: {abridged(str(error))}{place}"


def abridged(text: str, most: int = _LONGEST_MESSAGE) -> str:
    """A backend's text without its middle, if it is longer than `most`."""
    if len(text) <= most:
        return text
    tail = most // 4
    return f"{text[: most - tail]} [... {len(text) - most:,} characters left out ...] {text[-tail:]}"
