"""Edits of one tensor's strides or base offset."""

from functools import partial

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import Shape, swapped, with_extent
from tensor_conformance._basics.sizes import elements_in, rounded_up
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance.layouts import Buffer, Strided
from tensor_conformance.layouts._views import dense_strides
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._neighbours import numbers
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import Kind, of


def one_view(choices: Choices, space: Space, case: Case) -> Case | None:
    specs = case._tensors
    views = [(position, view) for position, spec in enumerate(specs) if (view := _as_view(spec))]
    if not views:
        return None
    position, view = choices.pick(views)
    spec = specs[position]
    group = elements_in(choices.pick(numbers.BYTE_GROUPS), case._type_of(spec).name)
    if not spec.shape or choices.one_in(4):
        view = _moved(choices, view, spec.shape, group)
    elif choices.one_in(8):
        view = choices.pick(views)[1]  # tensors that are laid out alike
    else:
        view = _restrided(choices, case, view, spec.shape, group)
    return assign(case, {of(position, Kind.LAYOUT): view})


def _as_view(spec: TensorSpec) -> Strided | None:
    """A plain buffer is one too, and can gain a pitch or an offset with its elements in the same order."""
    if spec.same_as is not None or spec.allocated != spec.shape:
        return None
    if spec.layout == Buffer():
        return Strided(dense_strides(spec.shape))
    return spec.layout if isinstance(spec.layout, Strided) else None


def _moved(choices: Choices, view: Strided, shape: Shape, group: int) -> Strided:
    """To the start of storage, or to an address on or beside a multiple of the group."""
    least = view._at_the_start(shape).offset
    aligned = numbers.on_or_beside(choices, rounded_up(least + 1, group))
    return Strided(view.strides, choices.pick((least, aligned)))


def _restrided(choices: Choices, case: Case, view: Strided, shape: Shape, group: int) -> Strided:
    nesting, other = view._nesting(shape), choices.below(len(shape))
    dim = choices.pick([*nesting.order, *list(nesting.order[1:2]) * len(shape)])  # often the one from row to row
    stride = abs(view.strides[dim])
    span = stride - nesting.gaps[dim]  # of the dims inside it
    with_stride = partial(view._with_stride, shape, dim)
    match choices.pick(("dense", "unit", "no gaps", "order", "pitch", "pitch", "stepped", "any", "tied")):
        case "dense":
            return view._dense(shape)
        case "unit":
            return view._with_unit_stride(shape)
        case "no gaps":
            return choices.pick((with_stride(span), nesting._replace(gaps=[0] * len(shape)).strided(shape)))
        case "order":
            return nesting._replace(order=swapped(nesting.order, dim, other)).strided(shape)
        case "pitch":
            return with_stride(rounded_up(span + choices.below(2), group))
        case "stepped":
            return with_stride(span * choices.between(2, 4))
        case "any":
            return with_stride(numbers.in_place_of(choices, case, stride))
    return Strided(with_extent(view.strides, dim, choices.pick((0, view.strides[other]))), view.offset)
