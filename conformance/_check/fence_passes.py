"""Decides which extra passes a step gets, at the fences of `overread` and on a device, and runs them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from tensor_conformance._check import pages
from tensor_conformance._check.call import Call
from tensor_conformance._check.caller import Failed
from tensor_conformance._check.device_passes import DevicePasses
from tensor_conformance._check.evidence import Evidence
from tensor_conformance._check.fences import EXTRA_PASSES, CopyProbe, Fences, Placing, pass_in_words, sides_of
from tensor_conformance._check.judge import Judge, reason_for
from tensor_conformance._check.large_call import call_of
from tensor_conformance._check.outcome import READS, STRAY_READ, STRAY_WRITES
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.read_only import WROTE_BACK
from tensor_conformance._check.second_look import Invoke
from tensor_conformance._model.backend import StrayWrite, Unsupported
from tensor_conformance._model.properties import has_empty_tensor

# What was not looked at, beside READS and STRAY_WRITES.
_AROUND_COPIES = "stray reads and writes in its own copies of tensors"
_VAST_READS, _UNALIGNED = "reads outside tensors past 32 bits", "unaligned storage"


@dataclass
class KeptFences:
    """What the passes at fences keep from case to case."""

    on_device: DevicePasses | None = None
    open: Fences = field(default_factory=partial(Fences, is_protected=False))
    protected: Fences = field(default_factory=partial(Fences, is_protected=True))
    copies_allocations: dict[str, bool] = field(default_factory=dict)  # by op: whether the backend does


class FencePasses:
    """Of one step, whose ordinary passes go into `passed`. A fault is raised as `Failed`."""

    def __init__(self, judge: Judge, passed: Evidence, kept: KeptFences, *, may_die: bool, is_last: bool) -> None:
        self._judge, self._caller, self._passed, self._plan = judge, judge.caller, passed, passed.plan
        self._kept, self.is_last, self._may_die = kept, is_last, may_die
        self._fences = self._caller.hooks.fences or (kept.protected if may_die else kept.open)
        self._sides_left: list[int] = []  # at which the next ordinary passes run, in place of passes of their own
        self.unchecked: list[str] | None = None  # what was not looked at, once it has run

    def run(self, first: Call | None, *, is_early: bool = False) -> None:
        """Once, with the data of the `first` pass. If it `is_early`, the other passes are still to come."""
        if self.unchecked is None:
            self.unchecked = []
            device = self._kept.on_device
            self.unchecked += self._run_on(device, first) if device else self._run(first, is_early)

    def next_invoke(self) -> Invoke:
        """For the next ordinary pass."""
        return partial(self._invoke_at, self._sides_left.pop(0)) if self._sides_left else self._caller.invoke

    def _run(self, first: Call | None, is_early: bool) -> Iterator[str]:
        """Only where the passes can see something. Yields what was not looked at."""
        passed, plan, hooks, taken = self._passed, self._plan, self._caller.hooks, self._caller.taken
        if hooks.unchecked:
            unchecked = hooks.unchecked(plan.case)
            yield from unchecked
            if READS in unchecked or not hooks.fences:
                return
        else:
            if "copy" in taken:
                yield _AROUND_COPIES
            if taken <= {"copy"}:
                return
            if plan.case._is_past_32_bits:
                yield from [_VAST_READS] if pages.touches_show() else [_VAST_READS, STRAY_WRITES]
                return
            is_any_checked = any(region.margins.overread is not None for region in plan.regions)
            if not (is_any_checked and self._fences.show_touches) or self._copies_allocations(first):
                yield from (READS, _UNALIGNED)
                return
        yield from reads_allowed(plan)
        if self._ignores_touches:
            return
        passed.earlier[:] = [call for call in passed.earlier if not call.is_moved]  # its places are about to be reused
        sides = sides_of(plan)
        may_merge = not hooks.fences or hooks.lend  # any other program may have been sent its calls already
        if is_early and first and first.is_right and self.is_last and may_merge:
            own = max(len(sides) - (plan.passes - 1), 0)  # placing a large case is most of a pass's cost
            sides, self._sides_left = sides[:own], sides[own:]
        for side in sides:
            last = self._rerun(first, self._fences, side)
        if not self.is_last and last.is_moved:  # a pointer that the backend keeps for the next step points there
            passed.earlier.append(last)

    def _run_on(self, device: DevicePasses, first: Call | None) -> Iterator[str]:
        plan = self._plan
        if plan.case._is_past_32_bits:
            yield _VAST_READS
            return
        if any(region.margins.overread is not None for region in plan.regions):
            yield from reads_allowed(plan)
        else:
            yield from (READS, _UNALIGNED)
        at_fences = () if self._ignores_touches else device.at_fences(plan, one_by_one=not self._may_die)
        for placing, side in chain(at_fences, device.in_settings(plan, self._passed.calls)):
            first = self._rerun(first, placing, side)

    @property
    def _ignores_touches(self) -> bool:
        return "out_of_bounds" in self._caller.ignoring or STRAY_READ in self._caller.ignoring

    def _copies_allocations(self, first: Call | None) -> bool:
        """It is asked once for each op."""
        op, known = self._plan.case.op.name, self._kept.copies_allocations
        if "allocation" in self._caller.taken and op not in known and self._kept.open.show_touches:
            probe = CopyProbe(max(region.margins.overread or 0 for region in self._plan.regions))
            self._rerun(first, probe, 0)
            # A backend may do nothing at all for such a case.
            if has_empty_tensor(self._plan.case) or self._plan.case.broken:
                return probe.saw_a_copy
            known[op] = probe.saw_a_copy
        return known.get(op, False)

    def _invoke_at(self, side: int, call: Call) -> None:
        """If it goes wrong, the first pass runs there too, and tells whether the place is the cause."""
        try:
            self._caller.invoke_placed(self._fences, side, call)
        except (Unsupported, Failed):
            self._rerun(None, self._fences, side)
            raise
        if not call.is_right:
            self._rerun(None, self._fences, side)

    def _rerun(self, original: Call | None, placing: Placing, side: int) -> Call:
        """The first pass again, with its tensors in other places."""
        self._judge.require_time()
        first, error = original.again() if original else call_of(self._plan, 0), None
        try:
            self._caller.invoke_placed(placing, side, first)
        except (Unsupported, MemoryError, Failed) as raised:
            error = raised
        if error or not first.is_right:
            self._look_into(first, error, placing, side)
        return first

    def _look_into(self, first: Call, error: Exception | None, placing: Placing, side: int) -> None:
        """`first` has run, and has raised `error` or left other bytes than are wanted."""
        passed, plan = self._passed, self._plan
        evidence = Evidence(plan, [], self._caller.ignoring)

        def invoke(call: Call) -> None:
            if call is not first:
                self._caller.invoke_placed(placing, side, call)
            elif error:
                raise error

        def passes() -> None:
            for number in range(plan.passes):  # past the first only to tell what went wrong in it
                call = first if not number else passed.calls[number].again() if passed.calls else call_of(plan, number)
                self._judge.run_pass(evidence, call, invoke)
                evidence.calls += [call] if passed.calls else []
                if not evidence:
                    break

        try:
            fault = self._judge.fault_in(passes, evidence, invoke)
        except Failed as failed:
            fault = failed.fault
        except Unsupported as decline:
            if side in EXTRA_PASSES:
                raise Unsupported(f"{reason_for(decline)} ({pass_in_words(side)})") from None
            raise
        if fault:
            is_stale = error and isinstance(error.__cause__, StrayWrite)  # which a program may see some calls later
            is_of_the_pass = side in EXTRA_PASSES and not is_stale and not fault.message.endswith(WROTE_BACK)
            notes = [pass_in_words(side)] if is_of_the_pass else []
            raise Failed(replace(fault, call=0, details=(*fault.details, *notes)))
        passed.relaxed |= evidence.relaxed


def reads_allowed(plan: Plan) -> Iterator[str]:
    for region in plan.regions:
        if region.margins.overread is None:
            yield f"reads outside {region.name}"
        elif region.margins.overread:
            whose = f" of {region.name}" if region.role.states_overread else ""
            yield f"reads up to {region.margins.overread:,} bytes past the end{whose}"
