"""What the readers of both formats make of a node: a case, or the reason why it has none."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.errors import BadInput, abridged, unknown
from tensor_conformance._basics.fields import Shape, with_extent
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance.layouts import Buffer, Layout
from tensor_conformance.ops import (
    Gather,
    GatherElements,
    Indexed,
    Op,
    Pad,
    PadOrCrop,
    Resize,
    Scatter,
    ScatterElements,
    Slice,
)
from tensor_conformance.ops._pad_value import PadValue
from tensor_conformance.ops.pad import Mode

_LONGEST_REASON = 160  # characters

NO_MOVEMENT = "not data movement"
NO_OP = "no built-in op does this; write a signature"
NO_CHANGE = "changes nothing"


class NoCase(Exception):
    """With the reason, by which the nodes that are left out are grouped."""


class Tensor(NamedTuple):
    shape: Shape
    dtype: str
    layout: Layout = Buffer()
    values: Sequence[int] | None = None  # of indices that the model fixes


class Call(NamedTuple):
    op: Op
    inputs: Sequence[Tensor]
    output_layout: Layout = Buffer()


class Node(NamedTuple):
    kind: str  # as its format names it
    name: str
    found: Case | str  # or why it is left out


class Model(NamedTuple):
    nodes: list[Node]
    dims: Mapping[str, int]  # the value of each symbolic one


def case_of(translate: Callable[[], tuple[Call, Sequence[Tensor]]]) -> Case | str:
    """`translate` gives the call and the node's outputs, with which those of the case must agree."""
    try:
        return _checked(*translate())
    except NoCase as reason:
        return str(reason)
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        return abridged(f"no case can hold it: {error}", _LONGEST_REASON)


def _checked(call: Call, outputs: Sequence[Tensor]) -> Case:
    for tensor in *call.inputs, *outputs:
        if tensor.dtype not in TYPES:
            raise NoCase(f"the suite has no dtype {tensor.dtype}")
    specs = [TensorSpec(tensor.shape, tensor.layout, dtype=tensor.dtype) for tensor in call.inputs]
    op = call.op
    if isinstance(op, Indexed):
        index = call.inputs[1]
        specs[1] = TensorSpec(index.shape, dtype=index.dtype, values=index.values)
        op = op.normalized([spec.shape for spec in specs])  # a negative dim would bring negative indices
    case = Case(op, call.inputs[0].dtype, specs, call.output_layout)
    ours = [(_without_ones(spec.shape), case._type_of(spec).name) for spec in case.outputs]
    if ours != [(_without_ones(tensor.shape), tensor.dtype) for tensor in outputs]:
        raise NoCase(f"its outputs are not those of the suite's {op.name}")
    return case


def _without_ones(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def sliced(shape: Shape, cuts: Iterable[tuple[int, int | None, int | None, int]]) -> Slice:
    """Each cut is a dim, with its start, stop and step. The other dims are taken whole."""
    bounds: list[tuple[int | None, int | None, int]] = [(0, extent, 1) for extent in shape]
    for dim, start, stop, step in cuts:
        bounds[dim] = start, stop, step
    return Slice(*zip(*bounds, strict=True))


def padded(shape: Shape, before: Sequence[int], after: Sequence[int], value: PadValue, mode: Mode) -> Op:
    """In both formats, a negative amount crops."""
    if min([0, *before, *after]) == 0:
        return Pad(tuple(before), tuple(after), value, mode)
    if max(*before, *after) > 0:
        return PadOrCrop(tuple(before), tuple(after), value, mode)
    return sliced(shape, [(dim, -before[dim], extent + after[dim], 1) for dim, extent in enumerate(shape)])


def gathering(dim: int, shape: Shape, indices: Shape) -> Op:
    """The plainer op, which more kernels have, wherever it will do. Likewise the next."""
    return Gather(dim) if with_extent(indices, dim, shape[dim]) == shape else GatherElements(dim)


def scattering(dim: int, shape: Shape, indices: Shape) -> Op:
    return Scatter(dim, shape) if with_extent(indices, dim, shape[dim]) == shape else ScatterElements(dim, shape)


def resized(op: Resize, shape: Shape, scales: Mapping[int, float | Fraction]) -> Resize:
    """Where a node has scales for some dims, it takes coordinates from those, and not from the extents."""
    for dim, scale in scales.items():
        old, new, ratio = shape[dim], op.shape[dim], Fraction(scale)
        if ratio * old != new:
            ours, its = op._places(new, old, new), op._places(new, ratio.denominator, ratio.numerator)
            if op.coordinates == "align_corners" or (np.clip(ours, 0, old - 1) != np.clip(its, 0, old - 1)).any():
                raise NoCase("its scales pick other elements than the ratio of its extents does")
    return op


def require_known_dims(path: Path, given: Iterable[str], names: Collection[str]) -> None:
    for name in given:
        if name not in names:
            problem = unknown("dim", name, names) if names else f"it has no symbolic dims, so leave out --dim {name}"
            problem = abridged(problem, 2 * _LONGEST_REASON)
            raise BadInput(f"{path}: {problem}")
