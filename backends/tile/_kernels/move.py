"""What the built-in program factories share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from tensor_conformance.backends.tile._device.chip import Chip, split_work
from tensor_conformance.backends.tile._device.memory import Buffer
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import CircularBuffer, Kernel, Program, ProgramFactory, Scratch


class Move(ProgramFactory):
    """A program from one buffer to another. It depends on a call only through the two addresses."""

    name: ClassVar[str]

    @property
    def uses_compute(self) -> bool:
        return False

    @abstractmethod
    def build(self, source: Placement, target: Placement) -> Program:
        """The program, without its addresses."""

    def create(self, *buffers: Buffer) -> Program:
        source, target = buffers
        program = self.build(source.placement, target.placement)
        program.set_args(program.cores, source=source.address, target=target.address)
        return program

    def override_runtime_arguments(self, program: Program, *buffers: Buffer) -> None:
        source, target = buffers
        program.set_args(program.cores, source=source.address, target=target.address)

    def spread(
        self,
        chip: Chip,
        units: int,
        buffers: Sequence[CircularBuffer | Scratch],
        *,
        reader: Kernel,
        compute: Kernel | None = None,
        writer: Kernel,
        padding_units: int = 0,
    ) -> Program:
        """Split the work and the padding pass over the cores, each by itself. A core may get only one of the two."""
        work, padding = split_work(chip, units), split_work(chip, padding_units)
        cores = max(work.cores, padding.cores, key=len)
        lockstep = ("count", "padding_count")
        program = Program(self.name, cores, buffers, reader=reader, compute=compute, writer=writer, lockstep=lockstep)
        idle = np.zeros(len(cores), np.int64)
        program.set_args(cores, start=idle, count=idle, padding_start=idle, padding_count=idle)
        program.set_args(work.cores, start=work.start, count=work.count)
        program.set_args(padding.cores, padding_start=padding.start, padding_count=padding.count)
        return program
