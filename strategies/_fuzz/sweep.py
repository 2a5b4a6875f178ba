"""Takes each extent and argument through a list of values in turn. Chance would be slow to meet one exact number."""

from tensor_conformance._basics.choices import Choices
from tensor_conformance._model.case import Case
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies._fuzz.arguments import with_argument
from tensor_conformance.strategies._fuzz.extents import within_room

# Powers of two first, then every small number, then the multiples of a vector and the round numbers past those.
_VALUES = tuple(
    dict.fromkeys([*(1 << n for n in range(9)), *range(65), *range(72, 129, 8), 100, *range(160, 257, 32), 512, 1024])
)


def swept_extent(choices: Choices, case: Case, number: int) -> Case | None:
    """Step `number` of a sweep, which starts again at its end."""
    if not (rank := len(case._lead.shape)):
        return None
    turn, dim = divmod(number, rank + 1)
    extent = _VALUES[turn % len(_VALUES)]
    if dim < rank:
        return within_room(choices, case, dim, extent)
    # The last two together, since images and tiles are mostly square.
    wide = within_room(choices, case, rank - 1, extent)
    return within_room(choices, wide, rank - 2, extent, rank - 1) if wide and rank > 1 else None


def swept_argument(choices: Choices, case: Case, number: int) -> Case | None:
    arguments = [argument for argument in edits.integer_arguments(case.op) if argument[0] not in case.op.axis_fields]
    if not arguments:
        return None
    turn, which = divmod(number, len(arguments))
    field, position, _ = arguments[which]
    return with_argument(choices, case, field, position, _VALUES[turn % len(_VALUES)])
