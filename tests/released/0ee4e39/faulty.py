"""The backend of the known failures in pyproject.toml. Each fault has an exact trigger, so any seed stays inside it."""

import os

from tensor_conformance import Backend, Supports, layouts
from tensor_conformance.backends.numpy import NumpyBackend


class Faulty(Backend):
    name = "faulty"
    capabilities = (
        Supports(ops=["permute", "flip"], dtypes=["float32", "int16"], max_rank=4, empty=False, relax=["nan_payload"]),
        Supports(ops=["clone"], dtypes=["int8"], layouts=[layouts.Blocked], mixed_layouts=False, empty=False),
    )

    def __init__(self, unroll=1, queue=0):
        # Reports show the device, and so which settings arrived.
        variables = ("FAULTY_SET", "FAULTY_UNSET", "FAULTY_WRAPPER", "FAULTY_PYTHON")
        self.device = " ".join([f"{unroll=} {queue=}", *(f"{name}={os.environ.get(name)}" for name in variables)])

    def run(self, op, inputs, outputs):
        self.reached(op.name)
        source, output = inputs[0], outputs[0]
        if op.name == "flip" and source.dtype == "int16":
            os._exit(3)
        if op.name == "clone" and source.layout.block in ("4C", "4W4C"):
            raise NotImplementedError("no kernel for this block")
        NumpyBackend().run(op, inputs, outputs)
        if op.name == "permute" and len(source.shape) >= 3:
            output.storage.view("uint8")[0] ^= 1
