"""Opens a backend and serves trials. This is all that a worker process does."""

import inspect
import math
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple

from tensor_conformance._basics.errors import BadInput, abridged, unknown
from tensor_conformance._basics.literals import Literal, literals_in
from tensor_conformance._check.caller import Watcher
from tensor_conformance._check.large_call import call_of
from tensor_conformance._check.outcome import Fault, Outcome
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.raised import backend_traceback, summary
from tensor_conformance._check.trial import Trial
from tensor_conformance._host.compiled import CompiledBackend
from tensor_conformance._host.worker.identity import Identity
from tensor_conformance._host.worker.loading import load_class
from tensor_conformance._host.worker.target import Target, with_options, written_options
from tensor_conformance._model.backend import Backend, Refused, Unavailable, Unsupported, Violation, with_defaults
from tensor_conformance._model.call_context import context_of, forget
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.properties import as_declared
from tensor_conformance._model.supports import RowInRun, Supports
from tensor_conformance._model.vocabulary import with_own_ops

_GROUP = 24  # orders whose calls are made ready together. Those of more would not stay in the cache
_LONG = 0.05  # seconds. No further group begins after so long, and no further order after one that took so long


Knobs = Mapping[str, Mapping[str, Sequence[Any]]]  # by op: those that the backend has found


class Preload(NamedTuple):
    """A backend's hook, with the surroundings in which its own imports ran."""

    function: Callable[[], object]
    variables: dict[str, str]
    path: list[str]


@dataclass(frozen=True)
class Description:
    """What the parent knows of a backend that is open."""

    name: str
    label: str  # the name with its options
    options: dict[str, str]  # as they are written
    device: str
    version: str  # of its runtime
    rows: tuple[Supports, ...]  # without a `where` that is a function, which does not pickle
    wheres: dict[int, tuple[Literal, ...]]  # the literals in each `where`, by the position of its row
    clock: str
    batch: int  # 1 unless it looks ahead
    compiles: bool
    shares_compilations: bool
    sends_its_data: bool  # to a program
    finds_knobs: bool = False
    preload: Preload | None = None
    spares: int = 0
    on_a_gpu: bool = False


class Order(NamedTuple):
    """What to run, as `Trial.run` takes it."""

    steps: Steps
    explained: bool = False
    only_call: int | None = None
    ignoring: Collection[str] = ()
    seconds: float = math.inf  # after which no further call begins


class SetupWatcher(Watcher):
    def begin(self, order: int) -> None:
        """The calls that follow are of this one among the orders of a request."""

    def setting_up(self) -> AbstractContextManager[None]:
        """Wraps a part of the backend's set-up that falls inside a call, such as a native backend's imports."""
        return nullcontext()


def identify(target: Target, backend_class: type[Backend] | None = None) -> Identity:
    with _failing_to("import", target):
        return Identity.of(backend_class or load_class(target))


class Host:
    """Raises `Unavailable` where there is no device, and `BadInput` for whatever else stops the backend opening."""

    def __init__(
        self,
        target: Target,
        *,
        strict: bool = False,
        size_limit: int = 0,
        progress: SetupWatcher | None = None,
        backend_class: type[Backend] | None = None,
        knobs: Knobs | None = None,
    ) -> None:
        progress = progress or SetupWatcher()
        with _failing_to("import", target):
            backend_class = backend_class or load_class(target)
            _set_environment({**backend_class.environment, **target.all_variables})
            _check_options(backend_class, target)
        with _failing_to("start", target):
            self.backend = backend_class(**target.all_options)
            context_of(self.backend).setting_up = progress.setting_up
            self.backend.setup()
            rows = [RowInRun.of(row, size_limit=size_limit) for row in _rows(self.backend)]
        self._target, self._progress, self._hooks = target, progress, self.backend._suite_hooks()
        self._rows, self._strict = rows, strict
        self.add_knobs(knobs or {})

    def add_knobs(self, knobs: Knobs) -> None:
        for position, row in enumerate(self._rows):
            if found := {name: values for op in row._op_types for name, values in knobs.get(op, {}).items()}:
                self._rows[position] = replace(row, knobs={**found, **row.knobs})
        self._trial = Trial(self.backend, self._rows, self._strict, self._progress)

    def find_knobs(self, cases: Sequence[Case]) -> tuple[Knobs, bool]:
        """Those that a call of each case comes across, and whether all went well. Faults are left to the run."""
        assert self._hooks.take_knobs
        knobs: dict[str, dict[str, Sequence[Any]]] = {}
        for case in cases:
            fault = self._trial.run((case,), only_call=0).fault
            if found := self._hooks.take_knobs():
                knobs.setdefault(case.op.name, {}).update(found)
            if fault and fault.ends_the_worker:
                return knobs, False
        return knobs, True

    def describe(self) -> Description:
        backend, rows = self.backend, self._rows
        preload = self._hooks.preload and backend._suite_hooks().preload  # its calls may have imported more by now
        return Description(
            name=str(backend.name),
            label=with_options(str(backend.name), self._target.options),
            options=written_options(self._target.options),
            device=str(backend.device or ""),
            version=str(backend.runtime_version or ""),
            rows=tuple(row.without_where() for row in rows),
            wheres={position: literals_in(row.where) for position, row in enumerate(rows) if row._has_code_in_where},
            clock=backend.clock,
            batch=_checked_batch(backend, self._hooks.batch),
            compiles=self._hooks.compiles,
            sends_its_data=self._hooks.glance is not None,
            shares_compilations=self._hooks.compile_ahead is not None,
            finds_knobs=self._hooks.take_knobs is not None,
            preload=Preload(preload, dict(os.environ), list(sys.path)) if preload else None,
            spares=self._hooks.spares,
            on_a_gpu=self._hooks.on_a_gpu,
        )

    def admits(self, case: Case, row: int | None = None) -> bool:
        return self._trial.admits(case) if row is None else self._trial._is_in(self._trial.rows[row], case)

    def prepare(self, work: Sequence[Steps]) -> int | Fault:
        """How many of these the backend has taken, or how it failed. The rows must admit them all."""
        assert self._hooks.expect
        try:
            return self._hooks.expect(work)
        except (Unsupported, Refused):
            return 0
        except Violation as violation:
            return Fault(violation.kind, abridged(violation.message))
        except Exception as error:
            if isinstance(error, BadInput) or not isinstance(self.backend, CompiledBackend):  # only ours has run
                raise
            return Fault("error", summary(error), details=backend_traceback(error))

    def compile(self, case: Case) -> float:
        """Compiles it for the worker that will run it and report any error. Returns the seconds that it took."""
        assert self._hooks.compile_ahead
        start = time.monotonic()
        context_of(self.backend).begin(case)
        with suppress(Exception):
            self._hooks.compile_ahead(case._sent.op, *as_declared(case, *call_of(Plan(case, 0), 0).tensors()))
        return time.monotonic() - start

    def run(self, orders: Sequence[Order], seconds: float, may_die: bool = False) -> list[Outcome]:
        """Up to the first that does not pass. No call of the backend begins after `seconds`."""
        start, outcomes = time.monotonic(), list[Outcome]()
        has_a_glance = self._hooks.glance and self._hooks.batch == 1 and len(orders[0].steps) == 1
        is_worth_foreseeing = (len(orders) > 1 or has_a_glance) and not self._trial.has_code_in_where
        while (group := orders[len(outcomes) :][:_GROUP]) and (not outcomes or time.monotonic() < start + _LONG):
            if is_worth_foreseeing:
                self._trial.foresee([order.steps[0] for order in group])
            for order in group:
                began = time.monotonic()
                outcomes.append(self._run_one(len(outcomes), order, start + seconds, may_die))
                if outcomes[-1].status != "passed" or time.monotonic() > began + _LONG:
                    return outcomes
        return outcomes

    def _run_one(self, number: int, order: Order, stop: float, may_die: bool) -> Outcome:
        steps, explained, only_call, ignoring, seconds = order
        if self._trial.has_code_in_where and not all(map(self.admits, steps)):
            return Outcome("excluded")
        self._progress.begin(number)  # a death before this is none of these cases' doing
        stop = min(stop, time.monotonic() + seconds)
        return self._trial.run(
            steps, explained=explained, only_call=only_call, stop=stop, may_die=may_die, ignoring=ignoring
        )

    def rehearse(self, case: Case, scale: float, is_limited: bool) -> float | str:
        return self._trial.rehearse(case, scale, is_limited)

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(backend, *arguments)`, for work other than trials. It must be importable, so that it pickles."""
        return function(self.backend, *arguments)

    def close(self) -> Fault | None:
        """What went wrong in `teardown`, if anything."""
        try:
            self.backend.teardown()
        except (Exception, SystemExit) as error:
            if isinstance(error, Violation) and error.kind == "crash":  # of its program
                return Fault("crash", f"at shutdown: {abridged(error.message)}")
            return Fault("error", f"teardown raised {summary(error)}")
        finally:
            forget(self.backend)
        return None


@contextmanager
def _failing_to(action: str, target: Target) -> Iterator[None]:
    try:
        yield
    except Unavailable as reason:  # not itself: the parent may be unable to import a subclass
        raise Unavailable(abridged(str(reason))) from None
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        lines = [f"backend {target} failed to {action}: {summary(error)}", *backend_traceback(error)]
        raise BadInput("\n  ".join(lines)) from None


def _set_environment(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _check_options(backend_class: type[Backend], target: Target) -> None:
    parameters = inspect.signature(backend_class).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for option in target.all_options:
        if option not in parameters:
            raise BadInput(f"backend {target.reference}: {unknown('option', option, parameters)}")


def _checked_batch(backend: Backend, batch: object) -> int:
    if type(batch) is not int or batch < 1:
        raise BadInput(f"backend {backend.name}: batch must be a positive integer, not {batch!r}")
    return batch


def _rows(backend: Backend) -> list[Supports]:
    rows = backend.capabilities
    names = [name for name in dir(backend) if name != "capabilities"]
    if rows is Backend.capabilities and (typo := get_close_matches("capabilities", names, n=1, cutoff=0.8)):
        raise BadInput(f"backend {backend.name} has {typo[0]!r}; did you mean 'capabilities'?")
    if not isinstance(rows, (list, tuple)) or not all(isinstance(row, Supports) for row in rows):
        raise BadInput(f"backend {backend.name}: capabilities must be a list of Supports rows, not {rows!r}")
    return with_own_ops(with_defaults(backend, rows))
