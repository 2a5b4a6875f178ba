"""The extra passes of a backend that copies its tensors to a GPU: at fences there, and in each `Setting`.

The suite says how each call is staged, and the backend carries that out.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.call import Call, Place
from tensor_conformance._check.fences import AFTER, BEFORE, kept_beside_a_fence, sides_of, touch_in_words
from tensor_conformance._check.large_call import call_of
from tensor_conformance._check.outcome import READS
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance._model.call_context import CallContext
from tensor_conformance._model.case import Case
from tensor_conformance._model.operands import holding
from tensor_conformance._model.staging import Setting, Staging

# What is not looked at, where a backend cannot make the pass.
UNSEEN = {
    Setting.BUSY_STREAM: "work that is not on the current stream",
    Setting.OTHER_DEVICE: "calls while another device is current",
    Setting.REPLAY: "replays of a CUDA graph",
}
_SEEDS = 8  # that are tried for other indices


@dataclass(frozen=True)
class Staged:
    """A `Placing` whose places are in plain memory, and stand for those on the device."""

    context: CallContext
    fenced: Sequence[Region] = ()
    decoy: Sequence[Array] = ()
    holds_other_streams: bool = False

    def places(self, plan: Plan, side: int) -> list[Place | None]:
        places: list[Place | None] = [None] * len(plan.allocations)
        self.context.has_staged = False
        if not self.fenced:
            self.context.staging = Staging(
                setting=Setting(side), holds_other_streams=self.holds_other_streams, decoy=self.decoy
            )
            return places
        for region in self.fenced:
            start, stop, length = kept_beside_a_fence(region, side)
            places[region.number] = np.empty(length, np.uint8), start, stop
        whose = f"{self.fenced[0].name}'s" if len(self.fenced) == 1 else "a tensor's"
        touch = touch_in_words(whose, side, self.fenced[0].margins.overread)
        self.context.staging = Staging({id(place[0]) for place in places if place}, side == BEFORE, touch)
        return places

    def after_call(self, plan: Plan, side: int) -> None:
        if not self.context.has_staged:  # a subclass has a `run` of its own
            self.context.unchecked.add(READS if self.fenced else UNSEEN[Setting(side)])
        self.context.staging = Staging()


@dataclass(frozen=True)
class DevicePasses:
    context: CallContext
    settings: Collection[Setting]  # that the backend can make
    admits: Callable[[Case], bool]

    def at_fences(self, plan: Plan, *, one_by_one: bool) -> Iterator[tuple[Staged, int]]:
        """The device does not tell which fence was touched, so to name the tensor each must be fenced alone."""
        checked = [region for region in plan.allocations if region.margins.overread is not None]
        for side in sides_of(plan) if checked else ():
            if one_by_one and side in (AFTER, BEFORE) and len(checked) > 1:
                yield from ((Staged(self.context, [region]), side) for region in checked)
            yield Staged(self.context, checked), side

    def in_settings(self, plan: Plan, calls: Sequence[Call]) -> Iterator[tuple[Staged, int]]:
        """`calls` are those of the ordinary passes, if they were kept."""
        if plan.case.broken:  # to refuse a call, a kernel may have to wait for its indices
            return
        if Setting.BUSY_STREAM in self.settings:
            decoy = calls[1] if len(calls) > 1 else _decoy(plan, plan.case)
            yield Staged(self.context, decoy=decoy.given, holds_other_streams=True), Setting.BUSY_STREAM
            if self.context.has_waited_for_other_streams:  # then work there could not begin too early
                yield Staged(self.context, decoy=decoy.given), Setting.BUSY_STREAM
        if Setting.OTHER_DEVICE in self.settings:
            yield Staged(self.context), Setting.OTHER_DEVICE
        if Setting.REPLAY in self.settings and plan.margins.cuda_graphs:
            yield Staged(self.context, decoy=self._with_other_values(plan).given), Setting.REPLAY

    def _with_other_values(self, plan: Plan) -> Call:
        """Other data, and other indices too if some are valid and leave the shapes as they are."""
        case = plan.case
        for seed in range(_SEEDS) if case._operands.listed else ():
            with suppress(ValueError, BadInput):
                twin = _relisted(case, seed)
                pairs = ((twin._operands.values(at), case._operands.values(at)) for at in case._operands.listed)
                if not all(np.array_equal(*pair) for pair in pairs) and self.admits(twin):
                    return _decoy(plan, twin)
        return _decoy(plan, case)


def _relisted(case: Case, seed: int) -> Case:
    operands, count = case._operands, len(case.inputs)
    for position in operands.listed:
        rule = operands.rule(position)
        values = rule.drawn(Fixed(seed), False) if seed else None
        values = rule.fixed(seed, False) if values is None else values
        operands = operands.with_spec(position, holding(operands.specs[position], values))
    return Case(case.op, case.dtype, operands.specs[:count], outputs=operands.specs[count:], knobs=case.knobs)


def _decoy(plan: Plan, case: Case) -> Call:
    """Each step of a sequence has data of its own."""
    return call_of(Plan(case, plan.step + 1, plan.margins), 0)
