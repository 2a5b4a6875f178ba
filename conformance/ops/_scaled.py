"""What `quantize` and `dequantize` share: scales, which are powers of two and so exact, and zero points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import BY_DTYPE, TYPES, Array, DType, ElementType
from tensor_conformance._basics.fields import Shape, integer, refuse, settle, with_extent
from tensor_conformance.ops._base import Call, Shapes, Traits, distinct_dims
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, dims_as_written
from tensor_conformance.ops._retyping import Retyping

FLOATS, E8M0 = ("float32", "float16", "bfloat16"), "float8_e8m0fnu"
_BLOCKS = (2, 32, 3, 4, 16, 1, 128)


def is_quantized(element: ElementType) -> bool:
    """Whether it is an integer of up to 16 bits, or a float of up to 8 that has a sign."""
    widest = {"integer": 16, "float": 8}.get(element.category, 0)
    return element.bits <= widest and element.name != E8M0


@dataclass(frozen=True, eq=False)
class Scaled(Retyping):
    """With no `dims` there is one scale. With one, each slab along it has one, or each `block` of elements along it."""

    dims: tuple[int, ...] = ()
    block: int = 0
    zero_point: bool = False
    e8m0_scale: bool = False

    input_counts = range(2, 4)
    computes = True
    axis_fields = ("dims",)
    raw_from_rank = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, dims=distinct_dims(self.dims), block=integer("block", self.block, minimum=0))
        if len(self.dims) > 1 or (self.block and not self.dims):
            refuse("dims", f"it must have {'one dim' if self.block else 'at most one dim'}, not {len(self.dims)}")

    @classmethod
    def _quantized(cls, source: DType, to: str) -> ElementType:
        """Of the two."""
        return BY_DTYPE[source] if to in FLOATS else TYPES[to]

    def result_dtype(self, dtype: DType) -> DType:
        if self.zero_point and self._quantized(dtype, self.to).is_float:
            refuse("zero_point", "only integers have one")
        return super().result_dtype(dtype)

    def input_shapes(self, shape: Shape) -> list[Shape]:
        scales = tuple(shape[dim] for dim in self.dims)
        if self.block:
            scales = with_extent(shape, self.dims[0], -(-scales[0] // self.block))
        return [shape, *[scales] * (1 + self.zero_point)]

    def suited(self, shapes: Shapes) -> list[Shape]:
        return self.input_shapes(shapes[0])

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        if list(shapes) != (wanted := self.input_shapes(shapes[0])):
            refuse("inputs", f"their shapes must be {[list(shape) for shape in wanted]}")
        return [shapes[0]]

    def _spread(self, inputs: Sequence[Array]) -> list[Array]:
        """The scale and any zero point, so that they broadcast against the data."""
        x, *parameters = inputs
        for dim in self.dims:
            if self.block:
                parameters = [p.take(np.arange(x.shape[dim]) // self.block, dim) for p in parameters]
            else:
                parameters = [p.reshape(with_extent([1] * x.ndim, dim, p.size)) for p in parameters]
        return [p.astype(np.float32) for p in parameters]

    def _spread_in_source(self, position: int, shape: Shape) -> str:
        source = f'inputs[{position}].astype("f4")'
        for dim in self.dims:
            by_block = f".take(np.arange({shape[dim]}) // {self.block}, {dim})"
            source += by_block if self.block else f".reshape{with_extent([1] * len(shape), dim, shape[dim])}"
        return source

    def traits(self, shapes: Shapes) -> Traits:
        return {
            "granularity": "block" if self.block else "axis" if self.dims else "tensor",
            "short_last_block": bool(self.block and shapes[0][self.dims[0]] % self.block),
            "has_zero_point": self.zero_point,
        }

    def plainer(self, shapes: Shapes) -> Iterator[Call]:
        yield from super().plainer(shapes)
        if self.dims:
            yield replace(self, dims=self.dims if self.block else (), block=0), list(shapes)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        to, is_per_tensor = cls.drawn_dtype(choices, frame), not frame.rank or (not frame.raw and choices.one_in(4))
        dims = () if is_per_tensor else dims_as_written(choices, frame, choices.inner_dim(frame.rank))
        block = choices.pick(_BLOCKS) if dims and choices.one_in(2) else 0
        zero_point = frame.inputs == 3 and not cls._quantized(frame.dtype, to).is_float
        e8m0_scale = bool(frame.row and E8M0 in frame.row._result_dtypes) and choices.one_in(4)
        op = cls(to, dims, block, zero_point, e8m0_scale)
        return op, op.input_shapes(frame.input_shape(choices))

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """Each pair of dtypes, in each way to share scales: along the last dim and another, with a short last block."""
        shape, pairs = edges.shape(5, 67), product(edges.dtypes if edges.is_first else (), edges.forms)
        ways = [((), 0), *product([(len(shape) - 1,), (0,)] if shape else [], (0, 32, 2))]
        for number, (dtype, to) in enumerate(pair for pair in pairs if cls.gives(TYPES[pair[0]], TYPES[pair[1]])):
            for turn in range(len(ways) if number < 2 else 2):
                zero_point = turn % 2 == number % 2 and not cls._quantized(TYPES[dtype].dtype, to).is_float
                op = cls(to, *ways[(2 * number + turn) % len(ways)], zero_point)
                yield Boundary(op, op.input_shapes(shape), dtype)
