"""All that the device needs to know of a dtype: how many bits it takes in storage."""

from typing import Any

import ml_dtypes
import numpy as np

NIBBLE_BITS = 4

# numpy gives these a byte each, but storage holds two in a byte.
_NIBBLES = frozenset(np.dtype(scalar) for scalar in (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float4_e2m1fn))


def is_nibble(dtype: np.dtype[Any]) -> bool:
    return dtype in _NIBBLES


def bits_of(dtype: np.dtype[Any]) -> int:
    return NIBBLE_BITS if is_nibble(dtype) else 8 * dtype.itemsize
