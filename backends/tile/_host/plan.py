"""Chooses the programs that carry out an op."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from tensor_conformance import Unsupported, layouts, ops
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._host.chains import CHAINS, HC
from tensor_conformance.backends.tile._kernels.addressing import Shape, permuted, with_rank
from tensor_conformance.backends.tile._kernels.blocked_generic import BlockedGeneric
from tensor_conformance.backends.tile._kernels.box_copy import BoxCopy
from tensor_conformance.backends.tile._kernels.move import Move
from tensor_conformance.backends.tile._kernels.padding import pack_pad_value
from tensor_conformance.backends.tile._kernels.row_invariant import RowInvariant
from tensor_conformance.backends.tile._kernels.tile_invariant import TileInvariant
from tensor_conformance.backends.tile._kernels.tile_row_invariant import TileRowInvariant
from tensor_conformance.backends.tile._kernels.tiled_generic import TiledGeneric
from tensor_conformance.backends.tile._kernels.tilize import Tilize, Untilize

VARIANTS = ("generic", "recursive")


@dataclass(frozen=True)
class Step:
    move: Move
    result: Placement


@dataclass(frozen=True)
class Route:
    """Programs that lead from an input to an output. Every result but the last is a temporary."""

    input: int
    output: int
    steps: list[Step]


def plan(op: ops.Op, inputs: Sequence[Placement], outputs: Sequence[Placement], variant: str) -> list[Route]:
    op = op.normalized([tensor.shape for tensor in inputs])
    if isinstance(op, ops.Permute | ops.Transpose | ops.Clone):
        source, target = inputs[0], outputs[0]
        pad = pack_pad_value(op.pad_value, source.dtype) if isinstance(op, ops.Permute) else None
        steps = _permute(source, target, _dims(op, len(source.shape)), pad, variant)
        return [Route(0, 0, steps)] if source.pages else []
    boxes = _boxes(op, [tensor.shape for tensor in inputs], [tensor.shape for tensor in outputs])
    return [Route(i, o, [Step(box, outputs[o])]) for i, o, box in boxes if 0 not in box.extent]


def select_permute(dims: Shape, pad: int | None, *, tiled: bool) -> Move:
    """The program for a permutation of at least two dims. The first match wins."""
    h_axis, w_axis = len(dims) - 2, len(dims) - 1
    if not tiled:
        return RowInvariant(dims) if dims[-1] == w_axis else BlockedGeneric(dims)
    if set(dims[-2:]) == {h_axis, w_axis}:
        return TileInvariant(dims, pad)
    if dims[-1] in (h_axis, w_axis):
        return TileRowInvariant(dims, pad)
    return TiledGeneric(dims, pad)


def _dims(op: ops.Op, rank: int) -> Shape:
    if isinstance(op, ops.Permute):
        return op.dims
    dims = list(range(rank))
    if isinstance(op, ops.Transpose):
        dims[op.dim0], dims[op.dim1] = op.dim1, op.dim0
    return tuple(dims)


def _boxes(op: ops.Op, inputs: list[Shape], outputs: list[Shape]) -> list[tuple[int, int, BoxCopy]]:
    """Each box that the op copies, with its input and its output."""
    if isinstance(op, ops.Slice):
        starts, counts, steps = zip(*op.ranges(inputs[0]), strict=True)
        # A step means nothing where one element is taken, and may then be of any size.
        steps = tuple(step if count > 1 else 1 for count, step in zip(counts, steps, strict=True))
        return [(0, 0, BoxCopy(counts, source_starts=starts, steps=steps))]
    if isinstance(op, ops.CopyOffset):
        return [(0, 0, BoxCopy(op.extent, source_starts=op.src_offset, target_starts=op.dst_offset))]
    if isinstance(op, ops.Split):
        pieces = enumerate(_side_by_side(outputs, op.dim))
        return [(0, n, BoxCopy(shape, source_starts=corner)) for n, (shape, corner) in pieces]
    if isinstance(op, ops.Concat):
        pieces = enumerate(_side_by_side(inputs, op.dim))
        return [(n, 0, BoxCopy(shape, target_starts=corner)) for n, (shape, corner) in pieces]
    raise Unsupported(f"the tile backend has no kernel for {op.name}")


def _side_by_side(shapes: list[Shape], dim: int) -> list[tuple[Shape, Shape]]:
    """Each shape with its first corner, when they are laid end to end along a dim."""
    starts = accumulate((shape[dim] for shape in shapes), initial=0)
    return [
        (shape, tuple(start if axis == dim else 0 for axis in range(len(shape))))
        for shape, start in zip(shapes, starts, strict=False)
    ]


def _permute(source: Placement, target: Placement, dims: Shape, pad: int | None, variant: str) -> list[Step]:
    """Permute in the input's layout, and then convert to the output's."""
    chain = _Chain(source)
    identity = dims == tuple(range(len(dims)))
    if identity and source.tiled == target.tiled and (_splits_rows(source) or _splits_rows(target)):
        return [Step(BoxCopy(source.shape), target)]
    if _splits_rows(source):
        chain.reshard()

    if identity:
        if source.tiled == target.tiled:
            chain.permute(_with_rank(dims, 2), pad)
    elif variant == "generic":
        chain.permute(dims, pad if target.tiled else None)
    elif len(dims) <= 4:
        *earlier, last = CHAINS[_with_rank(dims, 4)]
        for transpose in earlier:
            chain.permute(transpose, pad if transpose == HC else None)
        chain.permute(last, pad)
    else:
        chain.convert(tiled=False)
        chain.permute(dims, None)

    chain.convert(tiled=target.tiled, pad=pad)
    if _splits_rows(target):
        chain.reshard()
    return [*chain.steps[:-1], replace(chain.steps[-1], result=target)]


class _Chain:
    """Steps so far, each into a temporary that is interleaved in DRAM."""

    def __init__(self, source: Placement) -> None:
        self.current = source
        self.steps: list[Step] = []

    def permute(self, dims: Shape, pad: int | None) -> None:
        shape = permuted(with_rank(self.current.shape, len(dims)), dims)
        self._add(select_permute(dims, pad, tiled=self.current.tiled), shape, tiled=self.current.tiled)

    def convert(self, *, tiled: bool, pad: int | None = None) -> None:
        if tiled != self.current.tiled:
            self._add(Tilize(pad) if tiled else Untilize(), self.current.shape, tiled=tiled)

    def reshard(self) -> None:
        self._add(BoxCopy(self.current.shape), self.current.shape, tiled=False)

    def _add(self, move: Move, shape: Shape, *, tiled: bool) -> None:
        self.current = replace(self.current, shape=shape, layout=layouts.Tiled() if tiled else layouts.RowMajor())
        self.steps.append(Step(move, self.current))


def _splits_rows(tensor: Placement) -> bool:
    """Whether a row lies in several shards. Only the box copy follows it from one to the next."""
    return not tensor.tiled and tensor.page_grid[1] > 1


def _with_rank(dims: Shape, rank: int) -> Shape:
    """The same permutation of a tensor with leading 1s."""
    extra = max(0, rank - len(dims))
    return (*range(extra), *(dim + extra for dim in dims))
