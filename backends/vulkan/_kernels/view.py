"""Tensors that only the device has: intermediates, and other shapes for the memory of a real tensor."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance import Tensor, layouts
from tensor_conformance.backends.vulkan._dispatch import Allocation, Scratch
from tensor_conformance.backends.vulkan._geometry import Ints, addressing, bits_of, cdiv

# Kernels read a little past either end of a tensor, as its guards allow. The most is 32 bytes, in `shifted_rows.comp`.
_MARGIN_BYTES = 32


class View(NamedTuple):
    """The fields that it shares with a `Tensor` mean the same."""

    memory: Allocation | Scratch
    offset: int
    dtype: np.dtype[Any]
    shape: Ints
    layout: layouts.Layout

    @property
    def allocated(self) -> Ints:
        return self.shape


AnyTensor = Tensor | View


def temporary(shape: Ints, dtype: np.dtype[Any]) -> View:
    memory = Scratch(temporary_bytes(shape, dtype))
    return View(memory, _MARGIN_BYTES // dtype.itemsize, dtype, shape, layouts.Buffer())


def temporary_bytes(shape: Ints, dtype: np.dtype[Any]) -> int:
    """The size is in whole margins, so that no rounding takes a binding past the device's limit."""
    return (cdiv(prod(shape) * bits_of(dtype), 8 * _MARGIN_BYTES) + 2) * _MARGIN_BYTES


def split_dims(tensor: AnyTensor, parts: Sequence[Ints]) -> View:
    """The same elements, with each dim cut into several of these extents. The layout must have plain strides."""
    address = addressing(tensor.shape, tensor.layout)
    strides = [
        stride * prod(extents[place + 1 :])
        for stride, extents in zip(reversed(address.strides), parts, strict=True)
        for place in range(len(extents))
    ]
    memory = tensor.memory if isinstance(tensor, View) else Allocation(tensor)
    return View(memory, tensor.offset, tensor.dtype, sum(parts, ()), layouts.Strided(tuple(strides), address.offset))
