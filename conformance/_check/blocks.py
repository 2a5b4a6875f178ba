"""Bytes at the speed of memory: getting them, comparing them and filling them from a view."""

import ctypes
import sys
import weakref
from typing import Any

import numpy as np

from tensor_conformance._basics.dtypes import Array, DType

# Bytes. From here on the system's fresh pages cost as much as the copy that fills them.
LARGE_BLOCK = 1 << 20
_SLACK = 1 << 13  # bytes, so that one block serves for the same tensors at any alignment
_STRIP = 16  # elements along the destination's rows; each reads its own line of the cache, which must stay there

_memcmp = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t

_BYTE = np.dtype(np.uint8)
_spare: list[Array] = []  # large blocks that nothing refers to any more


def new_items(count: int, item: DType) -> Array:
    """They hold anything."""
    nbytes = count * item.itemsize
    return np.empty(count, item) if nbytes < LARGE_BLOCK else _large_block(nbytes)[:nbytes].view(item)


def new_bytes(count: int, alignment: int) -> Array:
    block = new_items(count + alignment, _BYTE)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(block.data)) % alignment
    return block[skip : skip + count]


def _large_block(count: int) -> Array:
    _spare.sort(key=len)
    place = next((place for place, block in enumerate(_spare) if len(block) >= count), None)
    if place is None:
        drop_spare_blocks()  # so that they never add to the peak
    block = np.empty(count + _SLACK, np.uint8) if place is None else _spare.pop(place)
    lent = np.frombuffer(block.data, np.uint8)  # every view of it keeps this array alive
    weakref.finalize(lent, _spare.append, block).atexit = False
    return lent


def drop_spare_blocks() -> None:
    _spare.clear()


def are_equal(first: Array, second: Array) -> bool:
    """In their bytes. Both must be contiguous."""
    if first.nbytes < LARGE_BLOCK // 16 or first.nbytes != second.nbytes:
        return first.tobytes() == second.tobytes()
    return not _memcmp(first.ctypes.data, second.ctypes.data, first.nbytes)


def copy_into(destination: Array, source: Array) -> None:
    """Where the two are fastest along different dims, numpy alone would fetch a line of the cache for each element."""
    dim = _fastest_dim(destination) if source.nbytes >= LARGE_BLOCK else None
    if dim is None or dim == _fastest_dim(source) or source.size < source.shape[dim] * _STRIP**2:
        destination[...] = source
        return
    for start in range(0, source.shape[dim], _STRIP):
        strip: Any = (*[slice(None)] * dim, slice(start, start + _STRIP))
        destination[strip] = source[strip]


def _fastest_dim(array: Array) -> int:
    return min(
        range(array.ndim), key=lambda dim: (array.shape[dim] == 1 or not array.strides[dim], abs(array.strides[dim]))
    )
