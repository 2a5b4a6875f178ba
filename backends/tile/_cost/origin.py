"""Which chip and which device a program was built for."""

import inspect
from collections.abc import Iterator
from contextlib import suppress

from tensor_conformance.backends.tile._device.chip import Chip
from tensor_conformance.backends.tile._device.memory import Address, Buffer, Memory
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import Program


def origin_of(program: Program) -> tuple[Chip | None, Memory | None]:
    """Told by its runtime arguments or its last run; failing that, by a tensor that its kernels know."""
    if program._memory is not None:
        return program._memory.chip, program._memory
    chip = None
    for value in _values_of_kernels(program):
        address = value.address if isinstance(value, Buffer) else value
        memory = address.memory() if isinstance(address, Address) else None
        placement = value.placement if isinstance(value, Buffer) else value
        if memory is not None and chip in (None, memory.chip):
            return memory.chip, memory
        if chip is None and isinstance(placement, Placement):
            chip = placement.chip
    return chip, None


def _values_of_kernels(program: Program) -> Iterator[object]:
    """Compile-time arguments, and then the variables that the functions take from around them."""
    for kernel in program.kernels.values():
        yield from kernel.arguments.values()
    for function in filter(inspect.isfunction, (kernel.function for kernel in program.kernels.values())):
        with suppress(ValueError):  # one of them is not assigned, which is fine while the kernel does not use it
            variables = inspect.getclosurevars(function)
            yield from [*variables.nonlocals.values(), *variables.globals.values()]
