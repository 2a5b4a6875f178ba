"""One call of a live backend: it gets its tensors and its own floating-point mode, and what it raises is a fault."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np

from tensor_conformance._basics.errors import BadInput, abridged
from tensor_conformance._check import pages
from tensor_conformance._check.call import Call, Place
from tensor_conformance._check.fences import BEFORE, Fences, Placing
from tensor_conformance._check.float_mode import FloatMode
from tensor_conformance._check.free_memory import allocating_at_most, is_about_memory
from tensor_conformance._check.invalid_call import not_refused_in_words
from tensor_conformance._check.outcome import Fault
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.raised import backend_traceback, is_about_setup, summary
from tensor_conformance._check.read_only import ReadOnlyInputs
from tensor_conformance._model.backend import Backend, Refused, StrayWrite, Unsupported, Violation
from tensor_conformance._model.breach import REFUSE
from tensor_conformance._model.properties import as_declared
from tensor_conformance._model.tensor import Tensor

# From this size the suite's own copies of a case may be what leaves the backend short of memory.
LARGE_BYTES = 1 << 26
_BESIDE_VAST_VIEWS = 1 << 31  # bytes that a kernel may allocate: too few to copy all of such a view's storage

_Watch = AbstractContextManager[None]
_UNWATCHED = nullcontext()


class Watcher:
    """Is told as each call of the backend begins and ends."""

    def note(self, step: int, call: int, *, is_in_backend: bool) -> None:
        pass


class Failed(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Caller:
    """Its calls raise `Failed`, `Unsupported` or `MemoryError`."""

    def __init__(self, backend: Backend, watcher: Watcher) -> None:
        self._backend, self._watcher, self.hooks = backend, watcher, backend._suite_hooks()
        self.mode = FloatMode()  # the backend's own, while the suite works
        self.ignoring: Collection[str] = ()  # the kinds of damage that do not count
        self.taken: set[str] = set()  # the backend's ways to memory in the step in hand, as in `Tensor`

    def invoke(self, call: Call) -> None:
        call.was_returned = self._run_in((), call, call.number)

    def invoke_placed(self, placing: Placing, side: int, call: Call) -> None:
        places = placing.places(call.plan, side)
        try:
            self._run_in(places, call, side, self._read_only(placing, side, call.plan, places))
        except Violation as write:
            raise Failed(Fault(write.kind, write.message, call.plan.step)) from None
        finally:
            try:
                placing.after_call(call.plan, side)
            except Violation as touch:  # it comes before whatever the backend went on to raise
                raise Failed(Fault(touch.kind, touch.message, call.plan.step)) from None

    def _read_only(self, placing: Placing, side: int, plan: Plan, places: Sequence[Place | None]) -> _Watch:
        """Any other backend may well copy its inputs to a device and back, which writes them too."""
        is_asked = self.hooks.owns_memory or plan.margins.takes_invalid_calls
        is_possible = side == BEFORE and isinstance(placing, Fences) and pages.writes_show()
        if is_asked and is_possible and "input_modified" not in self.ignoring:
            return self._read_only_inputs.watching(plan, places)
        return _UNWATCHED

    @cached_property
    def _read_only_inputs(self) -> ReadOnlyInputs:
        return ReadOnlyInputs()

    def _run_in(self, places: Sequence[Place | None], call: Call, number: int, watch: _Watch = _UNWATCHED) -> bool:
        lent = self.hooks.lend(call.plan) if self.hooks.lend else ()
        inputs, outputs = call.tensors(lent or places)
        try:
            if self.hooks.owns_memory and call.plan.has_vast_views:
                with allocating_at_most(_BESIDE_VAST_VIEWS):
                    return self.run(call.plan, number, inputs, outputs)
            with watch:
                return self.run(call.plan, number, inputs, outputs)
        finally:
            call.collect()
            if lent:  # the next call has them
                call.forget_places()

    def run(
        self, plan: Plan, number: int, inputs: list[Tensor], outputs: list[Tensor], *, may_lack_memory: bool = False
    ) -> bool:
        """Whether it gave a result back."""
        self._watcher.note(plan.step, number, is_in_backend=True)
        try:
            run: Callable[..., object] = self._backend.run
            operands = as_declared(plan.case, inputs, outputs)
            self.mode.put_in()
            try:
                has_returned = isinstance(run(plan.case._sent.op, *operands), (np.ndarray, list))
            finally:
                self.mode.take_out()
        except (Unsupported, BadInput):  # the second is the suite's, or from a layout that breaks the rules
            raise
        except Violation as violation:
            if isinstance(violation, StrayWrite) and violation.kind in self.ignoring:
                return False
            if plan.answer != REFUSE or violation.kind != "wrong_shape":  # which shows that it has made a result
                raise Failed(Fault(violation.kind, abridged(violation.message), plan.step, number)) from violation
            has_returned = True
        except Exception as error:
            if isinstance(error, Refused) and not plan.has_result:
                return False
            if is_about_memory(error) and (may_lack_memory or plan.nbytes >= LARGE_BYTES or plan.case._is_past_32_bits):
                raise MemoryError(str(error)) from None
            fault = Fault(
                "error", summary(error), plan.step, number, (*backend_traceback(error), *_advice(plan, error))
            )
            raise Failed(replace(fault, is_about_setup=is_about_setup(error))) from None
        finally:
            self._watcher.note(plan.step, number, is_in_backend=False)
            for tensor in inputs + outputs:
                self.taken |= tensor._taken
        if plan.answer == REFUSE and "not_refused" not in self.ignoring:
            raise Failed(Fault("not_refused", not_refused_in_words(plan.case), plan.step, number))
        return has_returned


def _advice(plan: Plan, error: Exception) -> list[str]:
    if isinstance(error, Refused):
        return ["the row says that it clamps such an index" if plan.answer else "it refused a call that is valid"]
    if plan.answer == REFUSE:
        return [
            "the call is invalid, but only `Refused` is a refusal, "
            "or a type in a kernel_test's `refuses` or a model backend's `refusals`"
        ]
    return []
