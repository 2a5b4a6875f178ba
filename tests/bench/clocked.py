"""A backend whose clock is set by an option, so that tests can expect exact figures."""

import os
from pathlib import Path

from tensor_conformance import Backend, Supports, Unsupported


class Clocked(Backend):
    name = "clocked"
    clock = "simulated"
    capabilities = (Supports(ops=["permute"], dtypes=["float32", "int8"]),)

    def __init__(self, us=8, wrong="", declines="", dies="", log=""):
        self.us, self.log = us, log
        self.wrong, self.declines, self.dies = str(wrong), str(declines), str(dies)

    def run(self, op, inputs, outputs):
        if digits(op) == self.declines:
            raise Unsupported("not today")
        result = inputs[0].numpy().transpose(op.dims)
        outputs[0].assign(result.ravel()[::-1].reshape(result.shape) if digits(op) == self.wrong else result)

    def measure(self, op, inputs, outputs, rounds):
        if digits(op) == self.dies:
            os._exit(3)
        if self.log:
            with Path(self.log).open("a") as log:
                print(digits(op), file=log)
        return [100 * self.us * 1e-6] + [self.us * 1e-6] * (rounds - 1)

    def measure_copy(self, nbytes, rounds):
        return [nbytes / 2048 * 1e-6] * rounds


def digits(op):
    return "".join(map(str, op.dims))
