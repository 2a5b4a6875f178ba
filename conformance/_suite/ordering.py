"""Orders a job's cases for a backend that will get through only the first of them."""

from collections.abc import Iterator, Sequence

from tensor_conformance._case import Case
from tensor_conformance.strategies._variety import most_varied

_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples fall evenly, however few of them are taken


def likeliest_to_fail_first(cases: Sequence[Case]) -> Iterator[Case]:
    """Each adds the most features to those before it.

    Past that they come from all over the list, where each stretch aims at one kind of fault, and not from its start.
    """
    spread = sorted(range(len(cases)), key=lambda position: position * _GOLDEN_RATIO % 1)
    return most_varied((cases[position] for position in spread), len(cases))
