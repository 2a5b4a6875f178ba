"""Shrinks a case with vast views to the lowest limit, and the plainest way past it, at which it still fails."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from tensor_conformance._basics.dtypes import PLAINEST_DTYPES
from tensor_conformance._diagnose.plainness import Edit, applied, capping, setting
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import is_vast_view
from tensor_conformance.layouts import Strided
from tensor_conformance.strategies._edits import with_dims
from tensor_conformance.strategies._variables import DTYPE, extents, integer_arguments
from tensor_conformance.strategies._vast_views import Way, limits_for, vast_views, with_view, without_vast_views


def vast_reductions(case: Case) -> Iterator[Edit]:
    """An ordinary edit would bring an offset back under its limit, so each is followed by a new view."""
    positions = [n for n, spec in enumerate(case._tensors) if is_vast_view(case, spec) and spec.same_as is None]
    if not positions:
        return
    yield without_vast_views
    rank = len(case._lead.shape)
    smaller: list[Edit] = [
        *map(capping, (1, 2)),
        *(partial(with_dims, dims=[d for d in range(rank) if d != dim]) for dim in range(rank)),
        *(
            setting({number: least}, fit=True)
            for number in extents(case) or integer_arguments(case.op)
            for least in (1, 2)
        ),
        setting({DTYPE: PLAINEST_DTYPES[0]}),
        lambda same: same,
    ]
    near = without_vast_views(case)
    for edit, position in product(smaller, positions) if near else ():
        edited = near and applied(edit, near)
        if edited is None or position >= len(edited._tensors):
            continue
        spec = edited._tensors[position]
        for limit, way in product(limits_for(edited._type_of(spec)), Way):
            for view in vast_views(spec, way, limit):
                yield partial(_edited_with_view, edit=edit, position=position, view=view)


def _edited_with_view(case: Case, edit: Edit, position: int, view: Strided) -> Case | None:
    near = without_vast_views(case)
    edited = near and edit(near)
    return edited and with_view(edited, position, view)
