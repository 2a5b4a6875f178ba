"""ggml 1.0.0 on Vulkan: a NaN becomes an infinity in bfloat16.

Written by --bug-reports. It fails while the fault is there.
"""

import ctypes
import os

import ml_dtypes
import numpy as np

os.environ["GGML_NO_BACKTRACE"] = "1"

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

Pointer, Size = ctypes.c_void_p, ctypes.c_int64

# From ggml.h.
TYPES = {"float32": 0, "float16": 1, "int16": 25, "int32": 26, "int64": 27, "bfloat16": 30}
RANK = 4
CONTEXT_BYTES = 1 << 20  # a graph of the default size, and a few tensors without their data
THREADS = 2  # the threaded paths, whatever the host has


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", ctypes.c_size_t), ("mem_buffer", Pointer), ("no_alloc", ctypes.c_bool))


def fastest_first(numbers: Sequence[int], missing: int) -> list[int]:
    return [*numbers[::-1], *[missing] * (RANK - len(numbers))]


class Ggml(ExitStack):
    """One device. A `with` block is one graph, and its end copies all of its memory back to the host."""

    def __init__(self, folder: str, device: str) -> None:
        super().__init__()
        self.base = ctypes.CDLL(os.path.join(folder, "libggml-base.so"))
        self.library = ctypes.CDLL(os.path.join(folder, f"libggml-{device}.so"))
        registry = self.call("backend_cpu_reg" if device == "cpu" else "backend_vk_reg")
        if not registry or not self.call("backend_reg_dev_count", registry):
            raise NotImplementedError(f"ggml finds no {device} device")
        self.device = self.call("backend_reg_dev_get", registry, 0)
        self.backend = self.call("backend_dev_init", self.device, None)
        if device == "cpu":
            self.call("backend_cpu_set_n_threads", self.backend, THREADS)

    def call(self, name: str, *arguments: Any, returns: Any = Pointer) -> Any:
        function = getattr(self.base, f"ggml_{name}", None) or getattr(self.library, f"ggml_{name}")
        function.restype = returns
        result = function(*(Size(x) if isinstance(x, int) else x for x in arguments))
        return Pointer(result) if returns is Pointer else result

    def __enter__(self) -> "Ggml":
        self.context = self.call("init", InitParams(CONTEXT_BYTES, None, True))
        self.callback(self.call, "free", self.context)
        return self

    def op(self, name: str, *arguments: Any) -> Any:
        return self.call(name, self.context, *arguments)

    def upload(self, array: Any) -> "Memory":
        return Memory(self, array)

    def compute(self, result: Pointer) -> None:
        if not self.call("backend_supports_op", self.backend, result, returns=ctypes.c_bool):
            raise NotImplementedError(
                f"the device declines {self.call('op_desc', result, returns=ctypes.c_char_p).decode()}"
            )
        self.op(
            "new_tensor_1d", TYPES["float32"], 1
        )  # the next call sets up views only if it has something to allocate
        self.callback(self.call, "backend_buffer_free", self.op("backend_alloc_ctx_tensors", self.backend))
        graph = self.op("new_graph")
        self.call("build_forward_expand", graph, result)
        if status := self.call("backend_graph_compute", self.backend, graph, returns=ctypes.c_int):
            raise RuntimeError(f"ggml_backend_graph_compute returned {status}")


class Memory:
    """A copy of a 1-D array on the device. Shapes and strides are numpy's, and count elements, as offsets do."""

    def __init__(self, ggml: Ggml, array: Any) -> None:
        self.ggml, self.type, self.width = ggml, TYPES[array.dtype.name], array.itemsize
        self.buffer = ggml.call("backend_alloc_buffer", ggml.backend, array.nbytes)
        ggml.callback(ggml.call, "backend_buffer_free", self.buffer)
        self.whole = self.dense([len(array)], 0)
        transfer = self.whole, Pointer(array.ctypes.data), 0, array.nbytes
        ggml.call("backend_tensor_set", *transfer)
        ggml.callback(ggml.call, "backend_tensor_get", *transfer)

    def place(self, tensor: Pointer, offset: int) -> Pointer:
        """Gives a tensor that has no memory yet this part of ours."""
        address = self.ggml.call("backend_buffer_get_base", self.buffer).value + offset * self.width
        if status := self.ggml.call("backend_tensor_alloc", self.buffer, tensor, address, returns=ctypes.c_int):
            raise RuntimeError(f"ggml_backend_tensor_alloc returned {status}")
        return tensor

    def dense(self, shape: Sequence[int], offset: int) -> Pointer:
        return self.place(self.ggml.op("new_tensor_4d", self.type, *fastest_first(shape, 1)), offset)

    def view(self, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        """ggml_view_4d has no stride for its first dim, so a dim that needs none goes there and is permuted back."""
        span = max((extent * stride for extent, stride in zip(shape, strides, strict=True)), default=1)
        extents, steps = fastest_first(shape, 1), fastest_first(strides, span)
        if 1 not in steps + extents:
            raise NotImplementedError("a view of four dims needs a stride of 1")
        first = steps.index(1) if 1 in steps else extents.index(1)
        order = [first, *(dim for dim in range(RANK) if dim != first)]
        pitches = [steps[dim] * self.width for dim in order[1:]]
        view = self.ggml.op("view_4d", self.whole, *(extents[dim] for dim in order), *pitches, offset * self.width)
        return self.ggml.op("permute", view, *order) if first else view


ggml = Ggml("", "vulkan")

x_memory = np.full(129, 77, np.float32)
x = x_memory[64:65]
x[...] = np.array([0xFF800001], np.uint32).view(np.float32)
x_offset = 64
out_memory = np.full(257, 99, ml_dtypes.bfloat16)
out = out_memory[128:129]
out_offset = 128
expected = np.array(x.astype(ml_dtypes.bfloat16))

with ggml:
    x_buffer = ggml.upload(x_memory)
    out_buffer = ggml.upload(out_memory)
    node = ggml.op("cpy", x_buffer.dense((1,), x_offset), out_buffer.dense((1,), out_offset))
    ggml.compute(node)

actual = out
print("expected", expected.tolist(), "bits", *map(hex, expected.ravel()[:16].view(np.uint16)))
print("actual", actual.tolist(), "bits", *map(hex, actual.ravel()[:16].view(np.uint16)))
actual = np.where(np.isnan(actual) & np.isnan(expected), expected, actual)  # any NaN will do
assert actual.tobytes() == expected.tobytes(), "wrong elements"
