"""What can be new about a case, besides its paths."""

from collections.abc import Iterator
from itertools import combinations

from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.traits import traits_of
from tensor_conformance.layouts import Strided
from tensor_conformance.strategies._covering import pairs_of

_INNER_DIMS = 3  # a batch of planes
_EXACT_UP_TO = 4  # the phases of a vector. Larger numbers count by their magnitude, or every case would be new


def features_of(case: Case, paths: tuple[str, ...]) -> Iterator[int]:
    """Each trait and each side's structure together with the paths, and each pair of traits that coverage counts."""
    op = case.op.name
    for trait, value in traits_of((case,)).items():
        yield hash((op, paths, trait, _coarse(value)))
    for side, spec in enumerate((case._lead, case.outputs[0])):
        yield hash((op, paths, side, _structure(spec)))
    for pair in pairs_of(case):
        yield hash((op, pair))


def _structure(spec: TensorSpec) -> object:
    """What kernels ask of the inner dims and no trait tells: which extents are equal, and which dims are dense."""
    shape = spec.shape[-_INNER_DIMS:]
    equal = tuple(first == second > 1 for first, second in combinations(shape, 2))
    if not isinstance(spec.layout, Strided):
        return equal
    strides = spec.layout.strides[-_INNER_DIMS:]
    dense = [*(stride * extent for stride, extent in zip(strides[1:], shape[1:], strict=True)), 1]
    return equal, tuple(stride == wanted for stride, wanted in zip(strides, dense, strict=False))


def _coarse(value: bool | int | str) -> object:
    if isinstance(value, str) or abs(value) <= _EXACT_UP_TO:
        return value
    return value < 0, value.bit_length()
