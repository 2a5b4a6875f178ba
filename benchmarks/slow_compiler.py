"""A backend whose every call of `compile` takes two seconds, for one op."""

import time
from functools import partial

from tensor_conformance import CompiledBackend, Supports
from tensor_conformance.backends.numpy import NumpyBackend


class SlowCompiler(CompiledBackend):
    batch = 50

    def __init__(self, op="permute", seconds=2):
        self.capabilities, self._seconds = [Supports(ops=[op])], seconds

    def compile(self, cases):
        time.sleep(self._seconds)
        return [partial(NumpyBackend().run, case.op) for case in cases]
