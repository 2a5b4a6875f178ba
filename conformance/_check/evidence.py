"""Gathers the damage of all the passes of one step, and names the failure that it amounts to."""

from collections.abc import Collection
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._check.call import Call
from tensor_conformance._check.check import Damage, untouched
from tensor_conformance._check.outcome import STRAY_READ, TOUCHED, Fault, symptom
from tensor_conformance._check.plan import Plan
from tensor_conformance._model.backend import KINDS


class Evidence:
    def __init__(self, plan: Plan, earlier: list[Call], ignoring: Collection[str] = ()) -> None:
        self.plan = plan
        self.ignoring = set(map(symptom, ignoring))  # kinds of damage that do not count
        self.earlier = earlier  # finished calls of the whole sequence, whose tensors are still allocated
        self.calls: list[Call] = []  # this step's, where they are small enough to keep
        self.first: dict[str, tuple[Call, Damage]] = {}  # for each kind, the first call that showed it
        self.overwritten: tuple[Call, Array] | None = None  # an earlier call, and its slots that changed since
        self.other_access: str | None = None  # in words: a write between the islands of a vast view, or a guard's read
        self.relaxed: set[str] = set()
        self.platform_fault = ""  # as in `Damage`
        # A narrow dtype matches its poison by chance, so an element is unwritten only if it does in every pass.
        self.unwritten: dict[int, Array] = {}

    def __bool__(self) -> bool:
        return bool((self.first or self.unwritten or self.overwritten or self.other_access) and self._faults())

    def add(self, call: Call, damage: Damage) -> None:
        self.relaxed |= damage.relaxed
        self.platform_fault = self.platform_fault or damage.platform_fault
        if "unwritten" in self.ignoring:
            written = {index: np.asarray(mask & ~untouched(call, index)) for index, mask in damage.wrong.items()}
            damage.wrong = {index: mask for index, mask in written.items() if mask.any()}
        if damage.wrong and "wrong_value" not in self.first:
            self.unwritten = dict(damage.wrong)
        masks = {index: mask & untouched(call, index) for index, mask in self.unwritten.items()}
        self.unwritten = {index: np.asarray(mask) for index, mask in masks.items() if mask.any()}
        if damage:
            seen = {
                "out_of_bounds": damage.stray,
                "input_modified": damage.modified,
                "wrong_value": damage.wrong or None,
                "bad_padding": damage.bad_padding,
            }
            for kind, where in seen.items():
                if where is not None:
                    self.first.setdefault(kind, (call, damage))

    def note_exposed(self, slots: Array | None) -> None:
        """These are in guards, and an output has their values."""
        if slots is not None and STRAY_READ not in self.ignoring:
            region = self.plan.region_at(slots[0])
            place = f"storage[{region.slot_in_storage(slots[0])}]"
            self.other_access = f"{TOUCHED} outside {region.name}: an output holds what lies at its {place}"

    def recheck(self, earlier: list[Call]) -> None:
        for call in earlier:
            if (slots := call.changed_since()) is not None:
                self.overwritten = call, slots
                return

    def search_vast_views(self) -> None:
        """Once all passes are over. Their memory is then given up."""
        if not self.plan.has_vast_views:
            return
        for start, storage in self.plan.vast.items():
            if (slot := storage.stray_write()) is not None:
                self.other_access = f"wrote outside {self.plan.region_at(start).name}, at storage[{slot}]"
        del self.plan.vast

    def fault(self) -> Fault:
        worst = min(self._faults(), key=lambda fault: KINDS.index(fault.kind))
        return Fault(worst.kind, worst.message, self.plan.step, worst.call)

    def _faults(self) -> list[Fault]:
        faults = [Fault(kind, _message(kind, *first), call=first[0].number) for kind, first in self.first.items()]
        if self.unwritten:
            count = _share(self.unwritten, self.plan)
            faults.append(Fault("unwritten", f"{count} were never written", call=self.first["wrong_value"][0].number))
        if self.overwritten:
            call, slots = self.overwritten
            later = call.number + 1 if call.plan is self.plan else 0
            faults.append(
                Fault("out_of_bounds", f"wrote {len(slots)} elements of an earlier call's tensors", call=later)
            )
        if self.other_access:
            faults.append(Fault("out_of_bounds", self.other_access))
        return [fault for fault in faults if symptom(fault.kind) not in self.ignoring]


def _message(kind: str, call: Call, damage: Damage) -> str:
    if kind == "wrong_value":
        return f"{_share(damage.wrong, call.plan)} are wrong"
    slots, text = {
        "out_of_bounds": (damage.stray, "wrote {count} outside {name}"),
        "input_modified": (damage.modified, "changed {count} of {name}"),
        "bad_padding": (damage.bad_padding, "left {count} of {name}'s padding without {value}"),
    }[kind]
    assert slots is not None
    count = "1 element" if len(slots) == 1 else f"{len(slots)} elements"
    value = "zeros" if call.plan.case.op.output_padding() is None else "the pad value"
    return text.format(count=count, name=call.plan.region_at(slots[0]).name, value=value)


def _share(masks: dict[int, Array], plan: Plan) -> str:
    total = sum(prod(spec.shape) for spec in plan.case.outputs)
    return f"{sum(int(mask.sum()) for mask in masks.values())} of {total} output elements"
