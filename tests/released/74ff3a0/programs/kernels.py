"""Backends in each form that docs/plugins.md, ops.md and bug-reports.md showed."""

import ctypes
import os
from functools import partial

import numpy as np

from tensor_conformance import Backend, CompiledBackend, NativeBackend, NativeCode, Supports, Unsupported, layouts

SMALL = {"dtypes": ["int16"], "max_rank": 2}


class Mine(Backend):
    capabilities = [Supports(ops=["permute"], dtypes=["float32", "int8"], max_rank=6)]

    def run(self, op, inputs, outputs):
        outputs[0].assign(inputs[0].numpy().transpose(op.dims))

    # A plain backend may use these names for its own ends.
    batch = "the plugin's own"

    def compile(self, source):
        raise RuntimeError("the suite called a method that is the plugin's own")


class Raw(Backend):
    name = "raw"
    environment = {"RAW_QUEUES": "2"}

    def __init__(self, unroll=1):
        self.device = f"{os.environ.get('RAW_QUEUES')} queues, unrolled {unroll} times"

    def setup(self):
        self.kinds = [layouts.Buffer(), layouts.Strided]

    @property
    def capabilities(self):
        return [Supports(ops=["clone"], layouts=self.kinds, overread=0, past_32_bits=True, **SMALL)]

    def run(self, op, inputs, outputs):
        (source,), (target,) = inputs, outputs
        self.reached(source.layout.kind)
        assert source.allocated == source.shape
        slots = [
            t.storage_offset + np.tensordot(t.strides, np.indices(t.shape), 1).astype(int) for t in (source, target)
        ]
        target.allocation[target.offset + slots[1]] = source.storage[slots[0]]
        if slots[0].size:
            assert ctypes.c_int16.from_address(source.address).value == source.storage[source.storage_offset]


class Embedding(Backend):
    capabilities = [Supports(ops=["take"], index_dtypes=["int32"], where=lambda case: case.op.dim == 0, **SMALL)]

    def run(self, op, inputs, outputs):
        table, indices = (tensor.numpy() for tensor in inputs)
        outputs[0].assign(table[indices, ...])


class Chains(Backend):
    capabilities = [Supports(ops=["permute", "reshape", "pad", "chain"], pad_modes=["constant", "reflect"], **SMALL)]

    def run(self, op, inputs, outputs):
        x = inputs[0].numpy()
        for link in op.ops if op.name == "chain" else [op]:
            x = self.apply(link.normalized([x.shape]), x)
        outputs[0].assign(x)

    def apply(self, link, x):
        if link.name == "permute":
            return x.transpose(link.dims)
        if link.name == "reshape" or not x.ndim:
            return x.reshape(link.output_shapes([x.shape])[0])
        value = {"constant_values": np.array(link.value, x.dtype)} if link.mode == "constant" else {}
        return np.pad(x, list(zip(link.before, link.after, strict=True)), link.mode, **value)


class Compiler(CompiledBackend):
    batch = 7
    capabilities = [Supports(ops=["flip"], **SMALL)]

    def compile(self, cases):
        assert len(cases) <= 7
        return [partial(self.launch, case) if case.dtype == "int16" else Unsupported("no kernel") for case in cases]

    def launch(self, case, inputs, outputs):
        for spec, tensor in zip([*case.inputs, *case.outputs], [*inputs, *outputs], strict=True):
            assert (spec.shape, spec.layout, spec.allocated) == (tensor.shape, tensor.layout, tensor.allocated)
            assert (spec.dtype, spec.values, spec.same_as) == (None, None, None)
        outputs[0].assign(np.flip(inputs[0].numpy(), case.op.dims))


class Native(NativeBackend):
    capabilities = [Supports(ops=["permute"], **SMALL)]

    def native_code(self, op, inputs, outputs):
        return NativeCode(setup="import numpy as runtime", call=f"result = runtime.transpose(x, {op.dims})")


class NativeInMemory(NativeBackend, CompiledBackend):
    capabilities = [Supports(ops=["pad"], dtypes=["bfloat16"], min_rank=1, max_rank=1)]

    def compile(self, cases):
        return [self.program(case) for case in cases]

    def native_code(self, op, inputs, outputs):
        (x,), (out,) = inputs, outputs
        assert (x.name, out.name, x.layout, x.allocated, x.storage_offset) == ("x", "out", out.layout, x.shape, 0)
        assert len(x.strides) == 1
        return NativeCode(
            build=f"value = {NativeCode.literal(op.value, x.dtype)}",
            call=f"out_storage[:] = value; out[{op.before[0]}:][:x.size] = x_memory[x_offset:][:x_storage.size]",
            cleanup="del value",
        )
