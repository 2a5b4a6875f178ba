"""Ops that take back another, or nearly do. An optimiser must cancel the first kind and leave the second alone."""

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import BY_DTYPE, DType
from tensor_conformance._basics.fields import Shape, swapped, with_extent
from tensor_conformance.ops._base import Op, Shapes
from tensor_conformance.ops.concat import Concat
from tensor_conformance.ops.convert import Convert
from tensor_conformance.ops.depth_to_space import DepthToSpace, SpaceToDepth
from tensor_conformance.ops.expand import Expand, Repeat
from tensor_conformance.ops.flip import Flip
from tensor_conformance.ops.pad import Pad
from tensor_conformance.ops.permute import Permute, Transpose
from tensor_conformance.ops.reshape import Reshape
from tensor_conformance.ops.roll import Roll
from tensor_conformance.ops.select import Select
from tensor_conformance.ops.slice import Slice
from tensor_conformance.ops.split import Split
from tensor_conformance.ops.squeeze import Squeeze, Unsqueeze


def undoing(choices: Choices, op: Op, shapes: Shapes, dtype: DType, *, exactly: bool) -> Op | None:
    """For a normalised op on these inputs. A near miss restores the shape wherever it can, and not the values."""
    if not (shape := shapes[0]):
        return None
    rank = len(shape)
    # Two dims to confuse: equal ones if there are any, since then no shape gives it away.
    pairs = [(a, b) for b in range(rank) for a in range(b)] or [(0, 0)]
    a, b = choices.pick([(a, b) for a, b in pairs if shape[a] == shape[b] > 1] or pairs)
    match op:
        case Permute(dims):
            inverse = tuple(map(dims.index, range(rank)))
            # The same permutation twice cancels only if it is its own inverse.
            return Permute(inverse if exactly else choices.pick((swapped(inverse, a, b), dims)))
        case Transpose(dim0, dim1):
            return Transpose(dim1, dim0 if exactly else (dim0 + 1) % rank)
        case Flip(dims):
            return Flip(dims if exactly else tuple(set(dims) ^ {b}))
        case Roll(dims, shifts):
            back = tuple(-shift for shift in shifts)
            return Roll(dims, back if exactly else with_extent(back, 0, back[0] + choices.pick((1, -1))))
        case DepthToSpace(block, mode) | SpaceToDepth(block, mode):
            opposite = SpaceToDepth if isinstance(op, DepthToSpace) else DepthToSpace
            return opposite(block, mode if exactly else "CRD" if mode == "DCR" else "DCR")
        case Pad(before, after):
            return _box(before if exactly else _moved(choices, before, after), shape)
        case Slice(steps=steps) if set(steps) == {1}:
            cuts = op.ranges(shape)
            before, after = (
                tuple(cut[0] for cut in cuts),
                tuple(n - sum(cut[:2]) for n, cut in zip(shape, cuts, strict=True)),
            )
            return Pad(before, after, 0) if min(after) >= 0 else None
        case Expand() | Repeat() if len(grown := op.infer_shapes([shape])[0]) == rank and 0 not in grown:
            spare = tuple(new - old for new, old in zip(grown, shape, strict=True))
            return _box((0,) * rank if exactly else _moved(choices, (0,) * rank, spare), shape)
        case Unsqueeze(dim):
            return Squeeze((dim,)) if exactly else Reshape(swapped(shape, a, b))
        case Squeeze((dim,)) | Select(dim):
            return Unsqueeze(dim if exactly else (dim + 1) % rank)
        case Reshape():
            return Reshape(shape if exactly else swapped(shape, *choices.pick(pairs)))
        case Concat(dim) if 0 not in shape:
            sizes = tuple(own[dim] for own in shapes)
            return Split(dim, sizes if exactly else sizes[::-1] if len(set(sizes)) > 1 else (1, sum(sizes) - 1))
        case Split(dim):  # the caller may also change the order of the pieces
            return Concat(dim if exactly or choices.one_in(2) else choices.below(rank))
        case Convert():
            return Convert(BY_DTYPE[dtype].name)
    return None


def _box(starts: Shape, extent: Shape) -> Slice:
    return Slice(starts, tuple(start + n for start, n in zip(starts, extent, strict=True)), (1,) * len(extent))


def _moved(choices: Choices, before: Shape, after: Shape) -> Shape:
    """The starts of a box with this much room on each side, after one step along some dim."""
    steps = [(dim, step) for dim in range(len(before)) for step, room in ((-1, before), (1, after)) if room[dim]]
    dim, step = choices.pick(steps or [(0, 0)])
    return with_extent(before, dim, before[dim] + step)
