"""Resizes a tensor by taking the nearest element."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from typing import Any, Literal, Self, get_args

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, one_of, per_dim, refuse, settle, with_extent, with_fields
from tensor_conformance.ops._base import Call, Shapes, Traits, require_rank
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, dims_to_change, plane_dims
from tensor_conformance.ops._steered import Steered

Coordinates = Literal["asymmetric", "half_pixel", "align_corners"]
Rounding = Literal["floor", "round_prefer_floor", "round_prefer_ceil", "ceil"]
# PyTorch's "nearest", ONNX's default and PyTorch's "nearest-exact" come first.
_USUAL = ("asymmetric", "floor"), ("half_pixel", "round_prefer_floor"), ("half_pixel", "round_prefer_ceil")
_MODES: Sequence[tuple[Any, Any]] = (*_USUAL * 4, *product(get_args(Coordinates), get_args(Rounding)))


@dataclass(frozen=True, eq=False)
class Resize(Steered):
    """To `shape`. The words for an element's coordinate in the input, and for how that is rounded, are ONNX's."""

    shape: tuple[int, ...]
    coordinates: Coordinates = "asymmetric"
    rounding: Rounding = "floor"

    name = "resize"
    per_dim_fields = ("shape",)
    least_rank = 1

    def __post_init__(self) -> None:
        settle(self, shape=per_dim("shape", self.shape))
        one_of("coordinates", self.coordinates, get_args(Coordinates))
        one_of("rounding", self.rounding, get_args(Rounding))

    def _line(self, old: int, new: int) -> tuple[int, int, int]:
        """Element `i` comes from `(i * step + start) // divisor`, if that is inside the input."""
        step, start, divisor = {
            "asymmetric": (2 * old, 0, 2 * new),
            "half_pixel": (2 * old, old - new, 2 * new),
            "align_corners": (2 * old - 2, 0, 2 * new - 2),
        }[self.coordinates]
        divisor = max(divisor, 2)
        half = divisor // 2
        added = {"floor": 0, "round_prefer_floor": half - 1, "round_prefer_ceil": half, "ceil": divisor - 1}
        return step, start + added[self.rounding], divisor

    def _places(self, count: int, old: int, new: int) -> Array:
        step, start, divisor = self._line(old, new)
        return (np.arange(count) * step + start) // divisor

    def formula_for(self, shape: Shape) -> str:
        form = ".take((np.arange({1}) * {3} + {4}) // {5}, {2}, mode='clip')"
        changed = [(*pair, dim) for dim, pair in enumerate(zip(shape, self.shape, strict=True)) if pair[0] != pair[1]]
        return "x" + "".join(form.format(*one, *self._line(*one[:2])) for one in changed)

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        x = inputs[0]
        for dim in sorted(range(x.ndim), key=lambda dim: self.shape[dim] > x.shape[dim]):  # so that it never swells
            if self.shape[dim] != x.shape[dim]:
                x = x.take(self._places(self.shape[dim], x.shape[dim], self.shape[dim]), dim, mode="clip")
        return [x]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        require_rank("shape", self.shape, len(shapes[0]))
        if any(new > old == 0 for old, new in zip(shapes[0], self.shape, strict=True)):
            refuse("shape", "a dim of extent 0 has no nearest element")
        return [self.shape]

    def fitted(self, shapes: Shapes) -> Self:
        return with_fields(self, shape=tuple(min(new, 4 * old) for old, new in zip(shapes[0], self.shape, strict=True)))

    def plainer(self, shapes: Shapes) -> Iterator[Call]:
        plainer = replace(self, coordinates="asymmetric"), replace(self, rounding="floor")
        yield from ((op, list(shapes)) for op in plainer if op != self)

    def traits(self, shapes: Shapes) -> Traits:
        pairs = [(old, new) for old, new in zip(shapes[0], self.shape, strict=True) if old != new and new]
        return {
            "whole_factors": all(new % old == 0 for old, new in pairs),
            "downsamples": any(new < old for old, new in pairs),
            "close_call": any(self._has_a_close_call(*pair) for pair in pairs),
        }

    def _has_a_close_call(self, old: int, new: int) -> bool:
        """Whether a float32 coordinate could pick a neighbour: the ratio is inexact, and one is on or near an edge."""
        step, start, divisor = self._line(old, new)
        ratio = Fraction(step, divisor)
        if ratio.numerator.bit_count() <= 1 and ratio.denominator.bit_count() == 1 and max(old, new) < 1 << 20:
            return False
        edge = start + (self.rounding in ("round_prefer_floor", "ceil"))
        first = self.coordinates != "half_pixel"  # whose coordinate is then exactly 0
        # A few roundings move a coordinate by less than `old / 2**21`.
        return bool(old * divisor >= 1 << 21 or ((np.arange(first, new) * step + edge) % divisor == 0).any())

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        shape, changed = frame.input_shape(choices), sorted(dims_to_change(choices, frame.rank))[-3:]
        resized = list(shape)
        for dim in changed:
            n, most = shape[dim], 2 if frame.is_large else 4
            resized[dim] = n and choices.pick((2 * n, most * n, 3 * n // 2, -(-n // 2), choices.between(1, 2 * n + 1)))
        return cls(tuple(resized), *choices.pick(_MODES)), [shape]

    @classmethod
    def calls_in_models(cls, shape: Shape) -> Iterator[Call]:
        for plane in plane_dims(len(shape)):
            yield cls(tuple(2 * n if dim in plane else n for dim, n in enumerate(shape))), [shape]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for mode, (old, new) in product(
            dict.fromkeys(_MODES) if edges.is_first else (), ((4, 8), (8, 4), (5, 7), (3, 1))
        ):
            shape = edges.shape(1, 2, old, old)
            yield Boundary(cls(tuple(new if n == old else n for n in shape), *mode), [shape])
        for shape, dim, offset, _, length in edges.runs():
            yield Boundary(cls(with_extent(shape, dim, length * (offset + 1))), [with_extent(shape, dim, length)])
