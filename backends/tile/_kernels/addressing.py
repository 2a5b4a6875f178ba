"""Index arithmetic that the kernels share.

They run in lock step, so the last axis of every array is the core. `ROW` and `HALF` add the axes before it, and one
expression then gives the addresses of all the face lines of a tile, on all cores.
"""

from collections.abc import Sequence

import numpy as np

from tensor_conformance.backends.tile._device.chip import FACE, TILE, Ints, ceil_div
from tensor_conformance.backends.tile._device.placement import Placement

Shape = tuple[int, ...]

ROW = np.arange(TILE)[:, None, None]  # the rows of a tile or block
HALF = np.arange(0, TILE, FACE)[:, None]  # the first column of each of a row's two face lines


def with_rank(shape: Shape, rank: int) -> Shape:
    """The shape with leading 1s, up to at least `rank` dims."""
    return (1,) * (rank - len(shape)) + shape


def in_tiles(shape: Shape, axes: Sequence[int] = (-2, -1)) -> Shape:
    """The shape with two of its axes counted in blocks of 32."""
    counts = list(shape)
    for axis in axes:
        counts[axis] = ceil_div(shape[axis], TILE)
    return tuple(counts)


def permuted(values: Sequence[Ints], dims: Sequence[int]) -> tuple[Ints, ...]:
    return tuple([values[dim] for dim in dims])


def unravel(flat: Ints, shape: Shape) -> list[Ints]:
    index: list[Ints] = [0] * len(shape)
    for axis in reversed(range(len(shape))):
        if shape[axis] > 1:
            flat, index[axis] = divmod(flat, shape[axis])
    return index


def ravel(index: Sequence[Ints], shape: Shape) -> Ints:
    flat = 0
    for position, extent in zip(index, shape, strict=True):
        flat = flat * extent + position
    return flat


def offset_in_tile(row: Ints, column: Ints) -> Ints:
    """The offset in elements. A tile is four faces of 16 by 16, left to right and then top to bottom."""
    return (row // FACE * 2 * FACE + row % FACE) * FACE + (column // FACE * FACE * FACE + column % FACE)


def element_address(tensor: Placement, base: Ints, index: Sequence[Ints]) -> Ints:
    """The NoC address of an element. The index may have more dims than the tensor, and has at least two."""
    shape = with_rank(tensor.shape, len(index))
    *outer, row, column = index
    if tensor.tiled:
        page = ravel([*outer, row // TILE, column // TILE], in_tiles(shape))
        offset = offset_in_tile(row % TILE, column % TILE)
    else:
        page = ravel([*outer, row], shape[:-1]) * tensor.page_grid[1] + column // tensor.page_columns
        offset = column % tensor.page_columns
    return tensor.noc_address(base, page, offset * tensor.element_bytes)
