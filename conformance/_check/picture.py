"""Draws the wrong elements of an output as a small grid, with the edges of texels, blocks or tiles."""

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._check.plan import Region
from tensor_conformance.layouts._base import H, W, blocks_of, extent

RIGHT, WRONG, UNWRITTEN, COLUMN_EDGE, ROW_EDGE = ".", "X", "?", "|", "-"
_ROWS, _COLUMNS = 8, 40


def draw(region: Region, wrong: Array, unwritten: Array | None) -> tuple[str, ...]:
    """A caption, then the plane through the first wrong element, with the packed dim running across."""
    if wrong.size < 2:
        return ()
    layout = region.spec.layout
    marks = np.where(wrong, WRONG, RIGHT)
    if unwritten is not None:
        marks[unwritten] = UNWRITTEN
    first = np.unravel_index(np.argmax(wrong if unwritten is None else unwritten), wrong.shape)
    across = layout.fastest_dim if -layout.fastest_dim <= wrong.ndim else W
    down = H if across == W else W
    if extent(wrong.shape, across) == extent(wrong.shape, down) == 1:  # that plane is one element
        across, down = max(dim for dim in range(-wrong.ndim, 0) if wrong.shape[dim] > 1), W
    index: list[int | slice] = list(map(int, first))
    for dim, most in (across, _COLUMNS), (down, _ROWS):
        if -dim <= wrong.ndim:
            start = max(0, min(int(first[dim]) - most // 4, wrong.shape[dim] - most))
            index[dim] = slice(start, min(start + most, wrong.shape[dim]))
    plane = np.atleast_2d(marks[tuple(index)])
    plane = plane.T if across < down else plane

    def starts_block(dim: int, position: int) -> bool:
        window, size = index[dim] if -dim <= wrong.ndim else None, blocks_of(layout).get(dim)
        return bool(size and position and isinstance(window, slice) and (window.start + position) % size == 0)

    lines = []
    for position, row in enumerate(plane):
        line = "".join(COLUMN_EDGE * starts_block(across, column) + mark for column, mark in enumerate(row))
        if starts_block(down, position):
            lines.append(ROW_EDGE * len(line))
        lines.append(line)
    shown = ",".join(f"{i.start}:{i.stop}" if isinstance(i, slice) else str(i) for i in index)
    legend = {WRONG: "wrong", UNWRITTEN: "never written", COLUMN_EDGE: f"{layout.block_name} edge"}
    used = ", ".join(f"{mark} {meaning}" for mark, meaning in legend.items() if any(mark in line for line in lines))
    return f"{region.name}[{shown}], dim {wrong.ndim + across} across ({used})", *lines
