"""The numbers that the conditions of fast paths name."""

from enum import Enum, auto

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.sizes import GROUP, SECTOR, VECTOR, WARP, WORD, rounded_up
from tensor_conformance._model.case import Case
from tensor_conformance.strategies._variables import integer_arguments, value_of

_CACHE_LINE = 2 * SECTOR
_USUAL_BYTES = (WORD, VECTOR // 2, VECTOR, VECTOR, SECTOR, _CACHE_LINE, WARP * WORD)
BYTE_GROUPS = (*_USUAL_BYTES * 2, WARP * VECTOR // 2, WARP * VECTOR, GROUP * WORD, GROUP * VECTOR)
_GROUPS = (2, 4, 4, 8, 8, 16, 16, 32, 32, 64, 128, 256)  # in elements: vectors, warps and work groups
_FEW = 8  # kernels are unrolled for the counts up to here
_ANY = 130  # past the usual groups, for the sizes of some model, such as 7, 28, 49 and 96
_NUDGES = (1, -1, 1, -1, 2, -2)
# For a sweep, since chance is slow to meet one exact number: powers of two first, then every small number, then the
# multiples of a vector and the round numbers past those.
SWEPT = tuple(
    dict.fromkeys([*(1 << n for n in range(9)), *range(65), *range(72, 129, 8), 100, *range(160, 257, 32), 512, 1024])
)


class _Aim(Enum):
    FEW = auto()
    GROUP = auto()  # a whole one, or a few
    MULTIPLE = auto()  # the next one of some group
    SCALED = auto()  # doubled or halved, which keeps most of what divides it
    EQUAL = auto()  # to another number of the case
    NEIGHBOUR = auto()
    ANY = auto()


def in_place_of(choices: Choices, case: Case, old: int) -> int:
    """For an extent, an argument or an offset of the case. It is never negative."""
    match choices.pick(list(_Aim)):
        case _Aim.FEW:
            return choices.between(1, _FEW)
        case _Aim.GROUP:
            return on_or_beside(choices, choices.pick(_GROUPS) * choices.pick((1, 1, 1, 3, 5)))
        case _Aim.MULTIPLE:
            return on_or_beside(choices, rounded_up(abs(old), choices.pick(_GROUPS)))
        case _Aim.SCALED:
            return abs(old) * 2 if choices.one_in(2) else abs(old) // 2
        case _Aim.EQUAL:
            extents = [extent for spec in case._tensors for extent in spec.shape]
            arguments = [value_of(case, variable) for variable in integer_arguments(case.op)]
            return choices.pick([1, *extents, *(number for number in arguments if 0 <= number <= _ANY)])
        case _Aim.NEIGHBOUR:
            return abs(old + choices.pick(_NUDGES))
    return choices.between(1, _ANY)


def on_or_beside(choices: Choices, number: int) -> int:
    """Mostly on it, which enters a path. Just beside it, the path has a tail."""
    return max(number + choices.pick((1, -1)), 0) if choices.one_in(4) else number
