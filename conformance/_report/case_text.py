"""Explains a stored case in words."""

from collections.abc import Iterator
from math import prod

import numpy as np

from tensor_conformance._check.places import COMPUTED, CONSTANT, KEPT, Places, element
from tensor_conformance._check.plan import Plan
from tensor_conformance._diagnose.traits import all_traits
from tensor_conformance._diagnose.traits.table import split_trait
from tensor_conformance._formats.entry import Entry
from tensor_conformance._model.case import Case
from tensor_conformance._report.scripts.expected import formula
from tensor_conformance.ops._base import Traits

_MAPPED = 6  # output elements whose source is shown
_MOST_SLOTS = 1 << 22  # past this, finding their sources takes too long


def explained(entry: Entry) -> Iterator[str]:
    yield entry.origin
    if entry.note:
        yield f"  note: {entry.note}"
    if entry.is_portable:
        yield "  portable: it runs in each layout that a backend supports, and is shown here in plain buffers"
    steps = entry.example()
    for step, case in enumerate(steps):
        yield f"  step {step + 1}: {case}" if len(steps) > 1 else f"  {case}"
        yield from (f"    {line}" for line in _step(case, step))
    if steps[-1].op._names_its_operands:
        return
    traits = all_traits(steps)
    yield f"  traits: {_listed({name: value for name, value in traits.items() if not split_trait(name)[0]})}"
    yield from (f"  traits of dim {number}: {_listed(dim)}" for number, dim in enumerate(traits.dims))


def _listed(traits: Traits) -> str:
    """As `when` takes them."""
    shown = {name: str(value).lower() if isinstance(value, bool) else value for name, value in traits.items()}
    return ", ".join(f"{name}={value}" for name, value in shown.items())


def _step(case: Case, step: int) -> Iterator[str]:
    if case.broken:
        yield f"it is invalid: {case._sent.op._objection}"
        yield f"it is made of the valid call {case._valid}"
        return
    plan = Plan(case, step)
    if in_numpy := formula(case):
        yield f"in numpy: {in_numpy}"
    for region in plan.regions:
        if region.spec.same_as is not None:
            yield f"{region.name}: the same tensor as in{region.spec.same_as}"
            continue
        elements, slots = prod(region.spec.shape), region.storage_slots
        yield f"{region.name}: {elements:,} elements in a storage of {slots:,}"
    specials = plan.data.passes - plan.data.position_passes
    yield f"calls: {plan.data.position_passes} with positions, {specials} with special values"
    if plan.slots > _MOST_SLOTS:
        return
    places, region = Places(plan), plan.outputs[0]
    sources = places.sources[0]
    for flat in np.flatnonzero(sources != KEPT)[:_MAPPED]:
        index = tuple(map(int, np.unravel_index(flat, sources.shape)))
        slot = int(sources[index])
        constant = "a constant" if case.op._names_its_operands else "the pad value"
        source = {CONSTANT: constant, COMPUTED: "computed"}.get(
            slot
        ) or f"{places.name(slot)} at {places.physical(slot)}"
        yield f"{element(region.name, index)} at {places.physical(places.slot_of(region, index))} is {source}"
