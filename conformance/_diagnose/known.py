"""A failure that a team has decided to live with for now."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from tensor_conformance._check.conversion_changes import OUT_OF_RANGE
from tensor_conformance._check.outcome import FATAL, STRAY_READ, Fault, symptom
from tensor_conformance._check.value_changes import RELAXABLE
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.traits.table import Table
from tensor_conformance._model.case import Case, Steps

ANY_TEXT = "..."  # in a message
PARTICULARS = {"wrong_value": (*RELAXABLE, OUT_OF_RANGE), "out_of_bounds": (STRAY_READ,)}  # an error's are exceptions
WITH_WORDS = ("error", "crash")  # the kinds in which a backend has its say
# How a node's failure shows at the end of a chain, besides as itself.
_DOWNSTREAM = {
    "unwritten": ("wrong_value",),
    "wrong_shape": ("wrong_value", "error"),
    "wrong_dtype": ("wrong_value", "error"),
}


@dataclass(frozen=True)
class Known:
    backend: str
    kinds: tuple[str, ...]
    reason: str
    when: tuple[Condition | Table, ...]  # it covers the cases that meet any of these, its witness and its `cases`
    witness: Steps  # its last step names the op
    cases: tuple[Case, ...] = ()
    only: tuple[str, ...] = ()  # particulars of a fault. A kind that has none among them stands whole
    messages: tuple[str, ...] = ()  # of which the backend must have said one
    options: Mapping[str, Any] | None = field(default=None, hash=False)  # all that the backend was given
    versions: str = ""  # of its runtime
    origin: str = ""
    number: int = 0
    is_proposed: bool = False  # by `accept`, and not yet written
    remark: str = ""  # which `accept` writes beside it

    @property
    def op(self) -> str:
        return self.witness[-1].op.name

    @property
    def is_fatal(self) -> bool:
        return any(kind in FATAL for kind in self.kinds)

    @property
    def holds_back(self) -> bool:
        """Crashes and hangs are too slow to repeat. But only by running can a case show that it has a message."""
        return self.is_fatal and not (self.messages and self.when == (Condition(),))

    @cached_property
    def damage(self) -> tuple[str, ...]:
        """As `Fault.is_among` takes it."""
        narrowed = {kind_of_particular(name) for name in self.only}
        return *self.only, *(kind for kind in self.kinds if symptom(kind) not in narrowed)

    def has_kind(self, kind: str) -> bool:
        return symptom(kind) in map(symptom, self.kinds)

    def is_like(self, fault: Fault) -> bool:
        """Whether a case that it covers may fail in this way."""
        return fault.is_among(self.damage) and self.has_the_words_of(fault)

    def has_the_words_of(self, fault: Fault) -> bool:
        """Its messages are about its errors and crashes. Only where it has neither are they about its other kinds."""
        narrowed = [kind for kind in self.kinds if kind in WITH_WORDS] or self.kinds
        if not self.messages or symptom(fault.kind) not in map(symptom, narrowed):
            return True
        said = "\n".join([fault.message, *fault.details, fault.printed])
        return any(has_message(said, message) for message in self.messages)

    def covers(self, steps: Steps) -> bool:
        if steps[-1].op.name != self.op:
            return False
        if steps == self.witness or steps[-1] in self.cases:
            return True
        if self.witness[-1].broken and not steps[-1].broken:  # a missing check does no harm to a valid call
            return False
        return any(condition.covers(steps) for condition in self.when)

    def in_words(self) -> str:
        what = " or ".join(self.kinds) + (f" ({', '.join(self.only)})" if self.only else "")
        saying = " or ".join(f'"{message}"' for message in self.messages)
        places = [f"when {condition}" if condition else "in any case" for condition in self.when]
        if not self.when:
            places.append(f"in just these {len(self.cases) + 1} cases")
        elif self.cases:
            places.append(f"in {len(self.cases)} more that it lists")
        return f"{what} in {self.op}{saying and f', saying {saying}'}, {', or '.join(places)}"

    def on_one_step(self) -> Self:
        """Without what it says of earlier steps."""
        return replace(self, when=tuple(condition.on_one_step() for condition in self.when))

    def as_a_node(self) -> Self:
        """With the kinds in which its failure shows after further ops."""
        further = (later for kind in self.kinds for later in _DOWNSTREAM.get(kind, ()))
        return replace(self, kinds=tuple(dict.fromkeys((*self.kinds, *further))))


def kind_of_particular(name: str) -> str:
    return next((kind for kind, names in PARTICULARS.items() if name in names), "error")


def has_message(said: str, message: str) -> bool:
    """Whether its pieces come in that order. Where a line breaks makes no difference."""
    rest = _on_one_line(said)
    for piece in _on_one_line(message).split(ANY_TEXT):
        if piece not in rest:
            return False
        rest = rest[rest.index(piece) + len(piece) :]
    return True


def _on_one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text)
