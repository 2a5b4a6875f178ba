"""The bytes that kernels load from L1, which only a run with data can tell."""

import random
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from tensor_conformance.backends.tile._device.chip import Bytes
from tensor_conformance.backends.tile._device.memory import Memory
from tensor_conformance.backends.tile._device.processor import Processor
from tensor_conformance.backends.tile._device.program import Program
from tensor_conformance.backends.tile._device.scheduler import run_program


class Loads:
    """Runs the program on a copy of its device's memory, once the first kernel asks."""

    def __init__(self, program: Program, memory: Memory | None) -> None:
        self._program = program
        self._memory = memory

    def of(self, first_core: int, role: str) -> Iterator[Bytes]:
        """What one kernel of a gang loads, in order."""
        yield from self._recorded[first_core, role]
        raise ValueError("the kernel loads more than it did a moment ago, so it depends on something besides its data")

    @cached_property
    def _recorded(self) -> dict[tuple[int, str], list[Bytes]]:
        if self._memory is None:
            raise ValueError(
                f"program '{self._program.name}' loads data, and its device is not known: "
                "give it a buffer's address as a runtime argument, or run it once"
            )
        recorded: dict[tuple[int, str], list[Bytes]] = defaultdict(list)

        class Recorder(Processor):
            def load(self, source: int, size: int) -> Bytes:
                data = super().load(source, size)
                recorded[int(self._cores[0]), self._role].append(data.copy())
                return data

        run_program(self._program, self._memory.snapshot(), random.Random(0), Recorder)
        return recorded
