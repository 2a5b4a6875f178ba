"""The edits that shrinking tries on index tensors and aliased tensors, and on arguments that bind the shape."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import Array, DType
from tensor_conformance._basics.fields import Shape, with_extent
from tensor_conformance._diagnose.plainness import PLAINEST_DTYPES, PLAINEST_INDEX_DTYPES, Edit, lower
from tensor_conformance._model.case import Case
from tensor_conformance._model.operands import index_rules
from tensor_conformance.ops import Convert, DepthToSpace, Pad, SpaceToDepth
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies._operands import MOST_LISTED, holding

_MOST_LOWERED = 16  # indices, or sizes of a block, that are tried one by one


def operand_reductions(case: Case, periods: Sequence[int]) -> Iterator[Edit]:
    if case._aliasing() != "none":
        yield edits.unaliased
    if isinstance(case.op, Pad):
        yield partial(edits.with_changes, changes={"mode": "constant", "value": 1})
    if isinstance(case.op, Convert):
        others = (dtype.name for dtype in PLAINEST_DTYPES if dtype != case.dtype)
        yield from (partial(edits.with_changes, changes={"to": name}) for name in others)
    if isinstance(op := case.op, (DepthToSpace, SpaceToDepth)):
        for smaller in (replace(op, block=block) for block in range(1, min(op.block, _MOST_LOWERED))):
            yield partial(edits.with_op, op=smaller, shape=smaller._of_blocks(op._blocks_in(case.inputs[0].shape)))
    if case._index:
        yield from _index_shape_edits(case, periods)
        yield from _index_value_edits(case, periods)
        yield from (partial(_with_index_dtype, dtype=dtype) for dtype in PLAINEST_INDEX_DTYPES)


def from_the_other_end(case: Case, edit: Edit) -> Case | None:
    """An edit that cuts off the last indices or lowers the highest, made to cut off the first or raise the lowest."""
    mirrored = _mirrored(case)
    edited = mirrored and edit(mirrored)
    return edited and _mirrored(edited)


def _mirrored(case: Case) -> Case | None:
    limit = index_rules(case.op, case.inputs).limit
    return _with_indices(case, lambda values: np.flip(limit - 1 - values % max(limit, 1)))


def _index_shape_edits(case: Case, periods: Sequence[int]) -> Iterator[Edit]:
    shape = case.inputs[1].shape
    for dim, extent in enumerate(shape):
        yield partial(_with_index_shape, shape=shape[:dim] + shape[dim + 1 :])
        yield from (partial(_with_index_shape, shape=with_extent(shape, dim, n)) for n in lower(extent, periods))
    yield partial(_with_index_shape, shape=(prod(shape),))
    # Cutting keeps the start, and the index at fault may be anywhere.
    for find in np.argmin, np.argmax, _middle:
        for most in 1, 2, max(shape, default=0) // 2, max(shape, default=0) - 1:
            yield partial(_cut_around, find=find, most=most)


def _index_value_edits(case: Case, periods: Sequence[int]) -> Iterator[Edit]:
    if case.inputs[1].values is None and prod(case.inputs[1].shape) > MOST_LISTED:
        return
    limit = max(index_rules(case.op, case.inputs).limit, 1)
    changes: list[Callable[[Array], Array]] = [np.zeros_like, lambda v: v % limit, lambda v: v // 2, np.copy]
    yield from (partial(_with_indices, change=change) for change in changes)
    for position, index in enumerate(case._indices().ravel()[:_MOST_LOWERED].tolist()):
        for other in dict.fromkeys([*lower(index % limit, periods), index % limit, *lower(index, periods)]):
            yield partial(_with_indices, change=partial(_with_entry, position=position, index=other))


def _with_index_shape(case: Case, shape: Shape) -> Case | None:
    return edits.rebuilt(case, shapes=[case.inputs[0].shape, shape])


def _middle(indices: Array) -> int:
    return indices.size // 2


def _cut_around(case: Case, find: Callable[[Array], np.intp | int], most: int) -> Case | None:
    """Turns the index tensor until the chosen index comes first, which keeps each line distinct, and then cuts it."""
    indices, (x, shape) = case._indices(), case._shapes
    place = np.unravel_index(find(indices), shape)
    turned = _with_indices(case, lambda values: np.roll(values, [-at for at in place], tuple(range(values.ndim))))
    cut = tuple(min(extent, most) for extent in shape)
    shorter = turned and edits.rebuilt(turned, shapes=[x, cut])
    return shorter if shorter and shorter._shapes != case._shapes else turned and edits.capped(turned, most)


def _with_entry(indices: Array, position: int, index: int) -> Array:
    changed = indices.copy()
    changed.flat[position] = index
    return changed


def _with_indices(case: Case, change: Callable[[Array], Array]) -> Case | None:
    values = index_rules(case.op, case.inputs).fitted(np.asarray(change(case._indices())))
    return edits.with_index(case, holding(case.inputs[1], values))


def _with_index_dtype(case: Case, dtype: DType) -> Case | None:
    return edits.with_index(case, replace(case.inputs[1], dtype=dtype))
