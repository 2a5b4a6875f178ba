"""Transfers at any alignment, in spite of the NoC's congruence rule."""

from dataclasses import dataclass

import numpy as np

from tensor_conformance.backends.tile._device.chip import Ints, round_up
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.program import Scratch


@dataclass(frozen=True)
class Staging:
    """Scratch slots for `rows` by `runs` transfers of up to `size` bytes.

    A transfer whose two addresses are not congruent goes through its slot, at the offset that makes it so, and the
    processor moves the bytes between the slot and their place.
    """

    name: str
    rows: int
    runs: int
    size: int
    alignment: int

    @property
    def scratch(self) -> Scratch:
        return Scratch(self.name, self.rows * self.runs * self._slot_bytes)

    def read(self, core: Core, source: Ints, target: Ints, size: Ints, where: Ints) -> None:
        """Read, and wait for the bytes."""
        congruent = (source - target) & (self.alignment - 1) == 0
        core.read(source, target, size, where=where & congruent)
        if np.all(congruent):
            core.read_barrier()
            return
        staged = where & ~congruent
        slot = self._slots(core, source)
        core.read(source, slot, size, where=staged)
        core.read_barrier()
        core.copy(slot, target, size, where=staged)

    def write(self, core: Core, source: Ints, target: Ints, size: Ints, where: Ints) -> None:
        """Write, and wait until it is done."""
        congruent = (source - target) & (self.alignment - 1) == 0
        core.write(source, target, size, where=where & congruent)
        if not np.all(congruent):
            staged = where & ~congruent
            slot = self._slots(core, target)
            core.copy(source, slot, size, where=staged)
            core.write(slot, target, size, where=staged)
        core.write_barrier()

    @property
    def _slot_bytes(self) -> int:
        """A slot has room for the largest shift."""
        return round_up(self.size + self.alignment - 1, self.alignment)

    def _slots(self, core: Core, remote: Ints) -> Ints:
        number = np.arange(self.rows * self.runs).reshape(self.rows, self.runs, 1)
        return core.scratch(self.name) + number * self._slot_bytes + remote % self.alignment
