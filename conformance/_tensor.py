"""What a backend reads and writes."""

import numpy as np

from tensor_conformance._backend import Violation
from tensor_conformance._case import TensorSpec
from tensor_conformance._dtypes import Array


class Tensor:
    """A tensor in its layout, between guards. The suite makes these, and they are valid only during `run`.

    `storage` is a writable 1-D view of the physical elements in device order, padding and gaps included.
    `allocation` is `storage` with guard elements on each side: `storage[0]` is `allocation[offset]`.
    """

    def __init__(self, spec: TensorSpec, allocation: Array, offset: int, size: int) -> None:
        self.shape = spec.shape
        self.layout = spec.layout
        self.allocated = spec.allocated
        self.dtype = allocation.dtype
        self.allocation = allocation
        self.offset = offset
        self.storage = allocation[offset : offset + size]

    def numpy(self) -> Array:
        """A fresh C-contiguous array of the logical values."""
        values = self.layout._read(self.storage, self.shape, self.allocated)
        if values.size == 0:
            # numpy gives a fresh empty array zero strides, which some runtimes refuse.
            return np.empty([max(n, 1) for n in self.shape], self.dtype)[tuple(map(slice, self.shape))]
        return values.copy()

    def assign(self, array: Array) -> None:
        """Stores logical values and leaves padding alone. Nothing is broadcast or cast."""
        values = np.asarray(array)
        if values.shape != self.shape:
            raise Violation("wrong_shape", f"the result has shape {list(values.shape)}, not {list(self.shape)}")
        if values.dtype != self.dtype:
            raise Violation("wrong_dtype", f"the result has dtype {values.dtype}, not {self.dtype}")
        self.layout._write(self.storage, self.shape, self.allocated, values)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype} {TensorSpec(self.shape, self.layout, self.allocated)})"
