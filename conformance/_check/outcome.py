"""What running one case or sequence comes to. Plain data, since it crosses from the worker to its parent."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from tensor_conformance._model.backend import READS as READS
from tensor_conformance._model.backend import STRAY_WRITES as STRAY_WRITES

# After one of these the worker is gone.
FATAL = ("crash", "timeout")
# A wrong element is another one, or zero, or the right one with another value, or changed as a relaxation allows.
MISPLACED, ZEROED, CHANGED, SPECIAL = "misplaced", "zeroed", "changed", "special value"
TOUCHED = "touched memory"  # begins the message of a fault at a fence
STRAY_READ = "read"
HEAP_DAMAGE = "heap damage"  # begins the message of a crash in which an allocator has said so
# Beside a lack of memory, the reasons why a case may be too large to run.
TOO_SLOW, TOO_GREEDY = "it would take too long", "it would allocate several times its tensors"
PAST_THE_REFERENCE, AFTER_A_FAILURE = "the reference fails at that size", "the op has failed already"
PAST_THE_SAMPLE = "others have used up the time for them"
TOO_LARGE = TOO_SLOW, PAST_THE_SAMPLE, TOO_GREEDY, PAST_THE_REFERENCE, AFTER_A_FAILURE
_EXCEPTION_TYPE = re.compile(r"^(?:[\w.<>]+\.)?([A-Z]\w*)(?::|$)")


@dataclass(frozen=True)
class Fault:
    kind: str
    message: str
    step: int = 0
    call: int = 0  # which pass of the step failed first
    details: tuple[str, ...] = ()
    picture: tuple[str, ...] = ()
    cause: str = ""  # how the values changed, where they are the right elements
    formula: str = ""  # what the kernel did in place of the right thing, where that gives all that it left in memory
    formula_case: str = ""  # the case that it tells of, if that is a larger one
    fits: tuple[tuple[str, str], ...] = ()  # each idea of a formula that fits this case, and its words; plainest first
    printed: str = ""
    is_about_setup: bool = False  # an error such as a missing library or a failed build
    effect: str = ""  # on the first damaged element: one of those below, or where a stray write went
    measures: tuple[str, ...] = ()  # of the effect, such as a displacement, in each of the ways in which it can be put
    last_words: str = ""  # of a backend that died: its assertion, say. The message begins with them
    is_heap_checked: bool = False  # a crash with no site, under a checking allocator
    is_delayed: bool = (
        False  # damage to the heap that outlasted the first call: it showed in a later one, or at shutdown
    )
    loses_the_device: bool = False  # as an illegal access does, whatever the kind that it is reported as
    otherwise: tuple["Fault", ...] = ()  # how the same case has failed in other runs: one for each further kind

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.kind, *(way.kind for way in self.otherwise)

    @property
    def ends_the_worker(self) -> bool:
        return self.kind in FATAL or self.loses_the_device

    @property
    def damages_the_heap(self) -> bool:
        return self.last_words.startswith(HEAP_DAMAGE)

    def is_same_error_as(self, other: "Fault") -> bool:
        """By the exception's type, with which the message begins."""
        return self.kind == other.kind == "error" and self.message.partition(":")[0] == other.message.partition(":")[0]

    def or_as(self, other: "Fault") -> "Fault":
        """This one, of a case that may also fail in the ways of the other."""
        ways = {way.kind: replace(way, otherwise=()) for way in (other, *other.otherwise, *self.otherwise)}
        return replace(self, otherwise=tuple(way for kind, way in ways.items() if kind != self.kind))

    @property
    def particulars(self) -> tuple[str, ...]:
        """Narrower than its kind: the relaxations that account for it, a read, or the type of an exception."""
        if self.kind == "error":
            return tuple(_EXCEPTION_TYPE.findall(self.message))
        if self.kind == "out_of_bounds" and self.message.startswith(TOUCHED):
            return (STRAY_READ,)
        return self.measures if self.effect == SPECIAL else ()

    def is_among(self, damage: Collection[str]) -> bool:
        """`damage` has kinds of failure, and particulars."""
        return symptom(self.kind) in map(symptom, damage) or any(name in damage for name in self.particulars)


@dataclass(frozen=True)
class Outcome:
    # "excluded": no capability row admits it. "unsupported": the backend itself declined.
    # "no_memory": the case is too large to run here. "unfinished": the run's time was up.
    status: Literal["passed", "failed", "unsupported", "excluded", "no_memory", "unfinished"]
    fault: Fault | None = None
    reason: str = ""
    declined_step: int = 0
    paths: tuple[str, ...] = ()
    relaxed: tuple[str, ...] = ()
    unchecked: frozenset[str] = frozenset()  # what was not looked at in a case that passed, such as READS


def symptom(kind: str) -> str:
    """The kind as far as it tells bugs apart: one bad index reads padding in one case and a neighbour in the next."""
    return "wrong_value" if kind == "bad_padding" else kind
