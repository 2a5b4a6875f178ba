"""The cases of rows with `past_32_bits`: vast views of few elements, and dense tensors."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice, product
from math import prod

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.dense import bytes_needed, is_dense
from tensor_conformance._check.places import KEPT, Places
from tensor_conformance._check.plan import Plan
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held, largest_tensor
from tensor_conformance._model.properties import has_empty_tensor, writes_something
from tensor_conformance.layouts import Buffer, Family, Strided
from tensor_conformance.ops import Indexed, Op
from tensor_conformance.ops._edges import at_nearest_rank
from tensor_conformance.ops._links import is_conversion
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign, with_dims
from tensor_conformance.strategies._laying_out import aligned_for
from tensor_conformance.strategies._settings import FORM, INDEX_DTYPE, Setting
from tensor_conformance.strategies._space import Space, without_bool
from tensor_conformance.strategies._vast_views import Way, limits_for, vast_views, with_view

# Short outer dims keep the span of a view small. Rows of whole vectors and odd ones take different kernels.
_SHAPES = ((2, 3, 16), (3, 2, 5), (2, 2, 3, 4), (2, 8), (2, 4, 2, 6))
_MOST_ELEMENTS = 1 << 10  # of a tensor with a vast view
_MOST_SPAN = 5  # times its limit: the search for stray writes takes time for every page of a view
_ATTEMPTS = 12  # at a case that the op offers, that moves a far element, and that `where` admits

# In each, millions of elements lie past 2^31, so that one call is enough to tell even with one byte an element.
# The first is about half as large, for the ops that make more than they are given.
_DENSE_SHAPES = (
    (513, 1, 2048, 1024),
    (1026, 1024, 2048),
    (2, 4, 16_448, 16_384),
    ((1 << 31) + (1 << 22),),
    (65_664, 32_768),
)
_DENSE_ELEMENTS, _DENSE_EXCESS = 1 << 31, 1 << 22
_MOST_DENSE_COPIES = 5.5  # of so many elements, in memory at once: 2^31 bytes then fit in 12 GB
_DENSE_ATTEMPTS = 48
_MINIATURE, _MOST_MINIATURE_ELEMENTS = 8, 1 << 20  # the extents of one, and its largest tensor


def sparse_cases(space: Space) -> Iterator[Case]:
    """One tensor at a time is a vast view: in each element width, past each limit, in each way."""
    settings = [s for s in _declaring(space) if Strided in s.row._all_layouts]
    choices = space.fixed_choices("past 32 bits")
    if space.kind == Strided.kind:
        for role in _roles(space):
            yield from _past_each_limit(space, choices, settings, role)
    else:  # a dense source and a view as destination may have a kernel of their own
        yield from _past_each_limit(space, choices, settings, -1, ways=[Way.SUM])


def _declaring(space: Space) -> list[Setting]:
    return [s for s in space.settings if s.row.past_32_bits and not s.raw and not s.empty]


def _roles(space: Space) -> list[int]:
    """Positions among a case's tensors: the first input, the second input or index tensor, and the last output.

    Each operand that has a name has its own arithmetic in the kernel.
    """
    if space.op_type._names_its_operands:
        return list(range(len(space.op_type._declared_roles())))
    return [0, 1, -1] if space.usual_input_count > 1 else [0, -1]


def _past_each_limit(
    space: Space, choices: Choices, settings: Sequence[Setting], role: int, ways: Sequence[Way] = tuple(Way)
) -> Iterator[Case]:
    is_index = role == 1 and issubclass(space.op_type, Indexed)
    names = [name for s in settings for name in (s.row.index_dtypes if is_index else s.dtypes)]
    for bits, way in product(sorted({TYPES[name].bits for name in names}), ways):
        dtypes = without_bool([name for name in dict.fromkeys(names) if TYPES[name].bits == bits])
        usable = [s for s in settings if s.row.negative_strides or way is not Way.BACKWARDS]
        if not usable:
            continue
        for limit in limits_for(TYPES[dtypes[0]]):
            for _ in range(_ATTEMPTS):
                small = _small_case(space, choices, usable, choices.pick(dtypes), role, is_index)
                small = small if small and role < len(small._tensors) else None  # some operands are optional
                is_as_wide = small and small._type_of(small._tensors[role]).bits == bits  # a chain may convert
                if small and is_as_wide and (case := _made_vast(space, choices, small, role, way, limit)):
                    yield case
                    break


def _small_case(
    space: Space, choices: Choices, settings: Sequence[Setting], dtype: str, role: int, is_index: bool
) -> Case | None:
    """In which the tensor in that role has this dtype, as far as that can be asked for."""
    options = [s for s in settings if dtype in (s.row.index_dtypes if is_index else s.dtypes)]
    if not options:
        return None
    setting, shape = _for_shape(choices, options, choices.pick(_SHAPES))
    features = space.draw_features(choices, setting, dtype)
    if is_index:
        features[INDEX_DTYPE] = dtype
    is_result = role == -1 and is_conversion(space.op_type) and dtype in setting.features[FORM]
    if is_result:
        features[FORM] = dtype
    own = choices.pick(without_bool(setting.dtypes)) if is_index or is_result else dtype
    return space.build(choices, setting, shape, dtype=own, inputs=space.usual_input_count, features=features)


def _for_shape(choices: Choices, settings: Sequence[Setting], shape: Shape) -> tuple[Setting, Shape]:
    """A setting of the nearest rank, mostly with one family of layouts on both sides, and the shape at that rank."""
    shape = at_nearest_rank(shape, sorted({s.rank for s in settings}))
    options = [s for s in settings if s.rank == len(shape)]
    plain = [s for s in options if s.target in (s.source, Family(Buffer()))]
    return choices.pick(plain or options), shape


def _made_vast(space: Space, choices: Choices, small: Case, role: int, way: Way, limit: int) -> Case | None:
    position = role % len(small._tensors)
    if largest_tensor(small) > _MOST_ELEMENTS or (index := _farthest_used(small, position)) is None:
        return None
    spec = small._tensors[position]
    views = [v for v in vast_views(spec, way, limit, index) if v.storage_size(spec.shape) < _MOST_SPAN * limit]
    if not views:
        return None
    for view in dict.fromkeys([choices.pick(views[:2]), *views]):
        case = with_view(small, position, view)
        case = case and aligned_for(space.rows, case)
        if not case or not case._is_past_32_bits:  # an operand whose strides are not all free may lose the vast one
            continue
        if any(r.past_32_bits and r._keywords_admit(case) for r in space.rows) and space.admits(case):
            return case
    return None


def _farthest_used(case: Case, position: int) -> Shape | None:
    """An element of that tensor which the op reads or writes, and which is past the start in the most dims."""
    plan = Plan(case, 0)
    region, sources = plan.regions[position], Places(plan).sources
    if position >= len(case.inputs):
        is_used = sources[position - len(case.inputs)] != KEPT
    else:
        is_used = np.isin(region.read(np.arange(plan.slots)), np.concatenate(sources, axis=None))
        is_used |= region.role.is_listed and writes_something(case)
    indices = [tuple(index) for index in np.argwhere(is_used).tolist()]
    return max(indices, key=lambda index: (sum(map(bool, index)), index), default=None)


def dense_cases(space: Space) -> Iterator[Case]:
    """At most three: enough for an input, an output and an extent to have over 2^31 elements."""
    wanted = {"input", "output", "extent"}
    for case in _all_dense_cases(space):
        if met := wanted & _past_the_limit(case):
            wanted -= met
            yield case
        if not wanted:
            return


def cheapest_dense_case(space: Space) -> Case | None:
    """One that moves whole rows, if there is one: at this size, a transpose takes the reference minutes."""
    return min(_all_dense_cases(space), key=_cost, default=None)


def _cost(case: Case) -> tuple[bool, bool, int]:
    """Judged on a miniature of the case. A plain copy comes last of the cheap ones, as a kernel may skip it."""
    shape = case._lead.shape
    small = with_dims(case, range(len(shape)), {dim: min(n, _MINIATURE) for dim, n in enumerate(shape)})
    if small is None or elements_held(small) > _MOST_MINIATURE_ELEMENTS:
        return True, True, bytes_needed(case)
    steps = np.diff(Places(Plan(small, 0)).sources[0].reshape(-1))
    return bool(np.count_nonzero(abs(steps) > 1) * 2 > steps.size), bool((steps == 1).all()), bytes_needed(case)


def _all_dense_cases(space: Space) -> Iterator[Case]:
    settings = [s for s in _declaring(space) if s.source.example == s.target.example == Buffer()]
    names = without_bool([name for s in settings for name in s.dtypes if not TYPES[name].is_packed])
    # Without `infer_shapes`, only to learn the shape of a result takes running the reference at full size.
    if not names or space.op_type.infer_shapes is Op.infer_shapes or space.op_type._names_its_operands:
        return
    dtype, choices = min(names, key=lambda name: TYPES[name].bits), space.fixed_choices("dense")
    settings = [s for s in settings if dtype in s.dtypes]
    for shape in islice(cycle(_DENSE_SHAPES), _DENSE_ATTEMPTS):
        case = _dense_case(space, choices, *_for_shape(choices, settings, shape), dtype)
        if case and _past_the_limit(case) and space.admits(case):
            yield case


def _dense_case(space: Space, choices: Choices, setting: Setting, shape: Shape, dtype: str) -> Case | None:
    if issubclass(space.op_type, Indexed):
        case = _grown_beside_its_indices(space, choices, setting, dtype)
    else:
        drawn = space.build(choices, setting, shape, size=None, dtype=dtype, inputs=space.usual_input_count)
        case = drawn and assign(drawn, variables.all_in(drawn, Buffer()))
    most = _MOST_DENSE_COPIES * _DENSE_ELEMENTS * TYPES[dtype].dtype.itemsize
    return case if case and is_dense(case) and bytes_needed(case) <= most and writes_something(case) else None


def _grown_beside_its_indices(space: Space, choices: Choices, setting: Setting, dtype: str) -> Case | None:
    """Along the first dim. Indices drawn at full size would take many times the memory of the data."""
    small = space.build(choices, setting, at_nearest_rank(choices.pick(_SHAPES), [setting.rank]), dtype=dtype)
    small = small and assign(small, variables.all_in(small, Buffer()))
    if small is None or not setting.rank or has_empty_tensor(small):
        return None
    extent = -(-(_DENSE_ELEMENTS + _DENSE_EXCESS) * small._lead.shape[0] // largest_tensor(small))
    grown = assign(small, {variables.extent(0, 0): extent}, fit=True)
    if grown is None or grown._index != small._index:
        return None
    return grown if grown._operands.rule(1) == small._operands.rule(1) else None


def _past_the_limit(case: Case) -> set[str]:
    counts = {
        "input": [prod(spec.shape) for spec in case.inputs],
        "output": [prod(spec.shape) for spec in case.outputs],
        "extent": [extent for spec in case.outputs for extent in spec.shape],
    }
    return {name for name, numbers in counts.items() if max(numbers, default=0) > _DENSE_ELEMENTS}
