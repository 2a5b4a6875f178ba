"""The host's handle on a chip."""

import random
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from tensor_conformance import layouts
from tensor_conformance.backends.tile._device.chip import WORMHOLE, Chip, require_chip
from tensor_conformance.backends.tile._device.errors import SanitizerError
from tensor_conformance.backends.tile._device.l1 import lay_out
from tensor_conformance.backends.tile._device.memory import Buffer, Memory
from tensor_conformance.backends.tile._device.placement import place
from tensor_conformance.backends.tile._device.program import Program, ProgramCache, ProgramFactory
from tensor_conformance.backends.tile._device.scheduler import run_program


class Device:
    """A chip with its memory and its program cache. `seed` decides addresses, poison and the kernels' interleaving."""

    def __init__(self, chip: Chip = WORMHOLE, *, seed: int = 0) -> None:
        require_chip(chip)
        self.chip = chip
        self._rng = random.Random(seed)
        self._memory = Memory(chip, self._rng)
        self._cache = ProgramCache()

    def allocate(
        self, name: str, shape: Sequence[int], dtype: npt.DTypeLike, layout: layouts.RowMajor | layouts.Tiled
    ) -> Buffer:
        """A poisoned buffer for a tensor. The sanitizer's messages call it by `name`."""
        if not isinstance(layout, layouts.RowMajor | layouts.Tiled):
            raise ValueError(f"buffer '{name}' must be row-major or tiled, not {layout!r}")
        if not shape or min(shape) < 0:
            raise ValueError(f"buffer '{name}' needs one or more extents, none negative, not {tuple(shape)}")
        if not has_grid(self.chip, layout):
            raise ValueError(f"buffer '{name}' is sharded over more than {self.chip.name}'s {self.chip.grid} grid")
        placement = place(self.chip, tuple(shape), np.dtype(dtype), layout)
        return self._memory.allocate(name, placement)

    def free(self, buffer: Buffer) -> None:
        allocator = self._memory.allocator(buffer.placement)
        if buffer not in allocator.buffers:
            raise ValueError(f"{buffer} is not allocated on this device")
        allocator.buffers.remove(buffer)

    def run(self, program: Program) -> None:
        """Run a program to its end, or raise `SanitizerError`."""
        program._check_cores(self.chip)
        self._check_l1(program)
        program._memory = self._memory
        run_program(program, self._memory, self._rng)

    def launch(self, factory: ProgramFactory, *buffers: Buffer) -> Program:
        """Run a factory's program on some buffers, through the program cache."""
        program = self._cache.get(factory, *buffers)
        self.run(program)
        return program

    def _check_l1(self, program: Program) -> None:
        addresses, end = lay_out(program)
        lowest = next(iter(self._memory.l1.buffers), None)
        limit = self.chip.l1_bytes if lowest is None else lowest.address
        if end > limit and program.cores:
            first = next((b for b in program.buffers if addresses[b.name] + b.size > limit), None)
            kernels = ", ".join(kernel.function.__name__ for kernel in program.kernels.values())
            raise SanitizerError(
                "out_of_memory",
                f"L1 exhausted on {self.chip.core_name(program.cores[0])}: the buffers of program '{program.name}' "
                f"(kernels {kernels}) end at {end:#x}, so {first or 'the firmware'} runs into "
                f"{lowest or f'the end of L1 at {limit:#x}'}",
            )


def has_grid(chip: Chip, layout: layouts.RowMajor | layouts.Tiled) -> bool:
    """Whether the chip has all the cores that a layout's shards ask for."""
    return layout.shard is None or all(want <= have for want, have in zip(layout.shard.grid, chip.grid, strict=True))
