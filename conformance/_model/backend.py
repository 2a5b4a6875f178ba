"""The class that plugins subclass, and the exceptions that they raise."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ContextDecorator
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Final, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from tensor_conformance._basics.errors import BadInput, abridged, unknown
from tensor_conformance._basics.fields import Unstated
from tensor_conformance._model.breach import Unseen
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.vocabulary import with_own_ops

if TYPE_CHECKING:
    from tensor_conformance._basics.dtypes import Array
    from tensor_conformance._model.case import Case, Steps
    from tensor_conformance._model.staging import Setting
    from tensor_conformance._model.tensor import Tensor
    from tensor_conformance.ops import Op

# Of the kinds that apply to a case, the first is reported.
KINDS = (
    *("crash", "timeout", "error", "not_refused", "wrong_shape", "wrong_dtype", "out_of_bounds"),
    *("input_modified", "unwritten", "wrong_value", "bad_padding", "flaky"),
)
# What cannot be looked at in every case, in the words of the verdict.
READS, STRAY_WRITES = "reads outside the inputs", "writes outside the outputs"
# Of the calls that a case makes. A file of results answers those of its own edition, which must be made again byte for
# byte. The second has longer guards, more special values and fences by default. The third has a pass of sparse data.
EDITION: Final = 3
_SHOWN_FRAMES = 4

T = TypeVar("T")


class Unavailable(Exception):
    """Raised by `Backend.setup` where there is no device. Say how to get one."""


class Unsupported(Exception):
    """Raised by `Backend.run` for a case that it cannot run. It is counted, and is never a pass."""


class Refused(Exception):
    """Raised by `Backend.run` for a call that breaks a rule of its op, where a row has `refuses` or `bad_indices`."""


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

    def __init__(self, message: str, kind: str = "out_of_bounds") -> None:
        super().__init__(kind, message)


class Control(NamedTuple):
    """What a plain copy made of some values, and the words for a report."""

    values: Array
    platform: str  # "the driver"
    way: str  # "in a plain copy through ..."
    advice: str  # on how to keep every bit


class Glance(Protocol):
    def __call__(self, waiting_for: Callable[[int], None]) -> bool:
        """Makes a case's calls, and says whether each left exactly what is wanted.

        If not, `run` is asked for them one by one, and gives the same answers. `waiting_for` is told each pass.
        """


class Hooks(NamedTuple):
    """What the suite's own base classes can do beyond `run`. A plain backend has none of it."""

    # Gets ready for the work that is likely to run next, in that order, and returns how much of it it has taken.
    expect: Callable[[Sequence[Steps]], int] | None = None
    batch: int = 1  # the most work to tell `expect` of at once
    compiles: bool = False  # each new case is costly, so the stages that could go on and on have fewer
    # Compiles what `run` would, into a cache on disk, so that other processes can do that for the one that is judged.
    compile_ahead: Callable[[Op, Sequence[Tensor], Sequence[Tensor]], None] | None = None
    # For kernels that work on copies, out of reach of the suite's fences: what cannot be seen there, such as READS.
    unchecked: Callable[[Case], Collection[str]] | None = None
    # For a backend that is quicker with all the calls of a case at once. It gets those of the ordinary passes.
    glance: Callable[[Sequence[Any]], Glance] | None = None
    is_ready_for_a_glance: Callable[[], bool] = lambda: False
    # For one that takes large tensors from memory of its own: the places there for those of a plan, or none.
    lend: Callable[[Any], Sequence[Any]] | None = None
    fences: Any = None  # like `Fences`, if the backend can place some around its copies
    # For a platform that may change values by itself: copies an output's storage the way that the latest call's data
    # went. It gives None if that way keeps every bit.
    control: Callable[[Array], Control | None] | None = None
    owns_memory: bool = False  # its kernels work in the suite's own memory, so `past_32_bits` is on by default
    # The operands and sizes that its kernels are not given, and so cannot check. "out" is all of an op class's outputs.
    unseen: Collection[str] = ()
    knobs: Mapping[str, Sequence[Any]] = {}  # that every row has, unless it states other values for them
    # For one that stages each call on a GPU as its context says, at fences too: the settings that it can make.
    settings: Collection[Setting] | None = None
    # The knobs that its calls have come across since it was last asked, where it cannot know them beforehand.
    take_knobs: Callable[[], Mapping[str, Sequence[Any]]] | None = None
    # For one that is slow to start. Imports what does not touch a device, in the process that workers are forked from.
    preload: Callable[[], object] | None = None
    on_a_gpu: bool = False
    spares: int = 0  # further workers that may have it open, so that one is ready when this one is lost
    edition: int = EDITION  # of the calls that it can answer


class yielding_property(Generic[T]):
    """A read-only property that gives way to a backend's own attribute, field or inherited member of its name."""

    def __init__(self, getter: Callable[[Any], T]) -> None:
        self._getter, self.__doc__ = getter, getter.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: object, owner: type) -> T:
        later_bases: Any = super(self._owner, owner if instance is None else instance)
        if instance is None or hasattr(later_bases, self._name):  # a dataclass would take this for a field's default
            found: T = getattr(later_bases, self._name)
            return found
        return self._getter(instance)


class Backend:
    """Kernels under test. Options are the keyword arguments of `__init__`, all with defaults."""

    name: str = "Backend"
    """Shown in reports. Defaults to the class's own name."""

    capabilities: Sequence[Supports] = (Supports(),)
    """A case is supported when any row admits it. Read after `setup`, so it may be a property."""

    device: str = ""
    """What the kernels run on, for reports. Read after `setup`."""

    runtime_version: str = ""
    """Of what is tested, for the `versions` of known failures. Read after `setup`."""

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

    @yielding_property
    def knobs(self) -> Mapping[str, Any]:
        """In `run`: the value of each of the row's knobs for this case."""
        case = context_of(self).case
        # A stored case may have fewer than the row has now.
        rows = [row for row in with_own_ops(self.capabilities) if len(row.knobs) > len(case.knobs)]
        row = next((row for row in rows if row.admits(case)), None)
        firsts = {name: values[0] for name, values in row.knobs.items()} if row else {}
        return MappingProxyType(firsts | dict(case.knobs))

    def reached(self, path: str) -> None:
        """Call this in `run` to name the code path that serves the case. Reports count the cases on each."""
        context_of(self).reach(path)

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

    def _suite_hooks(self) -> Hooks:
        """Read after `setup`. A base class adds its own to those of `super()`, since a backend may have two bases."""
        return Hooks()


def with_defaults(backend: Backend, rows: Sequence[Supports]) -> list[Supports]:
    """The rows, with the keywords whose default depends on the kind of backend."""
    hooks = backend._suite_hooks()
    if hooks.knobs:
        rows = [replace(row, knobs={**hooks.knobs, **row.knobs}) for row in rows]
    if hooks.unseen:
        unseen: Any = Unseen(hooks.unseen)
        rows = [replace(row, refuses=unseen) if row.refuses else row for row in rows]
    if not hooks.owns_memory:
        return list(rows)
    on: Any = Unstated(True)
    return [replace(row, past_32_bits=on) if isinstance(row.past_32_bits, Unstated) else row for row in rows]


class not_the_backends(ContextDecorator):
    """Around the oracle's own `work`, so that an exception in it gives no verdict. It is also a decorator."""

    def __init__(self, work: str) -> None:
        self._work = work

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if error and isinstance(error, Exception) and not isinstance(error, (BadInput, MemoryError)):
            raise oracle_error(self._work, error) from None


def oracle_error(work: str, error: Exception) -> BadInput:
    whose = "That is a fault of tensor-conformance, or of an op or layout added to it, and not of the backend."
    frames = "".join(traceback.format_tb(error.__traceback__, -_SHOWN_FRAMES)).rstrip()
    return BadInput(f"the suite failed in {work}: {type(error).__name__}: {abridged(str(error))}\n  {whose}\n{frames}")
