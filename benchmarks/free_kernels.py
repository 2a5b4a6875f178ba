"""Permutes that cost next to nothing, so that what is left is the suite's own time."""

import json
import re
import time
from collections import Counter
from pathlib import Path

import numpy as np

from tensor_conformance import Backend, Supports, layouts


class Copies(Backend):
    """It works on copies, as an adapter for a runtime does. So it is spared the passes at fences."""

    capabilities = (Supports(ops=["permute"], dtypes=["float32"], layouts=[layouts.Buffer(), layouts.Strided]),)

    def run(self, op, inputs, outputs):
        outputs[0].assign(inputs[0].numpy().transpose(op.dims))


class InPlace(Copies):
    """It works in the suite's memory, and so gets every check."""

    def run(self, op, inputs, outputs):
        view_of(outputs[0])[...] = view_of(inputs[0]).transpose(op.dims)


class Timed(InPlace):
    """It leaves its own seconds for each op in a file, with the most bytes that its process has had."""

    capabilities = (Supports(ops=["permute"]),)

    def setup(self):
        self.seconds = Counter()

    def run(self, op, inputs, outputs):
        start = time.perf_counter()
        super().run(op, inputs, outputs)
        self.seconds[op] += time.perf_counter() - start

    def teardown(self):
        peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        Path("timed.json").write_text(json.dumps([list(self.seconds.values()), 1024 * int(peak[1])]))


def view_of(tensor):
    storage, size = tensor.storage, tensor.dtype.itemsize
    return np.ndarray(
        tensor.shape, tensor.dtype, storage, tensor.storage_offset * size, [n * size for n in tensor.strides]
    )
