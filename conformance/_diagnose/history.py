"""What the last step of a sequence has in common with the one before: the things that a cache key is made of."""

from collections.abc import Callable
from typing import Any

from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._model.programs import is_one_program

_PARTS: dict[str, Callable[[Case], object]] = {
    "shapes": lambda case: [spec.shape for spec in case._tensors],
    "input_shapes": lambda case: case._shapes,
    "output_shapes": lambda case: [spec.shape for spec in case.outputs],
    "arguments": lambda case: case.op,
    "dtype": lambda case: case.dtype,
    "layouts": lambda case: [spec.layout for spec in case._tensors],
    "allocations": lambda case: [spec.allocated for spec in case._tensors],
    "size": largest_tensor,
}
PARTS = [f"same_{part}_as_before" for part in _PARTS]
OF_EARLIER_STEPS = ("earlier_steps", "step_change", *PARTS, "same_program_as_before", "symbols_before")


def history_traits(steps: Steps) -> dict[str, Any]:
    if len(steps) < 2:
        return {}
    before, last = steps[-2:]
    traits: dict[str, Any] = {
        trait: part(before) == part(last) for trait, part in zip(PARTS, _PARTS.values(), strict=True)
    }
    traits["same_program_as_before"] = is_shared = is_one_program(steps[-2:])
    return traits | ({"symbols_before": tuple(before._sizes.values())} if is_shared else {})
