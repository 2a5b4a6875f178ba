"""Every op as moves: a move fills one box of an output from one input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from tensor_conformance import Tensor, Unsupported, ops
from tensor_conformance.backends.vulkan._geometry import Ints


@dataclass(slots=True)
class Move:
    """Position `i` along dim `d` of the box reads index `source_start[s] + i * steps[d]` of `s = source_dims[d]`.

    Dims are in numpy order. An index past the end of its dim wraps round, unless there is a `fill`.
    """

    source: Tensor
    target: Tensor
    view: Ints  # the source's shape, or another with the same elements in C order
    extent: Ints
    source_dims: Ints
    source_start: Ints
    steps: Ints
    target_start: Ints
    fill: bytes | None = None
    listed: tuple[int, Ints] | None = None  # a dim of the box, and the positions that stand for its own

    @classmethod
    def of(cls, source: Tensor, target: Tensor, view: Ints | None = None) -> "Move":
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
            and self.fill is None
            and self.listed is None
            and all(map(int.__le__, self.extent, self.view))
        )


def moves_of(op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> list[Move]:
    """Without those that move nothing."""
    normal = op.normalized([tensor.shape for tensor in inputs])
    return [move for move in _moves(normal, inputs, outputs) if 0 not in move.extent]


def _moves(op: ops.Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Iterator[Move]:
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
        case _:
            yield _single_move(op, inputs[0], outputs[0])


def _single_move(op: ops.Op, source: Tensor, target: Tensor) -> Move:
    move = Move.of(source, target)
    match op:
        case ops.Clone():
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
            move.fill = np.array(op.value, source.dtype).tobytes()
        case _:
            raise Unsupported(f"there is no shader for {op.name}")
    return move


def _with(values: Ints, dim: int, value: int) -> Ints:
    return (*values[:dim], value, *values[dim + 1 :])
