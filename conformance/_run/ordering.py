"""Orders a job's cases for a backend that will get through only the first of them."""

from collections.abc import Iterator, Sequence

from tensor_conformance._model.case import Case
from tensor_conformance._run.stages import in_turn
from tensor_conformance.strategies._variety import most_varied

_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples fall evenly, however few of them are taken


def likeliest_to_fail_first(cases: Sequence[Case]) -> Iterator[Case]:
    """Two orders take turns, since each catches early some faults that the other does not.

    The list's own begins by covering the pairs of traits. The other takes the most varied cases, and then those from
    all over the list, in which each stretch aims at one kind of fault.
    """
    spread = sorted(range(len(cases)), key=lambda position: position * _GOLDEN_RATIO % 1)
    varied = most_varied((cases[position] for position in spread), len(cases))
    return iter(dict.fromkeys(in_turn([varied, cases])))
