"""What can be new about a case, besides its paths."""

from collections.abc import Iterator

from tensor_conformance._case import Case
from tensor_conformance._traits import traits_of
from tensor_conformance.strategies._covering import pairs_of

_EXACT_UP_TO = 4  # the phases of a vector. Larger numbers count by their magnitude, or every case would be new


def features_of(case: Case, paths: tuple[str, ...]) -> Iterator[int]:
    """Each trait together with the paths, and each pair of traits that coverage counts."""
    op = case.op.name
    for trait, value in traits_of((case,)).items():
        yield hash((op, paths, trait, _coarse(value)))
    for pair in pairs_of(case):
        yield hash((op, pair))


def _coarse(value: bool | int | str) -> object:
    if isinstance(value, str) or abs(value) <= _EXACT_UP_TO:
        return value
    return value < 0, value.bit_length()
