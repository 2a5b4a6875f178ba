"""Sequences for one live backend, which find what it wrongly keeps from one call to the next."""

from collections.abc import Iterable, Iterator
from itertools import product

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import Shape
from tensor_conformance._basics.sizes import SMALL
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._model.properties import has_raw_arguments
from tensor_conformance.layouts import Family
from tensor_conformance.ops import _pad_value
from tensor_conformance.ops._base import dims_named_by
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._neighbours.twins import as_offered, edits_for, twin_of
from tensor_conformance.strategies._programs import series
from tensor_conformance.strategies._space import Space, without_bool
from tensor_conformance.strategies._variables import argument, extent, symbol

# Weak hashes of a shape. Of the first shapes, two differ by (1, -k) for every k up to 143, so they collide under any
# linear hash with such a multiplier. Of the others, two collide under the usual mix of xor and a shift by six.
_COLLIDING = [
    *((2, 12 * i + 1) for i in range(1, 13)),
    *((3, j) for j in range(5, 14)),
    *product((1, 2, 3, 4), (1, 2, 3, 4, 64, 66, 68)),
]
_PLAIN_SHAPES = ((2, 5, 3, 6), (5, 2, 3), (3, 5))  # distinct extents, at the ranks that most kernels have
_PLAIN_ELEMENTS = 1000  # a sequence has dozens of steps, so each must be cheap
_ATTEMPTS = 8  # at a plain case that is small enough and admitted
_DRAWS_FOR_EACH_DIM = 24  # at one rank: enough for each of four dims to come up, nearly always
_VALUES = 3  # drawn for a sequence; some come out the same
_RESIZED_DIMS = 4  # the last ones, which decide a tensor's packing


def sequence(choices: Choices, space: Space) -> Steps:
    """Twins or resizes of any case. Empty where what was drawn is not admitted."""
    case = space.draw(choices, SMALL)
    if case is None or not space.admits(case):
        return ()
    branch = choices._branch()  # trying edits takes many choices, which Hypothesis would spend its time varying
    resizes = _resizes(branch, space, case) if choices.one_in(3) else ()
    return resizes or (case, case, *_twins(branch, space, case))


def fixed_sequences(space: Space) -> Iterator[Steps]:
    """For each variant of the layout, whatever the seed. The most telling ones come first."""
    choices = space.fixed_choices("sequences")
    for shape, source in product(_PLAIN_SHAPES, space.sources):
        case = _plain_case(choices, space, source, shape)
        if case and shape == _PLAIN_SHAPES[0]:
            # The case comes back before each twin, for a backend that remembers only its last call.
            yield case, *(step for twin in _twins(choices, space, case) for step in (case, twin))
        if case and (steps := _with_other_values(choices, space, case)):
            yield steps
        if case and (resizes := _resizes(choices, space, case)):
            yield resizes
    if any(row.dynamic_shapes for row in space.rows):
        raw = (_plain_case(choices, space, s, shape, raw=True) for s in space.sources for shape in _PLAIN_SHAPES)
        cases = [*_along_each_dim(choices, space), *(case for case in raw if case and has_raw_arguments(case))]
        yield from filter(None, (_resizes(choices, space, case) for case in cases))
    if any(row.symbolic_shapes for row in space.rows):
        yield from _with_each_dim_a_symbol(choices, space)


def _with_each_dim_a_symbol(choices: Choices, space: Space) -> Iterator[Steps]:
    for shape, raw in zip(_PLAIN_SHAPES, (False, True, False), strict=True):
        if case := _plain_case(choices, space, space.sources[0], shape, raw):
            symbolic = (
                assign(case, {symbol(dim, 0): True}) for dim in range(len(case._shapes[0] if case.inputs else ()))
            )
            yield from (series(step, space.admits) for step in symbolic if step and space.admits(step))


def _along_each_dim(choices: Choices, space: Space) -> Iterable[Case]:
    """For an op that acts on a dim, a plain case for each one that it can act on, since each may have its own path."""
    found: dict[tuple[int, int], Case] = {}
    for shape, number in product(_PLAIN_SHAPES, range(_DRAWS_FOR_EACH_DIM) if space.op_type.axis_fields else ()):
        if case := _plain_case(choices, space, space.sources[number % len(space.sources)], shape):
            dims = dims_named_by(case.op)
            if len(dims) == 1:
                found.setdefault((len(case._lead.shape), dims[0]), case)
    return found.values()


def colliding_shapes(space: Space) -> Steps:
    """One op with the same arguments on many shapes."""
    choices = space.fixed_choices("hashes")
    case = _plain_case(choices, space, space.sources[0], (2, 3))
    if case is None or min(map(len, case._shapes), default=0) < 2:
        return ()
    resized = (
        assign(case, variables.shaped((*s[:-2], *inner) for s in case._shapes), fit=False) for inner in _COLLIDING
    )
    steps = (as_offered(choices, case, step) for step in resized)
    return tuple(step for step in steps if step and space.admits(step))


def _plain_case(choices: Choices, space: Space, source: Family, shape: Shape, raw: bool = False) -> Case | None:
    shape = space.at_nearest_rank(source, shape)
    setting = space.choose(choices, source, len(shape), raw=raw, target=source)
    dtype = choices.pick(without_bool(setting.dtypes))
    built = (
        space.build(choices, setting, shape, dtype=dtype, inputs=space.usual_input_count) for _ in range(_ATTEMPTS)
    )
    plain = (assign(case, variables.unmarked(case)) for case in built if case)
    return next(
        (case for case in plain if case and largest_tensor(case) < _PLAIN_ELEMENTS and space.admits(case)), None
    )


def _with_other_values(choices: Choices, space: Space, case: Case) -> Steps:
    """Only the pad value changes, also where the case has none and may have one."""
    fields = case.op.value_fields
    drawn = (
        dict.fromkeys(map(argument, fields), _pad_value.draw(choices, case.dtype))
        for _ in range(_VALUES if fields else 0)
    )
    steps = (as_offered(choices, case, assign(case, values)) for values in drawn)
    admitted = tuple(dict.fromkeys(step for step in steps if step and space.admits(step)))
    return admitted if len(admitted) > 1 else ()


def _twins(choices: Choices, space: Space, case: Case) -> list[Case]:
    return [twin for edit in edits_for(space, case) if (twin := twin_of(choices, space, case, edit))]


def _resizes(choices: Choices, space: Space, case: Case) -> Steps:
    """The case, then with each dim smaller in turn, then the case again: all in the same allocations."""
    if not any(row.dynamic_shapes for row in space.rows) or any(spec.layout.has_gaps for spec in case._tensors):
        return ()
    case, shape = assign(case, variables.static(case)) or case, case._lead.shape
    extents = {dim: 1 + choices.below(n // 2) for dim, n in enumerate(shape) if n > 1}
    # Raw arguments stay as they are where they can, as in a graph that was built once.
    fit = None if has_raw_arguments(case) else True
    resized = [assign(case, {extent(dim): length}, fit) for dim, length in extents.items()]
    smaller = (as_offered(choices, case, step) for step in resized[-_RESIZED_DIMS:])
    steps = [case, *(step for step in smaller if step and _ranks(step) == _ranks(case)), case]
    by_tensor = zip(*(step._tensors for step in steps), strict=True)
    allocated = [tuple(map(max, zip(*(spec.shape for spec in specs), strict=True))) for specs in by_tensor]
    admitted = tuple(
        filter(space.admits, filter(None, (assign(step, variables.allocated(allocated)) for step in steps)))
    )
    return admitted if len(set(admitted)) > 1 else ()


def _ranks(case: Case) -> list[int]:
    return [len(spec.shape) for spec in case._tensors]
