"""The cases that every run executes, whatever its seed. This is the one list of the boundary stage."""

from collections.abc import Iterator
from itertools import chain, cycle, islice
from math import prod

from tensor_conformance._basics.choices import Choices, Plainest
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import Shape, with_extent
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held
from tensor_conformance.layouts import Layout
from tensor_conformance.ops._edges import at_nearest_rank, period_of
from tensor_conformance.strategies import _edge_cases as edge_cases
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies import _graphs
from tensor_conformance.strategies._byte_edges import rows_in_bytes, views
from tensor_conformance.strategies._settings import Setting
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._steering import admitted, small_cases, steered
from tensor_conformance.strategies._variety import most_varied

# Odd and even extents at low and high ranks, one shape of whole vectors, and one row past a warp.
_OPENING_SHAPES = ((2, 5, 3, 6), (2, 3, 2, 5, 2, 3), (3, 7, 9), (2, 2, 3, 2, 2, 2, 3, 2), (2, 8, 4, 12), (5, 38))
_LONGEST_SHORT_PERIOD = 4  # those shapes cross blocks up to this size
_CANDIDATES = 6  # built for each opening case; building one costs far less than running it
_ALIGNED_SHAPES = ((16, 8), (4, 32, 64))  # whole vectors of 16 bytes or more, and whole warps
_SAMPLED_ELEMENTS = 1 << 14  # in a sample; its thin cases take it past 16 bits at less cost
_SAMPLED_THIN_CASES = 2
_TRIVIAL_SETTINGS = 8  # tried in turn, in case `where` refuses the plainest
# Past 16-bit coordinates, the largest NoC packet, and the 2,048 texels that many devices allow an image.
_THIN_EXTENTS = (65541, 8213, 2053)
_THIN_DIMS = (-1, -2, -3, -4)  # those that become the axes of an image or a launch
_MOST_STORAGE, _MOST_PAGES = 1 << 19, 1 << 13  # past these a case takes seconds


def opening(space: Space, count: int = 6) -> list[Case]:
    """A few cases with as many features as they can have. They run before all others, so a plain bug shows at once."""
    space = steered(space, "opening")
    choices, candidates = space.fixed_choices("opening"), []
    for number in range(count * _CANDIDATES):
        source = space.sources[number % len(space.sources)]
        shape = space.at_nearest_rank(source, choices.pick(_opening_shapes(source.example)))
        setting = space.choose(choices, source, len(shape), raw=choices.one_in(2))
        dtype = "float32" if "float32" in setting.dtypes and choices.one_in(3) else None
        candidates.append(space.build(choices, setting, shape, dtype=dtype))
    candidates += islice(edge_cases.near(space), count * _CANDIDATES // 2)
    usable = [case for case in dict.fromkeys(candidates) if case and space.admits(case)]
    usable += islice(small_cases(space, "more openings"), max(count - len(usable), 0))
    return list(most_varied(usable, count))


def _opening_shapes(layout: Layout) -> tuple[Shape, ...]:
    """Where blocks are long, shapes that end a little past a half, a whole or two of them, in the last two dims."""
    dim = layout.fastest_dim
    whole = period_of(layout, dim)
    if whole <= _LONGEST_SHORT_PERIOD:
        return _OPENING_SHAPES
    half = whole // 2
    shapes = (
        *((2, 3, 5, whole + 5), (2, 3, 2, half + 3, 5), (3, whole + 3, half + 1)),
        *((half + 1, 2, whole + half + 1), (2, 2, 3, 2, 2, 3), (whole + 1, 2 * whole + 6)),
    )
    inside = (3, 2, 2, 1, 1, 1, 1)[: -dim - 1]  # the dims after the one that has the blocks
    return tuple((*shape, *inside) for shape in shapes)


def whole(space: Space, covering: Iterator[Case]) -> Iterator[Case]:
    """All but the opening cases. `covering` are the cases for the pairs of traits."""
    yield from chain(covering, _graphs.enumerated(space), aligned(space), thin(space))
    yield from chain(edge_cases.near(space), rows_in_bytes(space), views(space))
    yield from edge_cases.far(space)


def sample(space: Space, covering: Iterator[Case], count: int, after: list[Case]) -> Iterator[Case]:
    """The most varied few of `whole`, given the cases that have run already, and some thin ones."""
    modest = (case for case in islice(covering, 2 * count) if elements_held(case) <= _SAMPLED_ELEMENTS)
    edges = islice(chain(_graphs.enumerated(space), edge_cases.near(space)), 4 * count)
    yield from most_varied(filter(space.admits, chain(modest, aligned(space), edges)), count, after)
    yield from islice(thin(space), _SAMPLED_THIN_CASES)


def aligned(space: Space) -> Iterator[Case]:
    """Whole vectors and blocks in every dim, for each element width: fast paths are chosen for just these."""
    choices, source = space.fixed_choices("aligned"), space.sources[0]
    for start in _ALIGNED_SHAPES:
        shape = _in_whole_blocks(space.at_nearest_rank(source, start), source.example)
        setting = space.choose(choices, source, len(shape), target=source)
        for dtype in {TYPES[name].bits: name for name in setting.dtypes}.values():
            if case := space.build(choices, setting, shape, dtype=dtype):
                yield case


def _in_whole_blocks(shape: Shape, layout: Layout) -> Shape:
    """Along the dims where it reaches a block's end at all. Shorter ones stay, as whole vectors in part of a block."""
    sizes = (*[1] * len(shape), *layout.block_shape)[len(layout.block_shape) :]
    return tuple(rounded_up(n, size) if n > size else n for n, size in zip(shape, sizes, strict=True))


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
            if case and _is_modest(case) and space.admits(case):
                yield case
                break


def _is_modest(case: Case) -> bool:
    pages = max(prod(spec.shape[:-1]) for spec in case._tensors) if case._lead.layout.is_paged else 0
    return elements_held(case) <= _MOST_STORAGE and pages <= _MOST_PAGES


def trivial(space: Space, dtype: str | None = None, layout: str | None = None) -> Case | None:
    """The plainest admitted case that still moves something: it tests an adapter rather than a kernel.

    `layout` is the name of the first input's family.
    """
    space, choices = steered(space, "trivial"), space.fixed_choices("trivial")
    plain = [setting for setting in space.settings if not setting.raw and not setting.empty]
    plain = [s for s in plain if (dtype is None or dtype in s.dtypes) and layout in (None, s.source.name)]
    plain.sort(key=lambda setting: (abs(setting.rank - 2), setting.source != setting.target))

    def built(choices: Choices, setting: Setting, shape: Shape) -> Case | None:
        name = dtype or ("float32" if "float32" in setting.dtypes and isinstance(choices, Plainest) else None)
        return space.build(choices, setting, shape, dtype=name, inputs=space.usual_input_count)

    plainest = (built(Plainest(), s, at_nearest_rank((2, 3), [s.rank])) for s in plain[:_TRIVIAL_SETTINGS])
    others = (built(choices, s, extents.shape(choices, s.rank)) for s in cycle(plain))
    return next(admitted(chain(plainest, others), space.admits), None)
