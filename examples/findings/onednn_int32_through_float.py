"""oneDNN 3.13.4: a transposing reorder of int32 rounds through float32, as its page on data types allows.

It fails while the runtime behaves so.
"""

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count, takewhile
from typing import Any

import numpy as np

Handle = ctypes.c_void_p

# From dnnl_types.h.
DATA_TYPES = {"float16": 1, "bfloat16": 2, "float32": 3, "int32": 4, "int8": 5, "uint8": 6}
DATA_TYPES |= {"float8_e5m2": 9, "float8_e4m3fn": 10}
CPU, IN_ORDER, IMPLEMENTATION_NAME, FIRST_TAG, MOST_DIMS = 1, 1, 8, 2, 12
SOURCE, DESTINATION, FIRST_OF_SOURCES = 1, 17, 1024
REFUSALS = (b"invalid_arguments", b"unimplemented")


class Argument(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", Handle))


def dims(numbers: Sequence[int]) -> Any:
    return (ctypes.c_int64 * MOST_DIMS)(*numbers)


class OneDnn(ExitStack):
    """The CPU engine. Descriptors and primitives last until the end of a `with` block."""

    def __init__(self, library: str) -> None:
        super().__init__()
        self.c = ctypes.CDLL(library)
        self.c.dnnl_status2str.restype = self.c.dnnl_fmt_tag2str.restype = ctypes.c_char_p
        self.c.dnnl_version.restype = ctypes.POINTER(ctypes.c_int * 3)
        self.version = tuple(self.c.dnnl_version().contents)
        names = (self.c.dnnl_fmt_tag2str(tag).decode() for tag in count(FIRST_TAG))
        self.tags = dict(zip(takewhile(str.isalnum, names), count(FIRST_TAG)))
        self.engine, self.stream = Handle(), Handle()
        self.call("engine_create", ctypes.byref(self.engine), CPU, ctypes.c_size_t(0))
        self.call("stream_create", ctypes.byref(self.stream), self.engine, IN_ORDER)

    def call(self, function: str, *arguments: Any, may_refuse: bool = False) -> None:
        if status := getattr(self.c, f"dnnl_{function}")(*arguments):
            reason = self.c.dnnl_status2str(status)
            error = NotImplementedError if may_refuse and reason in REFUSALS else RuntimeError
            raise error(f"dnnl_{function}: {reason.decode()}")

    def create(self, kind: str, function: str, *arguments: Any) -> Handle:
        handle = Handle()
        self.call(function, ctypes.byref(handle), *arguments, may_refuse=kind.endswith("desc"))
        self.callback(self.call, f"{kind}_destroy", handle)
        return handle

    def describe(self, how: str, *arguments: Any) -> Handle:
        return self.create("memory_desc", f"memory_desc_{how}", *arguments)

    def tagged(self, dtype: str, shape: Sequence[int], tag: str) -> Handle:
        if tag not in self.tags:
            raise NotImplementedError(f"there is no format tag {tag}")
        return self.describe("create_with_tag", len(shape), dims(shape), DATA_TYPES[dtype], self.tags[tag])

    def strided(self, dtype: str, shape: Sequence[int], strides: Sequence[int]) -> Handle:
        return self.describe("create_with_strides", len(shape), dims(shape), DATA_TYPES[dtype], dims(strides))

    def submemory(self, parent: Handle, shape: Sequence[int], offsets: Sequence[int]) -> Handle:
        return self.describe("create_submemory", parent, dims(shape), dims(offsets))

    def permute_axes(self, parent: Handle, places: Sequence[int]) -> Handle:
        return self.describe("permute_axes", parent, (ctypes.c_int * len(places))(*places))

    def reshape(self, parent: Handle, shape: Sequence[int]) -> Handle:
        return self.describe("reshape", parent, len(shape), dims(shape))

    def reorder(self, source: tuple[Handle, Any], destination: tuple[Handle, Any]) -> str:
        """Each is a descriptor, and an array that starts where its memory does. Returns the implementation's name."""
        engines = source[0], self.engine, destination[0], self.engine
        plan = self.create("primitive_desc", "reorder_primitive_desc_create", *engines, None)
        return self.execute(plan, {SOURCE: source, DESTINATION: destination})

    def concat(self, dim: int, sources: Sequence[tuple[Handle, Any]], destination: tuple[Handle, Any]) -> str:
        descriptors = (Handle * len(sources))(*(descriptor for descriptor, _ in sources))
        arguments = self.engine, destination[0], len(sources), dim, descriptors, None
        plan = self.create("primitive_desc", "concat_primitive_desc_create", *arguments)
        return self.execute(plan, {**dict(enumerate(sources, FIRST_OF_SOURCES)), DESTINATION: destination})

    def execute(self, plan: Handle, operands: dict[int, tuple[Handle, Any]]) -> str:
        arguments = (Argument * len(operands))()
        for argument, (role, (descriptor, array)) in zip(arguments, operands.items(), strict=True):
            argument.role = role
            argument.memory = self.create("memory", "memory_create", descriptor, self.engine, Handle(array.ctypes.data))
        primitive = self.create("primitive", "primitive_create", plan)
        self.call("primitive_execute", primitive, self.stream, len(arguments), arguments)
        self.call("stream_wait", self.stream)
        name = ctypes.c_char_p()
        self.call("primitive_desc_query", plan, IMPLEMENTATION_NAME, 0, ctypes.byref(name))
        return (name.value or b"").decode()


dnnl = OneDnn("libdnnl.so.3")

x = np.full((8, 8), 2**24 + 1, np.int32)
out = np.zeros((8, 8), np.int32)

with dnnl:
    dnnl.reorder((dnnl.strided("int32", (8, 8), (8, 1)), x), (dnnl.strided("int32", (8, 8), (1, 8)), out))

print("expected", x[0].tolist())
print("actual", out[0].tolist())
assert (out == x).all(), "wrong elements"
