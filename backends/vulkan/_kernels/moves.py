"""Every op as moves: a move fills one box of an output from one input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, product

import numpy as np

from tensor_conformance import Unsupported, ops
from tensor_conformance.backends.vulkan._geometry import Ints
from tensor_conformance.backends.vulkan._kernels.view import AnyTensor, split_dims

# Each rolled dim doubles the boxes. Past this many dims, one move that wraps round is cheaper.
_MOST_DIMS_IN_BOXES = 2


@dataclass(slots=True)
class Move:
    """Position `i` along dim `d` of the box reads index `source_start[s] + i * steps[d]` of `s = source_dims[d]`.

    Dims are in numpy order. `outside` says what an index outside its dim gives. Without it, the box may only
    repeat a dim whole.
    """

    source: AnyTensor
    target: AnyTensor
    view: Ints  # the source's shape, or another with the same elements in C order
    extent: Ints
    source_dims: Ints
    source_start: Ints
    steps: Ints
    target_start: Ints
    outside: str | None = None  # one of the modes of `Pad`
    fill: bytes | None = None  # for the mode "constant"
    listed: tuple[int, Ints] | None = None  # a dim of the box, and the positions that stand for its own

    @classmethod
    def of(cls, source: AnyTensor, target: AnyTensor, view: Ints | None = None) -> "Move":
        """Fills all of the target from the source's origin."""
        view, rank = source.shape if view is None else view, len(target.shape)
        return cls(source, target, view, target.shape, tuple(range(rank)), (0,) * len(view), (1,) * rank, (0,) * rank)

    @property
    def is_box_copy(self) -> bool:
        """Whether it copies a box of the source as it is."""
        rank = len(self.extent)
        return (
            self.view == self.source.shape
            and self.source_dims == tuple(range(len(self.view)))
            and self.steps == (1,) * rank
            and self.outside is None
            and self.listed is None
            and all(map(int.__le__, self.extent, self.view))
        )


def moves_of(op: ops.Op, inputs: Sequence[AnyTensor], outputs: Sequence[AnyTensor]) -> list[Move]:
    """The moves that make up the op, without those that move nothing."""
    normal = op.normalized([tensor.shape for tensor in inputs])
    return [move for move in _moves(normal, inputs, outputs) if 0 not in move.extent]


def _moves(op: ops.Op, inputs: Sequence[AnyTensor], outputs: Sequence[AnyTensor]) -> Iterator[Move]:
    match op:
        case ops.Split():
            for target, start in zip(outputs, accumulate(op.sizes, initial=0), strict=False):
                move = Move.of(inputs[0], target)
                move.source_start = _with(move.source_start, op.dim, start)
                yield move
        case ops.Concat():
            starts = accumulate((source.shape[op.dim] for source in inputs), initial=0)
            for source, start in zip(inputs, starts, strict=False):
                move = Move.of(source, outputs[0])
                move.extent, move.target_start = source.shape, _with(move.target_start, op.dim, start)
                yield move
        case ops.Reshape() | ops.Squeeze() | ops.Unsqueeze():
            yield Move.of(inputs[0], outputs[0], view=outputs[0].shape)
        case ops.Expand() | ops.Repeat():
            added = len(outputs[0].shape) - len(inputs[0].shape)
            yield Move.of(inputs[0], outputs[0], view=(1,) * added + inputs[0].shape)
        case ops.Roll():
            yield from _roll(op, inputs[0], outputs[0])
        case ops.DepthToSpace() | ops.SpaceToDepth():
            yield _between_depth_and_space(op, inputs[0], outputs[0])
        case _:
            yield _single_move(op, inputs[0], outputs[0])


def _single_move(op: ops.Op, source: AnyTensor, target: AnyTensor) -> Move:
    move = Move.of(source, target)
    match op:
        case ops.Clone() | ops.Convert():  # to its own dtype
            pass
        case ops.Permute():
            move.source_dims = op.dims
        case ops.Transpose():
            move.source_dims = _with(_with(move.source_dims, op.dim0, op.dim1), op.dim1, op.dim0)
        case ops.CopyOffset():
            move.extent, move.source_start, move.target_start = op.extent, op.src_offset, op.dst_offset
        case ops.Slice():
            ranges = op.ranges(source.shape)
            move.source_start = tuple([start for start, _, _ in ranges])
            move.steps = tuple([step if count > 1 else 1 for _, count, step in ranges])
        case ops.Select():
            move.source_dims = tuple([dim for dim in range(len(source.shape)) if dim != op.dim])
            move.source_start = _with(move.source_start, op.dim, op.index)
        case ops.IndexSelect():
            move.listed = op.dim, op.indices
        case ops.Flip():
            for dim in op.dims:
                move.source_start = _with(move.source_start, dim, source.shape[dim] - 1)
                move.steps = _with(move.steps, dim, -1)
        case ops.Pad():
            move.source_start = tuple([-amount for amount in op.before])
            move.outside = op.mode
            if op.mode == "constant":
                move.fill = np.array(op.value, source.dtype).tobytes()
        case _:
            raise Unsupported(f"there is no shader for {op.name}")
    return move


def _roll(op: ops.Roll, source: AnyTensor, target: AnyTensor) -> Iterator[Move]:
    shape = source.shape
    amounts = {dim: shift % (shape[dim] or 1) for dim, shift in zip(op.dims, op.shifts, strict=True)}
    shifts = [amounts.get(dim, 0) for dim in range(len(shape))]
    if sum(map(bool, shifts)) > _MOST_DIMS_IN_BOXES:
        move = Move.of(source, target)
        move.source_start, move.outside = tuple([-shift for shift in shifts]), "wrap"
        yield move
        return
    # Along each dim, the head moves up and the tail comes round to the front: (extent, source start, target start).
    pieces = [
        [(size - shift, 0, shift), (shift, size - shift, 0)] if shift else [(size, 0, 0)]
        for size, shift in zip(shape, shifts, strict=True)
    ]
    for box in product(*pieces):
        move = Move.of(source, target)
        if box:
            move.extent, move.source_start, move.target_start = zip(*box, strict=True)
        yield move


def _between_depth_and_space(op: ops.DepthToSpace | ops.SpaceToDepth, source: AnyTensor, target: AnyTensor) -> Move:
    """A permutation of six dims: batch, channel, row, column, and the row (i) and column (j) within a block."""
    deep, wide = (source, target) if isinstance(op, ops.DepthToSpace) else (target, source)
    sizes = {"n": deep.shape[0], "c": wide.shape[1], "h": deep.shape[2], "w": deep.shape[3]}
    sizes["i"] = sizes["j"] = op.block
    deep_dims, wide_dims = ["n", "ijc" if op.mode == "DCR" else "cij", "h", "w"], ["n", "c", "hi", "wj"]
    reads, writes = (deep_dims, wide_dims) if isinstance(op, ops.DepthToSpace) else (wide_dims, deep_dims)

    def split(tensor: AnyTensor, dims: list[str]) -> AnyTensor:
        return split_dims(tensor, [tuple([sizes[letter] for letter in dim]) for dim in dims])

    move = Move.of(split(source, reads), split(target, writes))
    move.source_dims = tuple(map("".join(reads).index, "".join(writes)))
    return move


def _with(values: Ints, dim: int, value: int) -> Ints:
    return (*values[:dim], value, *values[dim + 1 :])
