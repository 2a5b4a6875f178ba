"""The class that plugins subclass, and the exceptions that they raise."""

from __future__ import annotations

import time
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from tensor_conformance._basics.errors import BadInput, abridged, unknown
from tensor_conformance._model.supports import Supports

if TYPE_CHECKING:
    from tensor_conformance._basics.dtypes import Array
    from tensor_conformance._model.case import Case, Steps
    from tensor_conformance._model.tensor import Tensor
    from tensor_conformance.ops import Op

# Of the kinds that apply to a case, the first is reported.
KINDS = (
    *("crash", "timeout", "error", "wrong_shape", "wrong_dtype", "out_of_bounds"),
    *("input_modified", "unwritten", "wrong_value", "bad_padding", "flaky"),
)
# What cannot be looked at in every case, in the words of the verdict.
READS, STRAY_WRITES = "reads outside the inputs", "writes outside the outputs"
_SHOWN_FRAMES = 4


class Unavailable(Exception):
    """Raised by `Backend.setup` where there is no device. Say how to get one."""


class Unsupported(Exception):
    """Raised by `Backend.run` for a case that it cannot run. It is counted, and is never a pass."""


class Violation(Exception):
    """Raised by `Backend.run` for damage that it saw itself. `kind` is a failure kind, such as "out_of_bounds"."""

    def __init__(self, kind: str, message: str) -> None:
        if kind not in KINDS:
            raise ValueError(unknown("failure kind", kind, KINDS))
        super().__init__(kind, message)
        self.kind = kind
        self.message = str(message)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class StrayWrite(Violation):
    """One that a backend of ours saw in its own memory, and raises once it has stored the results."""

    def __init__(self, message: str) -> None:
        super().__init__("out_of_bounds", message)


class Backend:
    """Kernels under test. Options are the keyword arguments of `__init__`, all with defaults."""

    name: str = "Backend"
    """Shown in reports. Defaults to the class's own name."""

    capabilities: Sequence[Supports] = (Supports(),)
    """A case is supported when any row admits it. Read after `setup`, so it may be a property."""

    device: str = ""
    """What the kernels run on, for reports. Read after `setup`."""

    environment: ClassVar[Mapping[str, str | None]] = {}
    """Variables to set (or, with None, unset) before `__init__`. Import the runtime that reads them in `setup`."""

    clock: ClassVar[str] = "wall"
    """What `measure` reads: "wall", "device" or "simulated"."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def setup(self) -> None:
        """Opens the device, or raises `Unavailable`."""

    def teardown(self) -> None:
        """Closes the device."""

    def run(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Fills `outputs`."""
        raise NotImplementedError(f"{type(self).__name__} has no run(op, inputs, outputs) method")

    def reached(self, path: str) -> None:
        """Call this in `run` to name the code path that serves the case. Reports count the cases on each."""
        vars(self).setdefault("_conformance_paths", set()).add(path)

    def measure(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], rounds: int) -> list[float]:
        """The seconds that each of `rounds` runs takes, for benchmarks."""
        seconds = []
        for _ in range(rounds):
            start = time.perf_counter()
            self.run(op, inputs, outputs)
            seconds.append(time.perf_counter() - start)
        return seconds

    def measure_copy(self, nbytes: int, rounds: int) -> list[float]:
        """Like `measure`, for a plain copy of `nbytes` on the same device. The default copies host memory."""
        source, destination = np.ones(nbytes, np.uint8), np.ones(nbytes, np.uint8)
        seconds = []
        for _ in range(rounds):
            start = time.perf_counter()
            np.copyto(destination, source)
            seconds.append(time.perf_counter() - start)
        return seconds


class KnowsItsCase(Backend):
    """A backend that is told which case each call belongs to."""

    _conformance_case: Case  # of the latest call


class LooksAhead(KnowsItsCase):
    """A backend that gains from being told which cases come next."""

    batch: int = 1
    """The most cases to tell it of at once. Read after `setup`."""

    def _conformance_expect(self, work: Sequence[Steps]) -> int:
        """Gets ready for these, which are likely to run next and in this order.

        Returns how many it has taken.
        """
        raise NotImplementedError


class CompilesElsewhere(Backend):
    """A backend that keeps what it compiles on disk, so that others like it, in other processes, can do that for it."""

    def _conformance_shares_compilations(self) -> bool:
        raise NotImplementedError

    def _conformance_compile(self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Compiles what `run` would. Nobody looks at the outputs."""
        raise NotImplementedError


class HasOwnMemory(Backend):
    """A backend whose kernels may work on copies of the tensors, out of reach of the suite's fences."""

    _conformance_fences: Any = None  # like `Fences`, if it can place some there

    def _conformance_unchecked(self, case: Case) -> Collection[str] | None:
        """What it cannot see there, such as READS. None if the kernels get the suite's memory after all."""
        raise NotImplementedError


class Control(NamedTuple):
    """What a plain copy made of some values, and the words for a report."""

    values: Array
    platform: str  # "the driver"
    way: str  # "in a plain copy through ..."
    advice: str  # on how to keep every bit


class HasControl(Backend):
    """A backend whose platform may change values by itself."""

    def _conformance_control(self, values: Array) -> Control | None:
        """Copies an output's storage the way that the latest call's data went. None if that way keeps every bit."""
        raise NotImplementedError


@contextmanager
def not_the_backends(work: str) -> Iterator[None]:
    """Around the oracle's own `work`, so that an exception in it gives no verdict. It is also a decorator."""
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except Exception as error:
        raise oracle_error(work, error) from None


def oracle_error(work: str, error: Exception) -> BadInput:
    whose = "That is a fault of tensor-conformance, or of an op or layout added to it, and not of the backend."
    frames = "".join(traceback.format_tb(error.__traceback__, -_SHOWN_FRAMES)).rstrip()
    return BadInput(f"the suite failed in {work}: {type(error).__name__}: {abridged(str(error))}\n  {whose}\n{frames}")


def tell_case(backend: Backend, case: Case) -> None:
    """Like all that the suite keeps with a backend, it goes past `__setattr__`, since the class may be frozen."""
    vars(backend)["_conformance_case"] = case


def relax_checks(backend: Backend, names: Collection[str], used: set[str]) -> None:
    """Gives the backend the relaxations of the case in hand, for the checks that it makes itself."""
    vars(backend)["_conformance_relaxations"] = names, used


def accepts(backend: Backend, relaxation: str) -> bool:
    """Whether the case in hand has this relaxation, which then counts as used."""
    names, used = vars(backend).get("_conformance_relaxations", ((), set()))
    if relaxation in names:
        used.add(relaxation)
    return relaxation in names


def take_paths(backend: Backend) -> tuple[str, ...]:
    """The paths that the backend has reached since the last call."""
    return tuple(sorted(map(str, vars(backend).pop("_conformance_paths", ()))))
