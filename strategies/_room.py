"""Keeps a generated case as small as its size class allows. Padding can multiply a small shape many times over."""

from collections.abc import Callable
from math import prod

from tensor_conformance._basics.fields import Shape, with_extent
from tensor_conformance._basics.sizes import EMPTY, LARGE, LONG_ROW, MANY_ROWS, SHORT, SMALL
from tensor_conformance.layouts import Layout
from tensor_conformance.ops._base import Call
from tensor_conformance.ops._links import shapes_between

# The most storage that the inputs, or the outputs, should take, in elements.
ROOM = {EMPTY: 1 << 13, SMALL: 1 << 13, LONG_ROW: 1 << 15, MANY_ROWS: 1 << 15, LARGE: 1 << 19}
_LEAST_BLOCKS = 64  # that the room for a small case must hold, so that tiles can come in batches
_LARGEST_FINE_BLOCK = 16  # elements; up to here, padding makes a tensor no more than a little slower to check
_MOST_AT_ALL = 1 << 23  # elements, where it cannot be cut down
_MOST_PAGES = 1 << 12  # rows in a paged layout, each of which costs a transfer


def is_coarse(layout: Layout) -> bool:
    return prod(layout.block_shape) > _LARGEST_FINE_BLOCK


def within_room(
    call: Call, source: Layout, target: Layout, size: str, refit: Callable[[Call], Call | None]
) -> Call | None:
    """Halves dims until the tensors fit. `refit` gives a like call for smaller inputs, if there is one.

    None where the arguments alone make it far too large, as many repeats of one element do.
    """
    room = ROOM[size]
    if size != LARGE:
        largest_block = max(prod(source.block_shape), prod(target.block_shape))
        room = min(room * max(largest_block * _LEAST_BLOCKS // ROOM[SMALL], 1), ROOM[LARGE])

    def footprint(layout: Layout, shape: Shape) -> int:
        # A kernel may work in its input's tiles to the end, and pays for each page however short it is.
        coarse = next((x for x in (layout, source) if is_coarse(x) and shape and len(shape) in x.ranks), None)
        pages = prod(shape[:-1]) * room // _MOST_PAGES if source.is_paged else 0
        return max(coarse.storage_size(shape) if coarse else prod(shape), pages)

    def storage(call: Call) -> int:
        op, shapes = call
        between = shapes_between(op, shapes)
        return max(
            *map(prod, between),
            sum(footprint(source, s) for s in shapes),
            sum(footprint(target, s) for s in op.infer_shapes(shapes)),
        )

    while (used := storage(call)) > room:
        op, shapes = call
        smaller = (refit((op, _halved(shapes, dim))) for dim in _cutting_order(shapes))
        better = next((candidate for candidate in smaller if candidate and storage(candidate) < used), None)
        if better is None:
            return call if used <= _MOST_AT_ALL else None
        call = better
    return call


def _halved(shapes: list[Shape], dim: int) -> list[Shape]:
    return [with_extent(shape, dim, (shape[dim] + 1) // 2) if dim < len(shape) else shape for shape in shapes]


def _cutting_order(shapes: list[Shape]) -> list[int]:
    """Short dims first, since the long ones are what the case is about. The last few that exceed 1 go last of all."""
    longest = [max(shape[dim] for shape in shapes if dim < len(shape)) for dim in range(len(shapes[0]))]
    dims = [dim for dim, extent in enumerate(longest) if extent > 1]
    twos = [dim for dim in dims if longest[dim] == 2]
    short = sorted((dim for dim in dims if 2 < longest[dim] <= SHORT), key=lambda dim: -longest[dim])
    long = sorted((dim for dim in dims if longest[dim] > SHORT), key=longest.__getitem__)
    return short + long + twos if len(dims) <= 3 else short + twos + long
