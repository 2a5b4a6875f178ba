"""A fault with a known condition, and a backend that has some."""

from collections.abc import Callable
from dataclasses import dataclass

from tensor_conformance import Supports
from tensor_conformance.backends.numpy import NumpyBackend

right = NumpyBackend().run  # a correct kernel, for the faulty ones to build on


@dataclass(frozen=True)
class Fault:
    """`when` and `kernel` take the arguments of `Backend.run`. `kernel` runs in place of the right one `when` it holds.

    `when` looks only at the op, shapes, dtypes, layouts and indices. `kernel` must also cope with the cases that do not
    meet it: running it on those tells whether they could have shown the fault.
    """

    name: str
    row: Supports
    when: Callable
    kernel: Callable


class Faulty(NumpyBackend):
    """Where several faults apply, the first does its damage. They must have the same row."""

    def __init__(self, faults: str = "") -> None:
        from benchmarks.triggers.catalog import FAULTS

        self.faults = [FAULTS[name] for name in faults.split("+")]
        self.capabilities = [self.faults[0].row]

    def run(self, op, inputs, outputs):
        kernel = next((fault.kernel for fault in self.faults if fault.when(op, inputs, outputs)), right)
        kernel(op, inputs, outputs)
