"""A oneDNN format tag as the strides that shaders take. Dims are numbered from the innermost."""

import re
from functools import lru_cache
from typing import NamedTuple


class Block(NamedTuple):
    """Along its dim, index `i` adds `i % size * stride` slots, and leaves `i // size` to the next block or the dim."""

    size: int
    stride: int


class TagStrides(NamedTuple):
    blocks: tuple[tuple[Block, ...], ...]  # by dim, the fastest first
    strides: tuple[int, ...]  # by dim, of what its blocks leave of an index
    slots: int  # in all, padding included


@lru_cache(maxsize=256)
def tag_strides(shape: tuple[int, ...], tag: str) -> TagStrides:
    rank = len(shape)
    dim_of = {chr(ord("a") + place): rank - 1 - place for place in range(rank)}
    left = list(reversed(shape))  # of each extent, by the blocks so far
    blocks: list[list[Block]] = [[] for _ in shape]
    strides, slots = [0] * rank, 1
    for digits, letter in reversed(re.findall("([0-9]*)([a-z])", tag.lower())):
        dim = dim_of[letter]
        if digits:
            size = int(digits)
            blocks[dim].append(Block(size, slots))
            left[dim] = (left[dim] + size - 1) // size
            slots *= size
        else:
            strides[dim] = slots
            slots *= left[dim]
    return TagStrides(tuple(map(tuple, blocks)), tuple(strides), slots)
