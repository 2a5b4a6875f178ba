"""Words a kernel's errors, and finds the slips that would otherwise surface as a bare `TypeError` or `KeyError`."""

from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensor_conformance.backends.tile._device.chip import Chip, Ints
from tensor_conformance.backends.tile._device.errors import Check, SanitizerError
from tensor_conformance.backends.tile._device.program import Gang, UnsetArgument


@dataclass(eq=False, slots=True)
class Turn:
    """A reserve or a wait. It is in `unawaited` until the kernel awaits it."""

    verb: str
    buffer: str
    start: Callable[[], Coroutine[Any, Any, int]]
    unawaited: list["Turn"]

    def __await__(self) -> Generator[Any, None, int]:
        self.unawaited.remove(self)
        return self.start().__await__()


class Mistakes:
    """Watches one kernel of a gang."""

    def __init__(self, chip: Chip, gang: Gang, kernel: str) -> None:
        self._chip = chip
        self._gang = gang
        self._kernel = kernel
        self._unawaited: list[Turn] = []

    def turn(self, verb: str, buffer: str, start: Callable[[], Coroutine[Any, Any, int]]) -> Turn:
        self._unawaited.append(Turn(verb, buffer, start, self._unawaited))
        return self._unawaited[-1]

    def error(self, check: Check, fault: str, member: int = 0) -> SanitizerError:
        return SanitizerError(check, f"{self.name(member)}: {fault}")

    def name(self, member: int = 0) -> str:
        return f"{self._chip.core_name(self._gang.cores[member])}, {self._kernel}"

    def check_all_awaited(self) -> None:
        if self._unawaited:
            turn = self._unawaited[0]
            raise self.error("misuse", f"calls core.{turn.verb}({turn.buffer!r}) without `await`")

    def check_noc(self, noc: Ints) -> None:
        if noc is not None and not np.isin(noc, (0, 1)).all():
            raise self.error("misuse", f"noc must be 0 or 1, not {noc!r}")

    def explain(self, error: Exception) -> None:
        """Raise the slip behind an error that the kernel raised, if there is one."""
        if isinstance(error, UnsetArgument):
            name, member = error.args
            fault = f"runtime argument {name!r} is not set on this core; give it with program.set_args"
            raise self.error("misuse", fault, member) from error
        self.check_all_awaited()
        if not isinstance(error, SanitizerError):
            error.add_note(f"on {self.name()}")
