"""Ops that trade channels for height and width, on NCHW tensors."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, ClassVar, Literal

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, integer, one_of, refuse, settle
from tensor_conformance._basics.sizes import SHORT, rounded_up
from tensor_conformance.ops._base import Call, Shapes, Traits
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._steered import Steered

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

_RANK = 4
_MODES: tuple[Literal["DCR", "CRD"], ...] = ("DCR", "CRD")
_BLOCKS = (2, 2, 2, 3, 3, 4, 1, 5, 8)  # models use the first few, and kernels have a path for 2
_LARGEST_BLOCK = 32  # that of an image's patches
_MOST_SMALLER_BLOCKS = 16  # that shrinking tries


@dataclass(frozen=True, eq=False)
class _Blocks(Steered):
    block: int
    mode: Literal["DCR", "CRD"]

    _powers: ClassVar[Shape]  # by dim of the input: the power of `block` that must divide its extent

    def __post_init__(self) -> None:
        settle(self, block=integer("block", self.block, minimum=1))
        one_of("mode", self.mode, _MODES)

    def _recipe(self, shape: Shape) -> tuple[Shape, Shape, Shape]:
        """The shape with the blocks as dims of their own, the new order of those dims, and the output's shape."""
        raise NotImplementedError

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        cut, dims, joined = self._recipe(inputs[0].shape)
        return [inputs[0].reshape(cut).transpose(dims).reshape(joined)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        return [self._recipe(shapes[0])[-1]]

    def formula_for(self, shape: Shape) -> str:
        return "x.reshape({}).transpose({}).reshape({})".format(*self._recipe(shape))

    def _blocks_in(self, shape: Shape) -> Shape:
        """The shape in whole blocks."""
        if len(shape) != _RANK:
            refuse("inputs", f"{self.name} takes rank {_RANK}, not {len(shape)}")
        for dim, (extent, power) in enumerate(zip(shape, self._powers, strict=True)):
            if extent % self.block**power:
                refuse("block", f"dim {dim} has extent {extent}, which is no multiple of {self.block**power}")
        return tuple(extent // self.block**power for extent, power in zip(shape, self._powers, strict=True))

    def _of_blocks(self, counts: Sequence[int]) -> Shape:
        return tuple(count * self.block**power for count, power in zip(counts, self._powers, strict=True))

    def plainer(self, shapes: Shapes) -> Iterator[Call]:
        """As many blocks as before, but smaller ones."""
        for block in range(1, min(self.block, _MOST_SMALLER_BLOCKS)):
            smaller = replace(self, block=block)
            yield smaller, [smaller._of_blocks(self._blocks_in(shapes[0]))]

    def suited(self, shapes: Shapes) -> list[Shape]:
        return [tuple(rounded_up(n, self.block**power) for n, power in zip(shapes[0], self._powers, strict=True))]

    def traits(self, shapes: Shapes) -> Traits:
        return {"block": self.block, "mode": self.mode}

    @classmethod
    def forms_in(cls, row: "Supports") -> Sequence[str]:
        return _MODES

    def form_name(self) -> str:
        return self.mode

    @classmethod
    def output_ranks(cls, rank: int, raw: bool, empty: bool) -> Collection[int]:
        return [_RANK] if rank == _RANK and not raw else []

    @classmethod
    def every_call(cls, shape: Shape, forms: Sequence[str]) -> Iterator[Call]:
        for block, mode in product(range(max(shape), 0, -1), _MODES):
            if all(extent % block**power == 0 for extent, power in zip(shape, cls._powers, strict=True)):
                yield cls(block, mode), [shape]

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call | None:
        mode = choices.pick([mode for mode in _MODES if frame.form in (None, mode)])
        shape = frame.input_shape(choices)
        options = [cls(block, mode) for block in _BLOCKS]
        if frame.keeps_shape:
            fitting = [op for op in options if op.suited([shape]) == [shape]]
            return choices.pick([op for op in fitting if op.block > 1] or fitting), [shape]
        op = (
            cls(choices.between(2, _LARGEST_BLOCK), mode)
            if frame.is_large and choices.one_in(3)
            else choices.pick(options)
        )
        # A short extent counts blocks, since with only one the two modes agree. A long one is what the case is about.
        multiplied, (rounded,) = op._of_blocks(shape), op.suited([shape])
        is_short = [not frame.is_large and extent <= SHORT for extent in shape]
        return op, [tuple(multiplied[dim] if is_short[dim] else rounded[dim] for dim in range(_RANK))]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """Each phase of a vector in the channels and the width, for the usual blocks. Then every other block."""
        for block, mode, count in product((2, 3, 4), _MODES, range(1, 6)):
            op = cls(block, mode)
            yield Boundary(op, [op._of_blocks((2, count, 2, 6 - count))])
        for block in range(5, _LARGEST_BLOCK + 1) if edges.is_first else ():
            for op in (cls(block, mode) for mode in _MODES):
                yield Boundary(op, [op._of_blocks((1, 2, 2, 3))], is_far=True)


@dataclass(frozen=True, eq=False)
class DepthToSpace(_Blocks):
    """As in ONNX. With "DCR" the block's place is the slowest part of a channel; "CRD" is a pixel shuffle."""

    name = "depth_to_space"
    _powers = (0, 2, 0, 0)

    def _recipe(self, shape: Shape) -> tuple[Shape, Shape, Shape]:
        (n, c, h, w), b = self._blocks_in(shape), self.block
        if self.mode == "DCR":
            return (n, b, b, c, h, w), (0, 3, 4, 1, 5, 2), (n, c, h * b, w * b)
        return (n, c, b, b, h, w), (0, 1, 4, 2, 5, 3), (n, c, h * b, w * b)


@dataclass(frozen=True, eq=False)
class SpaceToDepth(_Blocks):
    """The inverse of `DepthToSpace` with the same arguments."""

    name = "space_to_depth"
    _powers = (0, 0, 1, 1)

    def _recipe(self, shape: Shape) -> tuple[Shape, Shape, Shape]:
        (n, c, h, w), b = self._blocks_in(shape), self.block
        dims = (0, 3, 5, 1, 2, 4) if self.mode == "DCR" else (0, 1, 3, 5, 2, 4)
        return (n, c, h, b, w, b), dims, (n, c * b * b, h, w)
