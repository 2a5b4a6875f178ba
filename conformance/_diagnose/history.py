"""What the last step of a sequence has in common with the one before: the things that a cache key is made of."""

from collections.abc import Callable

from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._model.programs import is_one_program
from tensor_conformance.ops._base import Traits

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
OF_A_PROGRAM = ("same_program_as_before", "larger_than_before")
OF_EARLIER_STEPS = ("earlier_steps", "step_change", *PARTS, *OF_A_PROGRAM)


def history_traits(steps: Steps) -> Traits:
    if len(steps) < 2:
        return {}
    before, last = steps[-2:]
    same = [part(before) == part(last) for part in _PARTS.values()]
    of_a_program = is_one_program(steps[-2:]), largest_tensor(last) > largest_tensor(before)
    return dict(zip((*PARTS, *OF_A_PROGRAM), (*same, *of_a_program), strict=True))
