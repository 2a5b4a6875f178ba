"""What the kernels beside this file have in place of pointers."""

import numpy as np


def flat(array):
    """Its memory from the first element on, and its strides in elements."""
    strides = [stride // array.itemsize for stride in array.strides]
    span = 1 + sum((extent - 1) * stride for extent, stride in zip(array.shape, strides, strict=True))
    bits = array.view(f"u{array.itemsize}")  # as_strided knows no bfloat16
    memory = np.lib.stride_tricks.as_strided(bits, [span if array.size else 0], [array.itemsize])
    return memory.view(array.dtype), strides
