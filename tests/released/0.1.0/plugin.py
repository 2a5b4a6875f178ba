"""Plugins written against 0.1.0. They raise on anything that it did not have, so the lists here never grow."""

import dataclasses

import numpy as np

from tensor_conformance import Backend, Supports, layouts
from tensor_conformance.backends.numpy import NumpyBackend

OP_FIELDS = {
    "permute": {"dims", "pad_value"},
    "transpose": {"dim0", "dim1"},
    "copy_offset": {"extent", "src_offset", "dst_offset", "dst_shape"},
    "slice": {"starts", "stops", "steps"},
    "select": {"dim", "index"},
    "index_select": {"dim", "indices"},
    "split": {"dim", "sizes"},
    "concat": {"dim"},
    "expand": {"shape"},
    "repeat": {"repeats"},
    "reshape": {"shape"},
    "squeeze": {"dims"},
    "unsqueeze": {"dim"},
    "flip": {"dims"},
    "pad": {"before", "after", "value"},
    "clone": set(),
}
LAYOUT_FIELDS = {
    "buffer": {"packed"},
    "strided": {"strides", "offset"},
    "texture": {"packed"},
    "blocked": {"block"},
    "row_major": {"memory", "shard"},
    "tiled": {"memory", "shard"},
}
DTYPES = {
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"),
    *("float16", "bfloat16", "float32", "float64"),
}
LAYOUT_CLASSES = (layouts.Buffer, layouts.Strided, layouts.Texture, layouts.Blocked, layouts.RowMajor, layouts.Tiled)
GUARD_BYTES = 256


def require(holds, otherwise):
    if not holds:
        raise RuntimeError(f"0.1.0 never handed a plugin {otherwise}")


def require_released(value, name, released_fields):
    require(name in released_fields, name)
    for field in dataclasses.fields(value):
        # A later field does no harm while it has its default, which is what the plugin does without reading it.
        is_harmless = field.name in released_fields[name] or getattr(value, field.name) == field.default
        require(is_harmless, f"{name} with {field.name}={getattr(value, field.name)!r}")


def require_released_tensor(tensor):
    require(tensor.dtype.name in DTYPES, tensor.dtype.name)
    require(len(tensor.shape) <= 8, f"rank {len(tensor.shape)}")
    require_released(tensor.layout, tensor.layout.kind, LAYOUT_FIELDS)
    require(min(getattr(tensor.layout, "strides", ()), default=0) >= 0, "a negative stride")
    guards = tensor.offset, tensor.allocation.size - tensor.offset - tensor.storage.size
    if min(guards) == 0:  # the passes for `overread`, which its docs named as the exception, and which are now on
        return
    require(min(guards) * tensor.dtype.itemsize >= GUARD_BYTES, "a short guard")
    require(not tensor.storage.size or tensor.storage.ctypes.data % GUARD_BYTES == 0, "unaligned storage")


class Defaults(Backend):
    """Declares nothing, and so gets `Supports()`."""

    def run(self, op, inputs, outputs):
        require_released(op, op.name, OP_FIELDS)
        tensors = [*inputs, *outputs]
        for tensor in tensors:
            require_released_tensor(tensor)
        require(len({tensor.dtype for tensor in tensors}) == 1, "two dtypes in one case")
        require(len({id(tensor) for tensor in tensors}) == len(tensors), "one tensor twice")
        NumpyBackend().run(op, inputs, outputs)

    # These names were free in 0.1.0, so a plugin may use them for its own ends. They must not be taken for hooks.
    batch = "the plugin's own"

    def compile(self, source):
        raise RuntimeError("the suite called a method that is the plugin's own")


class EveryLayout(Defaults):
    capabilities = (Supports(layouts=LAYOUT_CLASSES),)


class Everything(Defaults):
    """Opts in to all that 0.1.0 had."""

    capabilities = (Supports(layouts=LAYOUT_CLASSES, pad_value=True, sharded=True, dynamic_shapes=True),)

    def run(self, op, inputs, outputs):
        if op.name == "permute" and op.pad_value is not None:
            outputs[0].storage[:] = np.array(op.pad_value, outputs[0].dtype)
        super().run(op, inputs, outputs)
