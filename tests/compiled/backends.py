import os
import time
from functools import partial
from pathlib import Path

from tensor_conformance import CompiledBackend, Supports, Unsupported
from tensor_conformance.backends.numpy import NumpyBackend

CULPRIT = (7,)


class Compiler(CompiledBackend):
    """Logs the size of each batch. It has the `fault` for the one shape."""

    capabilities = (Supports(ops=["clone", "flip"], dtypes=["int8"], max_rank=2),)

    def __init__(self, log=os.devnull, fault=None, batch=16):
        self.log, self.fault, self.batch = Path(log), fault, batch

    def compile(self, cases):
        with self.log.open("a") as log:
            print(len(cases), file=log)
        return [self.program(case) for case in cases]

    def program(self, case):
        match self.fault if case.inputs[0].shape == CULPRIT else None:
            case "declines":
                return Unsupported("not seven")
            case "raises":
                raise RuntimeError("no lowering")
            case "crashes":
                os.abort()
            case "hangs":
                time.sleep(1000)
            case "miscompiles":
                return lambda inputs, outputs: None
            case "forgets":
                return None
        return partial(NumpyBackend().run, case.op)
