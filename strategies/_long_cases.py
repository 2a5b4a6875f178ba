"""Cases in which one quantity is past 2^16, or past the launch limits, while the others stay small."""

from collections.abc import Iterator
from itertools import product
from math import prod

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import Shape, with_extent
from tensor_conformance._basics.sizes import MOST_GROUPS, WARP, one_of_each_width
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held, largest_tensor
from tensor_conformance.layouts import Family
from tensor_conformance.strategies._space import Space, without_bool

# Past 16-bit coordinates, the largest NoC packet, and the 2,048 texels that many devices allow an image.
_THIN_EXTENTS = (65541, 8213, 2053)
_THIN_DIMS = (-1, -2, -3, -4)  # those that become the axes of an image or a launch
_MOST_STORAGE, _MOST_PAGES = 1 << 19, 1 << 13  # past these a case takes seconds
_PAST_THE_LIMIT = (257, 256)  # a quantity past MOST_GROUPS that no single extent shows
# Where the quantity stands among short dims: a count of planes, of rows, an inner block, and the same at high rank.
_PLACES = (((), (2, 2)), ((2,), (2,)), ((2,), ()), ((1, 2, 1), (1, 2)))
_ATTEMPTS = 4  # at arguments that leave the case long, and not much longer


def thin(space: Space) -> Iterator[Case]:
    """One very long dim, at each of the last four places: the longest that is admitted and of modest size."""
    choices = space.fixed_choices("thin")
    for number, dim in enumerate(_THIN_DIMS):
        source = space.sources[number % len(space.sources)]
        shape = space.at_nearest_rank(source, (1,) * max(-dim, 2))
        setting = space.choose(choices, source, len(shape), target=source)
        # Four bytes tell all positions apart in one pass, and are the least that do.
        dtype = choices.pick([name for name in setting.dtypes if TYPES[name].bits == 32] or setting.dtypes)
        for extent in _THIN_EXTENTS * 2 if len(shape) >= -dim else ():  # twice, as the arguments may be what is refused
            long = with_extent(shape, dim, extent)
            case = space.build(choices, setting, long, size=None, dtype=dtype, inputs=space.usual_input_count)
            if case and _is_modest(case, _MOST_STORAGE) and space.admits(case):
                yield case
                break


def merged(space: Space, is_deep: bool) -> Iterator[Case]:
    """The quantity is a product of dims. The deep profile has it in every width, and for a warp in each group too.

    Every kind of layout gets these few, since the kernel for each has a launch of its own.
    """
    choices, source = space.fixed_choices("merged"), space.sources[0]
    dtypes = without_bool(space.by_source[source].dtypes)
    for (before, after), lanes in product(_PLACES, (1, WARP) if is_deep else (1,)):
        shape = space.at_nearest_rank(
            source, (*before, *with_extent(_PAST_THE_LIMIT, 0, _PAST_THE_LIMIT[0] * lanes), *after)
        )
        for dtype in one_of_each_width(dtypes, choices) if is_deep else [choices.pick(dtypes)]:
            yield from filter(None, [_long_case(choices, space, source, shape, dtype, _MOST_STORAGE * lanes)])


def _long_case(choices: Choices, space: Space, source: Family, shape: Shape, dtype: str, room: int) -> Case | None:
    setting = space.choose(choices, source, len(shape), target=source, dtype=dtype)
    for _ in range(_ATTEMPTS if dtype in setting.dtypes and prod(shape) > MOST_GROUPS else 0):
        case = space.build(choices, setting, shape, size=None, dtype=dtype, inputs=space.usual_input_count)
        if case and largest_tensor(case) > MOST_GROUPS and _is_modest(case, room) and space.admits(case):
            return case
    return None


def _is_modest(case: Case, room: int) -> bool:
    pages = max(prod(spec.shape[:-1]) for spec in case._tensors) if case._lead.layout.is_paged else 0
    return elements_held(case) <= room and pages <= _MOST_PAGES
