"""Which bugs matter most, and the table of them that opens each report."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, get_args

from tensor_conformance._check.outcome import SPECIAL, Fault
from tensor_conformance._report import wording
from tensor_conformance._report.wording import Data

# Worst first. Damage that nobody is told of comes before a failure that announces itself, and an exception at least
# leaves the process alive. A changed NaN or subnormal seldom reaches a model's result.
Harm = Literal["memory damage", "wrong data", "missing check", "crash", "hang", "flaky", "exception", "special values"]
HARMS: tuple[str, ...] = get_args(Harm)
MEMORY_DAMAGE, WRONG_DATA, MISSING_CHECK, CRASH, HANG, FLAKY, EXCEPTION, SPECIAL_VALUES = HARMS
_HARM_OF_KIND = {
    "out_of_bounds": MEMORY_DAMAGE,
    "input_modified": MEMORY_DAMAGE,
    "not_refused": MISSING_CHECK,
    "crash": CRASH,
    "timeout": HANG,
    "flaky": FLAKY,
    "error": EXCEPTION,
}
_STRAY_ACCESS = re.compile(r"\w*AddressSanitizer: [\w-]*(?:buffer|use-after|free|mismatch)|memcheck: Invalid")
_WRONG_ELEMENT = re.compile(r"(\S+ should .*); (?:from .*, )?expected ")
_LONGEST_OPENING = 200  # characters
_LONGEST_OPS = 24  # characters


def kinds_of(failures: Iterable[Data]) -> list[str]:
    kinds = (kind for failure in failures for kind in (failure["kind"], *failure["other_kinds"]))
    return list(dict.fromkeys(kinds))


def harm_of(fault: Fault) -> str:
    """The worst, if its case fails in several ways."""
    return min(map(_harm_of_one_way, (fault, *fault.otherwise)), key=HARMS.index)


def _harm_of_one_way(fault: Fault) -> str:
    if fault.damages_the_heap or _STRAY_ACCESS.match(fault.last_words):
        return MEMORY_DAMAGE
    return _HARM_OF_KIND.get(fault.kind) or (SPECIAL_VALUES if fault.effect == SPECIAL else WRONG_DATA)


def worst_harm(failures: Iterable[Data]) -> str:
    return HARMS[min(HARMS.index(failure["harm"]) for failure in failures)]


def numbered(bugs: Iterable[Sequence[Data]]) -> list[list[Data]]:
    """The failures of each bug, worst bug first. Bugs that do the same harm keep their order."""
    in_order = sorted(bugs, key=lambda failures: HARMS.index(worst_harm(failures)))
    return [[{**failure, "bug": number} for failure in bug] for number, bug in enumerate(in_order, start=1)]


@dataclass(frozen=True, eq=False)
class Bug:
    """One row of the table, and one entry below it."""

    backend: Data
    failures: Sequence[Data]  # the first leads the entry

    @property
    def lead(self) -> Data:
        return self.failures[0]

    @property
    def number(self) -> int:
        return int(self.lead["bug"])

    @property
    def harm(self) -> str:
        return worst_harm(self.failures)

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(failure["op"] for failure in self.failures if failure["op"]))

    @property
    def ops_in_words(self) -> str:
        listed = ", ".join(self.ops) or "-"
        return f"{self.ops[0]} +{len(self.ops) - 1}" if self.ops[1:] and len(listed) > _LONGEST_OPS else listed

    @property
    def times_met(self) -> int:
        """A failure outside any case was met too."""
        return sum(sum(failure["cases_met"].values()) for failure in self.failures) or 1

    @property
    def headline(self) -> str:
        kind, *others = kinds_of(self.failures)
        words = opening(
            what_happened(*(self.lead[name] for name in ("kind", "message", "formula", "cause", "details")))
        )
        return f"{kind}: {words}" + (f" (also as {', '.join(others)})" if others else "")

    @property
    def trigger(self) -> str:
        first, *others = [*dict.fromkeys(failure["trigger"] for failure in self.failures if failure["trigger"])] or [""]
        return str(first) + (f" (and {wording.counted(len(others), 'other trigger')})" if others else "")


def bugs_of(backend: Data) -> list[Bug]:
    """In the report's order. What the backend itself said comes first in a bug, as its author will know that best."""
    groups = groupby(backend["failures"], key=lambda failure: failure["bug"])
    return [Bug(backend, sorted(failures, key=lambda failure: not _is_quoted(failure))) for _, failures in groups]


def title(backend: Data) -> str:
    return f"{wording.counted(len(backend['bugs']), 'bug')} in {wording.on_device(backend)}"


def what_happened(kind: str, message: str, formula: str, cause: str, details: Sequence[str]) -> str:
    """A formula, a change of value and even one element all say more than a count of wrong elements."""
    if formula or kind != "wrong_value":
        return formula or message
    if cause:
        return f"gives the right element with {cause}"
    return next((element[1] for element in map(_WRONG_ELEMENT.match, details) if element), message)


def opening(text: str) -> str:
    """As many words of a message as fit in a cell or a heading."""
    first_line = text.strip().partition("\n")[0]
    if len(first_line) <= _LONGEST_OPENING:
        return first_line
    whole_words = first_line[: _LONGEST_OPENING + 1].rpartition(" ")[0]
    return f"{whole_words or first_line[:_LONGEST_OPENING]} ..."


def _is_quoted(failure: Data) -> bool:
    return failure["kind"] == "error" or bool(failure["last_words"])
