"""Programs: kernels, their L1 buffers and their arguments, and the cache that keeps them."""

import inspect
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensor_conformance.backends.tile._device.chip import Array, Chip, Ints
from tensor_conformance.backends.tile._device.memory import Address, Buffer, Memory

_CIRCULAR_BUFFER_IDS = 32
_CACHED_PROGRAMS = 512
_UNSET = -1


@dataclass(frozen=True)
class CircularBuffer:
    """A ring of equal pages in each core's L1, with one producer and one consumer."""

    name: str
    pages: int
    page_bytes: int

    def __post_init__(self) -> None:
        if self.pages < 1 or self.page_bytes < 1:
            raise ValueError(f"circular buffer '{self.name}' needs at least one page of at least one byte")

    @property
    def size(self) -> int:
        return self.pages * self.page_bytes


@dataclass(frozen=True)
class Scratch:
    """Plain working memory in each core's L1, for one kernel."""

    name: str
    size: int

    def __post_init__(self) -> None:
        if self.size < 1:
            raise ValueError(f"scratch '{self.name}' needs at least one byte")


class Kernel:
    """An `async def function(core, **compile_time_arguments)`, with those arguments."""

    def __init__(self, function: Callable[..., Coroutine[Any, Any, None]], /, **arguments: object) -> None:
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"a kernel is an `async def` function, and {function!r} is not")
        self.function = function
        self.arguments = arguments


class UnsetArgument(KeyError):
    """Has the name of a runtime argument, and a member of the gang that lacks it."""


class _Arguments(dict[str, Ints]):
    """The runtime arguments that all members of a gang have."""

    def __init__(self) -> None:
        self.lacking: dict[str, int] = {}  # of those that only some have: the first member without

    def __missing__(self, name: str) -> Ints:
        raise UnsetArgument(name, self.lacking.get(name, 0))


@dataclass(frozen=True)
class Gang:
    """Cores that run in lock step. An argument on which they differ is an array with one value a core."""

    cores: Array
    args: dict[str, Ints]


class Program:
    """Up to three kernels on each of some cores.

    By default every core runs by itself. With `lockstep`, cores that agree on those runtime arguments (the ones that
    steer control flow) run as one, on arrays whose last axis is the core.
    """

    def __init__(
        self,
        name: str,
        cores: Sequence[int],
        buffers: Sequence[CircularBuffer | Scratch],
        *,
        reader: Kernel | None = None,
        compute: Kernel | None = None,
        writer: Kernel | None = None,
        lockstep: Sequence[str] | None = None,
    ) -> None:
        if len({buffer.name for buffer in buffers}) < len(buffers):
            raise ValueError(f"program '{name}' has two L1 buffers of the same name")
        if sum(isinstance(buffer, CircularBuffer) for buffer in buffers) > _CIRCULAR_BUFFER_IDS:
            raise ValueError(f"program '{name}' has more than {_CIRCULAR_BUFFER_IDS} circular buffers")
        self.name = name
        self.cores = tuple(cores)
        self.buffers = tuple(buffers)
        roles = {"reader": reader, "compute": compute, "writer": writer}
        self.kernels = {role: kernel for role, kernel in roles.items() if kernel is not None}
        self.lockstep = lockstep
        self._positions = {core: position for position, core in enumerate(self.cores)}
        if len(self._positions) < len(self.cores):
            raise ValueError(f"program '{name}' lists a core twice")
        self._args: dict[str, Array] = {}
        self._memory: Memory | None = None  # of the device that its addresses are from, or that last ran it

    def set_args(self, cores: Sequence[int], /, **args: Ints) -> None:
        """Set runtime arguments on some cores. Each is a 32-bit word for all of them, or one for each."""
        try:
            positions = np.array([self._positions[core] for core in cores], np.int64)
        except KeyError as error:
            raise ValueError(f"program '{self.name}' does not run on core {error}") from None
        for name, value in args.items():
            words = np.asarray(value)
            if words.dtype.kind not in "iu" or (words.astype(np.int64) >> 32).any():
                raise ValueError(f"runtime argument '{name}' is not an unsigned 32-bit word: {value!r}")
            if name not in self._args:
                self._args[name] = np.full(len(self.cores), _UNSET)
            self._args[name][positions] = words
            if isinstance(value, Address):
                self._memory = value.memory() or self._memory

    def gangs(self) -> list[Gang]:
        cores = np.array(self.cores, np.int64)
        words = {name: values.tolist() for name, values in self._args.items()}
        for name in self.lockstep or ():
            if name not in words:
                raise ValueError(f"program '{self.name}' has no runtime argument '{name}' to run in lock step on")
        steering = [self.cores] if self.lockstep is None else [words[name] for name in self.lockstep]
        groups: dict[tuple[int, ...], list[int]] = {}
        for position in range(len(cores)):
            groups.setdefault(tuple([column[position] for column in steering]), []).append(position)
        gangs = []
        for members in groups.values():
            args = _Arguments()
            for name, column in words.items():
                values = {column[member] for member in members}
                if _UNSET in values:
                    args.lacking[name] = [column[member] for member in members].index(_UNSET)
                else:
                    args[name] = values.pop() if len(values) == 1 else self._args[name][members]
            gangs.append(Gang(cores[members], args))
        return gangs

    def _check_cores(self, chip: Chip) -> None:
        if not all(0 <= core < chip.cores for core in self.cores):
            raise ValueError(f"program '{self.name}' needs cores that {chip.name} does not have")

    def _kernel_name(self, role: str) -> str:
        function = self.kernels[role].function
        return f"{role} kernel {getattr(function, '__name__', function)}"  # a `partial` has no name


class ProgramFactory(ABC):
    """Builds a program for some buffers. Make it a frozen dataclass: its fields are part of the cache key."""

    @abstractmethod
    def create(self, *buffers: Buffer) -> Program:
        """Build the program, on a cache miss."""

    @abstractmethod
    def override_runtime_arguments(self, program: Program, *buffers: Buffer) -> None:
        """Point a cached program at this call's buffers."""


class ProgramCache:
    """Everything that a program depends on must be in its key, or be overridden on every hit."""

    def __init__(self) -> None:
        self._programs: OrderedDict[Hashable, Program] = OrderedDict()

    def get(self, factory: ProgramFactory, *buffers: Buffer) -> Program:
        key = (factory, *(buffer.placement for buffer in buffers))
        program = self._programs.get(key)
        if program is None:
            program = self._programs[key] = factory.create(*buffers)
            if len(self._programs) > _CACHED_PROGRAMS:
                self._programs.popitem(last=False)
        else:
            self._programs.move_to_end(key)
            factory.override_runtime_arguments(program, *buffers)
        return program
