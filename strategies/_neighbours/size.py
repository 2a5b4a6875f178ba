"""Keeps cases small: a search finds by the number of its cases, and few faults need a large one."""

from math import prod

from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held
from tensor_conformance.ops._links import shapes_between

SMALL = 1 << 14  # elements; up to here, checking them costs about as much as sending the case to the worker
LARGEST = 1 << 20  # that is kept or varied, even where a path needs it
GROWTH = 4  # of a variation past SMALL: enough to take an extent through each phase of a vector
LEAN = SMALL // GROWTH  # a case that leaves its variations that much room


def size_of(case: Case) -> int:
    """In elements, with padding and what lies between nodes."""
    return max([elements_held(case), *map(prod, shapes_between(case.op, case._shapes))])


def room_beside(case: Case) -> int:
    """The largest size for a variation of it."""
    return min(max(SMALL, GROWTH * size_of(case)), LARGEST)


def cost_of(case: Case) -> float:
    """Roughly, in small cases. No clock is read, so that a seed makes the same choices on any machine."""
    return 1 + size_of(case) / SMALL
