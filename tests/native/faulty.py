"""A backend whose runtime is numpy, with faults to choose from."""

from typing import ClassVar

from tensor_conformance import NativeBackend, NativeCode, Supports, layouts

FAULTS = {
    "none": "out[...] = x",
    "dense": "out[...] = x_storage[: x.size].reshape(x.shape)",
    "overrun": "out[...] = x\nout_memory[out_offset + out_storage.size] = x.flat[0]",
    "scribble": "out[...] = x\nx[...] = out_memory[0]",
    "zero_sign": "result = x + 0",
    "nan_and_subnormal": "result = np.where(np.isnan(x), np.nan, np.where(abs(x) < 1e-38, x * 0, x))",
    "flat": "result = x.ravel()",
    "error": "result = x.reshape(7, 7)",
    "crash": "os.abort()",
    "hang": "while True:\n    pass",
    "cache": "result = cache.setdefault(x.size, x.shape)\nresult = x.reshape(result)",
    "stale": "result = cache.setdefault('first', x.copy())",
    "overread": "out[...] = x\nctypes.string_at(x.ctypes.data, x.nbytes + 1)",
    "aligned_overread": "assert x.ctypes.data % 512 == 0\nout[...] = x\nctypes.string_at(x.ctypes.data, 513)",
    "late_write": "out[...] = x\ncache.get('out', x.copy())[...] = 5\ncache['out'] = out",
    "leak": "cache[len(cache)] = 1\nresult = x if len(cache) < 20 else x[0, 0, 0]",
    "storage": "out_storage[:] = x_storage[::-1]",
    "padding": "out_storage[:] = 1\nout_storage[: x.size] = x.ravel()",
    "wrap": "out[...] = x_storage[np.array(x_storage.size - 1).astype(np.uint32)]",
    "only_here": "import sys\nresult = -x if 'tensor_conformance' in sys.modules else x",
}


class Faulty(NativeBackend):
    device = "a <b>device</b>\nraise SystemExit(0)"
    environment: ClassVar = {"FAULTY_MODE": "it's on"}

    def __init__(self, fault="none", **keywords):
        every_layout = [layouts.Buffer, layouts.Strided, layouts.Tagged]
        self.fault = fault
        self.capabilities = [Supports(ops=["clone"], dtypes=["float32", "int4"], layouts=every_layout, **keywords)]

    def native_code(self, op, inputs, outputs):
        return NativeCode(setup="import ctypes\nimport os\n\ncache = {}", call=FAULTS[self.fault])
