"""The calls that a trial will make, for a backend that has to know them before their turn."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensor_conformance._case import Steps
from tensor_conformance._engine.call import Call
from tensor_conformance._engine.fences import SIDES
from tensor_conformance._engine.plan import Plan
from tensor_conformance._supports import Supports


class Fence(NamedTuple):
    side: int
    allowed: int  # bytes past the end of storage


def calls_of(steps: Steps, rows: Sequence[Supports]) -> Iterator[tuple[Call, Fence | None]]:
    """In order, if every step passes. A trial that fails makes fewer of them, and may take a second look."""
    for step, case in enumerate(steps):
        if case._is_past_32_bits:  # too large to make twice
            return
        plan = Plan(case, step)
        first = Call(plan, 0)
        yield first, None
        yield from ((Call(plan, number), None) for number in range(1, plan.data.passes))
        allowed = max((row.overread for row in rows if row.overread is not None and row.admits(case)), default=None)
        if allowed is not None:
            yield from ((first, Fence(side, allowed)) for side in SIDES)
