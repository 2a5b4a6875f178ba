"""The backends of the case files, the benchmark and the fuzzing folder, with two ops and a layout of their own."""

from dataclasses import dataclass
from math import prod

import numpy as np
from hypothesis import strategies as st

from tensor_conformance import Backend, Supports, layouts, ops
from tensor_conformance.backends.numpy import NumpyBackend

OPS = """permute transpose copy_offset slice select index_select split concat expand repeat reshape squeeze unsqueeze
    flip pad clone take gather index_copy scatter roll depth_to_space space_to_depth convert chain"""
DTYPES = """bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex64 complex128
    float8_e4m3fn float8_e5m2 int4 uint4 float4_e2m1fn"""
LAYOUTS = (layouts.Buffer, layouts.Strided, layouts.Texture, layouts.Blocked, layouts.RowMajor, layouts.Tiled)


@dataclass(frozen=True)
class Rotate(ops.Op):
    name = "rotate"
    dim: int
    count: int

    @classmethod
    def arguments(cls, shape):
        if not shape:
            return st.nothing()
        dims = st.integers(0, len(shape) - 1)
        return dims.flatmap(lambda dim: st.builds(cls, st.just(dim), st.integers(0, shape[dim])))

    def reference(self, inputs):
        return [np.concatenate(np.split(inputs[0], [self.count], self.dim)[::-1], self.dim)]


@dataclass(frozen=True)
class Lookup(ops.Indexed):
    """Has a field of each type that an op may have. Only `picks` changes the result."""

    name = "lookup"
    picks: tuple[int, ...]
    hint: str = "cold"
    prefetch: bool = False
    bank: int | None = None

    @classmethod
    def arguments(cls, shape):
        if not shape or not shape[0]:
            return st.nothing()
        picks = st.tuples(st.integers(1, 5))
        return st.builds(cls, picks, st.sampled_from(["cold", "hot"]), st.booleans(), st.sampled_from([None, 3]))

    def input_shapes(self, shape):
        return [shape, self.picks]

    def index_limit(self, shapes):
        return shapes[0][0]

    def reference(self, inputs):
        return [np.take(inputs[0], inputs[1], 0)]


@dataclass(frozen=True)
class Pitched(layouts.Layout):
    kind = "pitched"
    ranks = range(1, 5)
    multiple: int = 24

    @property
    def block_shape(self):
        return (self.multiple,)

    def storage_size(self, shape):
        return prod(shape[:-1]) * self.pitch(shape)

    def positions(self, shape):
        return np.arange(prod(shape[:-1])).reshape(*shape[:-1], 1) * self.pitch(shape) + np.arange(shape[-1])

    def pitch(self, shape):
        return -(-shape[-1] // self.multiple) * self.multiple


class Defaults(Backend):
    def run(self, op, inputs, outputs):
        if op.name == "rotate":
            outputs[0].assign(np.roll(inputs[0].numpy(), -op.count, op.dim))
        elif op.name == "lookup":
            outputs[0].assign(inputs[0].numpy()[inputs[1].numpy()])
        else:
            NumpyBackend().run(op, inputs, outputs)


class Everything(Defaults):
    capabilities = (
        Supports(
            ops=OPS.split(),
            dtypes=DTYPES.split(),
            layouts=[*LAYOUTS, layouts.Tagged],
            index_dtypes=["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"],
            pad_modes=["constant", "reflect", "symmetric", "edge", "wrap"],
            aliasing=["inputs", "in_place", "overlap"],
            sharded=True,
            dynamic_shapes=True,
            negative_strides=True,
            zero_padding=True,
            past_32_bits=True,
        ),
        Supports(ops=["permute"], layouts=[layouts.Tiled], pad_value=True),
        Supports(ops=[Rotate, Lookup], layouts=[layouts.Buffer(), Pitched(), Pitched(10)]),
    )

    def run(self, op, inputs, outputs):
        if op.name == "permute" and op.pad_value is not None:
            outputs[0].storage[:] = np.array(op.pad_value, outputs[0].dtype)
        super().run(op, inputs, outputs)


class Fuzzed(Defaults):
    capabilities = (Supports(ops=["flip"], dtypes=["int8"], max_rank=2),)

    def run(self, op, inputs, outputs):
        self.reached("one dim" if len(op.dims) == 1 else "any dims")
        super().run(op, inputs, outputs)
