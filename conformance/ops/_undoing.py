"""Ops that take back another, or nearly do, or nearly are it.

An optimiser must cancel the first kind, and leave the others alone.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, product
from typing import Any

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import BY_DTYPE, DType
from tensor_conformance._basics.fields import MAX_RANK, Shape, fields_of, swapped, with_extent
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

_MOST_TRIED = 48  # changes, of which most give other shapes or none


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


def lookalike(choices: Choices, op: Op, shapes: Shapes) -> Op | None:
    """With slightly other arguments, and results of the same shapes."""
    changes = list(_small_changes(op)) if op.takes_any_arguments else []
    for change in choices.some(changes, min(len(changes), _MOST_TRIED)):
        with suppress(ValueError, LookupError):
            other = op._assigned(change)
            is_alike = other.output_shapes(shapes) == op.output_shapes(shapes) and not other.is_raw(shapes)
            if is_alike and other != op:
                return other
    return None


def _small_changes(op: Op) -> Iterator[dict[str, Any]]:
    """Two entries of a list change places; or a number goes up or down, alone or with its like in another list."""
    fields = {name: value for name, value in fields_of(op).items() if name not in op.value_fields}
    lists = {name: value for name, value in fields.items() if isinstance(value, tuple) and None not in value}
    for name, value in fields.items():
        yield from ({name: value + step} for step in (1, -1) if type(value) is int)
    for name, values in lists.items():
        yield from ({name: swapped(values, *pair)} for pair in combinations(range(len(values))[:MAX_RANK], 2))
    for names in *zip(lists), *combinations(lists, 2):
        places = range(min(MAX_RANK, *(len(lists[name]) for name in names)))
        for place, steps in product(places, product((1, -1), repeat=len(names))):
            pairs = zip(names, steps, strict=True)
            yield {name: with_extent(lists[name], place, lists[name][place] + step) for name, step in pairs}


def _box(starts: Shape, extent: Shape) -> Slice:
    return Slice(starts, tuple(start + n for start, n in zip(starts, extent, strict=True)), (1,) * len(extent))


def _moved(choices: Choices, before: Shape, after: Shape) -> Shape:
    """The starts of a box with this much room on each side, after one step along some dim."""
    steps = [(dim, step) for dim in range(len(before)) for step, room in ((-1, before), (1, after)) if room[dim]]
    dim, step = choices.pick(steps or [(0, 0)])
    return with_extent(before, dim, before[dim] + step)
