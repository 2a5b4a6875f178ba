"""The cases of rows with `past_32_bits`. Vast views of few elements are made here."""

from collections.abc import Iterator, Sequence
from itertools import islice, product

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.places import KEPT, Places
from tensor_conformance._check.plan import Plan
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._model.properties import writes_something
from tensor_conformance.layouts import Buffer, Family, Strided
from tensor_conformance.ops import Indexed
from tensor_conformance.ops._edges import at_nearest_rank
from tensor_conformance.ops._retyping import Retyping, goes
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._dense_cases import heavy_cases, light_cases
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._laying_out import aligned_for
from tensor_conformance.strategies._settings import FORM, INDEX_DTYPE, PLAIN, PROGRAM, Setting
from tensor_conformance.strategies._space import Space, without_bool
from tensor_conformance.strategies._variables import Kind
from tensor_conformance.strategies._vast_views import Way, limits_for, vast_views, with_view

# Short outer dims keep the span of a view small. Rows of whole vectors and odd ones take different kernels.
_SHAPES = ((2, 3, 16), (3, 2, 5), (2, 2, 3, 4), (2, 8), (2, 4, 2, 6))
_LONG_SHAPES = ((150, 5), (3, 150), (2, 150, 8), (150, 2, 3))  # for `Way.BLOCKS`
_MOST_ELEMENTS = 1 << 12  # of a tensor with a vast view
_FEW = 3
_MOST_SPAN = 5  # times its limit: the search for stray writes takes time for every page of a view
_SAMPLED_ONE_IN = 5  # a prime, so that the sample has each way and each limit
_ATTEMPTS = 12  # at a case that the op offers, that moves a far element, and that `where` admits


def large_cases(space: Space, is_sample: bool) -> Iterator[Case]:
    """For one of an op's kinds of layout. A sample has the cheap ones, and stands in for the boundaries' vast views."""
    if is_sample:
        yield from islice(sparse_cases(space), 0, None, _SAMPLED_ONE_IN)
    if _has_dense_cases(space):
        yield from light_cases(space)
        yield from () if is_sample else heavy_cases(space)


def first_light_cases(space: Space) -> Iterator[Case]:
    """The first may pass the limit in bytes alone, so they go on to one that passes it in elements."""
    cases = light_cases(space) if _has_dense_cases(space) else iter(())
    for first in islice(cases, 1):
        yield first
        if largest_tensor(first) <= 1 << 31:
            yield from islice((case for case in cases if largest_tensor(case) > 1 << 31), 1)


def _has_dense_cases(space: Space) -> bool:
    return bool(_declaring(space)) and space.kind == (Buffer.kind if _has_kind(space, Buffer.kind) else Strided.kind)


def sparse_cases(space: Space) -> Iterator[Case]:
    """One tensor at a time is a vast view: in each element width, past each limit, in each way."""
    settings = [s for s in _declaring(space) if Strided in s.row._all_layouts]
    choices = space.fixed_choices("past 32 bits")
    # The kind is that of the lead. An operand of a signature may be a view where the lead cannot.
    if space.kind == Strided.kind or not _has_kind(space, Strided.kind):
        for role in _roles(space):
            yield from _past_each_limit(space, choices, settings, role)
    else:  # a dense source and a view as destination may have a kernel of their own
        yield from _past_each_limit(space, choices, settings, -1, ways=[Way.SUM])


def _has_kind(space: Space, kind: str) -> bool:
    return any(layout.kind == kind for row in space.rows if row.past_32_bits for layout in row._layouts_of(space.op))


def _declaring(space: Space) -> list[Setting]:
    return [s for s in space.settings if s.row.past_32_bits and not s.raw and not s.empty]


def _roles(space: Space) -> list[int]:
    """Positions among a case's tensors: the first input, the second input or index tensor, and the last output.

    Each operand that has a name has its own arithmetic in the kernel.
    """
    if space.op_type._names_its_operands:
        roles = enumerate(space.op_type._declared_roles())
        return [at for at, role in roles if any(Strided in row._for(role).layouts for row in space.rows)]
    return [0, 1, -1] if space.usual_input_count > 1 else [0, -1]


def _past_each_limit(
    space: Space, choices: Choices, settings: Sequence[Setting], role: int, ways: Sequence[Way] = tuple(Way)
) -> Iterator[Case]:
    is_index = role == 1 and issubclass(space.op_type, Indexed)
    names = [name for s in settings for name in (s.row.index_dtypes if is_index else s.dtypes)]
    if role == -1 and issubclass(space.op_type, Retyping):
        names = [name for s in settings for name in s.features[FORM]]
    if space.op_type._names_its_operands:
        names = _own_dtypes(space, settings, role) or names
    for bits, way in product(sorted({TYPES[name].bits for name in names}), ways):
        dtypes = without_bool([name for name in dict.fromkeys(names) if TYPES[name].bits == bits])
        usable = [s for s in settings if s.row.negative_strides or way is not Way.BACKWARDS]
        if not usable:
            continue
        for limit in limits_for(TYPES[dtypes[0]]):
            for _ in range(_ATTEMPTS):
                shape = choices.pick(_LONG_SHAPES if way is Way.BLOCKS else _SHAPES)
                small = _small_case(space, choices, usable, shape, choices.pick(dtypes), role, is_index)
                position = _position_of(small, role) if small else None
                if small is None or position is None or small._type_of(small._tensors[position]).bits != bits:
                    continue  # a chain may convert
                if case := _made_vast(space, choices, small, position, way, limit):
                    yield case
                    break


def _own_dtypes(space: Space, settings: Sequence[Setting], role: int) -> list[str]:
    """Of an operand of a signature. It has none if it shares the case's."""
    declared = space.op_type._declared_roles()[role]
    if declared.is_indexing:
        return [name for setting in settings for name in setting.row.index_dtypes]
    return list(space.op_type._options[declared.dtype] if isinstance(declared.dtype, str) else declared.dtype or ())


def _position_of(case: Case, role: int) -> int | None:
    """None for an optional operand that the case lacks."""
    if not case.op._names_its_operands:
        return role % len(case._tensors) if role < len(case._tensors) else None
    declared = case.op._declared_roles()[role]
    return case._roles.index(declared) if declared in case._roles else None


def _small_case(
    space: Space, choices: Choices, settings: Sequence[Setting], shape: Shape, dtype: str, role: int, is_index: bool
) -> Case | None:
    """In which the tensor in that role has this dtype, as far as that can be asked for."""
    if space.op_type._names_its_operands:
        return _small_stated_case(space, choices, settings, shape, dtype, role)
    is_result = role == -1 and issubclass(space.op_type, Retyping)
    options = [s for s in settings if dtype in (s.features[FORM] if is_result else s.dtypes)]
    options = [s for s in settings if dtype in s.row.index_dtypes] if is_index else options
    if not options:
        return None
    setting, shape = _for_shape(choices, options, shape)
    features = space.draw_features(choices, setting, dtype) | {PROGRAM: PLAIN}
    if is_index:
        features[INDEX_DTYPE] = dtype
    if is_result:
        features[FORM] = dtype
    sources = [name for name in setting.dtypes if not is_result or goes(space.op_type, name, dtype)]
    own = choices.pick(without_bool(sources or setting.dtypes)) if is_index or is_result else dtype
    return space.build(choices, setting, shape, dtype=own, inputs=space.usual_input_count, features=features)


def _small_stated_case(
    space: Space, choices: Choices, settings: Sequence[Setting], shape: Shape, dtype: str, role: int
) -> Case | None:
    declared, has_its_own = space.op_type._declared_roles()[role], bool(_own_dtypes(space, settings, role))
    options = [s for s in settings if has_its_own or dtype in s.dtypes]
    if not options:
        return None
    setting, shape = _for_shape(choices, options, shape)
    case = space.build(choices, setting, shape, dtype=None if has_its_own else dtype)
    case = case and assign(case, variables.unmarked(case))
    if case and largest_tensor(case) > _MOST_ELEMENTS:  # as static sizes may make it
        case = assign(case, variables.capped(case, _FEW))
    if case is None or not has_its_own or (position := _position_of(case, role)) is None:
        return case
    variable = (
        variables.argument(declared.dtype) if isinstance(declared.dtype, str) else variables.of(position, Kind.DTYPE)
    )
    return assign(case, {variable: dtype})


def _for_shape(choices: Choices, settings: Sequence[Setting], shape: Shape) -> tuple[Setting, Shape]:
    """A setting of the nearest rank, mostly with one family of layouts on both sides, and the shape at that rank."""
    shape = at_nearest_rank(shape, sorted({s.rank for s in settings}))
    options = [s for s in settings if s.rank == len(shape)]
    plain = [s for s in options if s.target in (s.source, Family(Buffer()))]
    return choices.pick(plain or options), shape


def _made_vast(space: Space, choices: Choices, small: Case, position: int, way: Way, limit: int) -> Case | None:
    if largest_tensor(small) > _MOST_ELEMENTS or (index := _farthest_used(small, position)) is None:
        return None
    spec = small._tensors[position]
    views = [v for v in vast_views(spec, way, limit, index) if v.storage_size(spec.shape) < _MOST_SPAN * limit]
    if not views:
        return None
    # A `where` may want like operands, such as two caches, to have the same strides.
    alike = [at for at, other in enumerate(small._tensors) if other.shape == spec.shape and at != position]
    companies = [[], alike] if alike and small.op._names_its_operands else [[]]
    for company, view in product(companies, dict.fromkeys([choices.pick(views[:2]), *views])):
        case = with_view(small, position, view)
        for other in company:
            case = case and (with_view(case, other, view) or case)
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
