"""An op of your own: `conformance run --backend examples/im2col.py:Im2ColBackend`."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from tensor_conformance import Backend, Supports, ops


@dataclass(frozen=True)
class Im2Col(ops.Op):
    """Lays each window of an NCHW image out as a column, so that a convolution becomes a matrix product."""

    name = "im2col"
    kernel: tuple[int, int]
    stride: int
    padding: int  # zeros on every side

    @classmethod
    def arguments(cls, shape):
        if len(shape) != 4 or 0 in shape[2:]:
            return st.nothing()
        sides = [st.integers(1, min(extent, 3)) for extent in shape[2:]]
        return st.builds(cls, st.tuples(*sides), st.integers(1, 3), st.integers(0, 1))

    def reference(self, inputs):
        (x,) = inputs
        padded = np.pad(x, [(0, 0), (0, 0), (self.padding,) * 2, (self.padding,) * 2])
        windows = sliding_window_view(padded, self.kernel, axis=(2, 3))[:, :, :: self.stride, :: self.stride]
        batches, channels, rows, columns, height, width = windows.shape
        return [windows.transpose(0, 1, 4, 5, 2, 3).reshape(batches, channels * height * width, rows * columns)]


class Im2ColBackend(Backend):
    capabilities = (Supports(ops=[Im2Col], dtypes=["float32", "float16", "int8"]),)

    def run(self, op, inputs, outputs):
        """As a kernel would: flat memory, and one strided pass for each place in the window."""
        batches, channels, height, width = inputs[0].shape
        rows = (height + 2 * op.padding - op.kernel[0]) // op.stride + 1
        columns = (width + 2 * op.padding - op.kernel[1]) // op.stride + 1
        planes = np.arange(batches * channels)[:, None, None]
        target = outputs[0].storage.reshape(batches * channels, *op.kernel, rows, columns)
        for down, across in product(*map(range, op.kernel)):
            y = np.arange(rows)[:, None] * op.stride + down - op.padding
            x = np.arange(columns) * op.stride + across - op.padding
            is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            source = (planes * height + y) * width + x
            target[:, down, across] = 0
            target[:, down, across][:, is_inside] = inputs[0].storage[source[:, is_inside]]
