"""Walks in the target's order, by `rows.comp` and `shifted_rows.comp`."""

from math import gcd, prod

from tensor_conformance.backends.vulkan._geometry import cdiv
from tensor_conformance.backends.vulkan._kernels.grid import Launch, as_words
from tensor_conformance.backends.vulkan._kernels.tuning import Group
from tensor_conformance.backends.vulkan._kernels.walk import WIDEST, Digit, Walk, walk_block
from tensor_conformance.shaders._catalog import ROWS, SHIFTED_ROWS


def rows(walk: Walk, group: Group) -> Launch:
    digits = [(extent, (source, target)) for extent, source, target in walk.loops]
    block = walk_block((walk.source_base, walk.target_base), digits)
    groups = cdiv(prod(loop.extent for loop in walk.loops), group.work)
    return Launch(ROWS[walk.width], groups, group.size, {1: group.per_invocation}, [block])


def shifted_rows(walk: Walk, group_size: int) -> Launch:
    """The inner loop must be contiguous, and a chunk long at least."""
    width, (inner, *outer) = walk.width, walk.loops
    row_bytes = inner.extent * width
    # Enough chunks for the row that starts furthest into one.
    period = gcd(WIDEST, *(loop.target * width for loop in outer))
    latest_start = WIDEST - period + walk.target_base * width % period
    digits: list[Digit] = [(cdiv(latest_start + row_bytes, WIDEST), (WIDEST, WIDEST, WIDEST))]
    digits += [(extent, (source * width, target * width, 0)) for extent, source, target in outer]
    # A digit of extent 1, for rows of a single chunk, would end the shader's list early.
    digits = [digit for digit in digits if digit[0] > 1] or digits
    block = walk_block((walk.source_base * width, walk.target_base * width, 0), digits)
    groups = cdiv(prod(extent for extent, _ in digits), group_size)
    return Launch(SHIFTED_ROWS, groups, group_size, {}, [block], as_words(row_bytes))
