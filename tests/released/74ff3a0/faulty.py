"""The backend of the known failures in pyproject.toml. Each fault has an exact trigger, so any seed stays inside it."""

import os

from plugin import Defaults, Rotate

from tensor_conformance import Supports

SMALL = {"dtypes": ["int16"], "min_rank": 1, "max_rank": 2, "empty": False, "raw_arguments": False}


class Faulty(Defaults):
    name = "faulty"
    capabilities = (
        Supports(ops=["pad"], pad_modes=["wrap"], **SMALL),
        Supports(ops=[Rotate, "clone"], **SMALL),
        Supports(ops=["flip", "chain"], **SMALL),
    )
    last_shape = None

    def __init__(self, unroll=1, queue=0, card=None):
        # Reports show the device, and so which settings arrived.
        variables = ("FAULTY_SET", "FAULTY_UNSET", "FAULTY_WRAPPER", "FAULTY_PYTHON", "FAULTY_CARD")
        options = f"{unroll=} {queue=} {card=}"
        self.device = " ".join([options, *(f"{name}={os.environ.get(name)}" for name in variables)])

    def run(self, op, inputs, outputs):
        shape = inputs[0].shape
        if op.name == "rotate" and op.count >= 3:
            raise NotImplementedError("no kernel for this count")
        super().run(op, inputs, outputs)
        if self.is_wrong(op, shape):
            outputs[0].storage[0] ^= 0x101
        self.last_shape = shape

    def is_wrong(self, op, shape):
        if op.name == "pad":
            return any(before and after for before, after in zip(op.before, op.after, strict=True))
        if op.name == "clone":
            return (self.last_shape, shape) == ((41, 43), (43, 41))
        if op.name == "flip":
            return op.dims == (0,) and shape in ((41, 47), (47, 41))
        return op.name == "chain"
