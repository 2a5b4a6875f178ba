"""The calls that a backend may make for a chain or a graph. One that fails alone accounts for the whole."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product, starmap
from operator import add

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance.layouts import Strided
from tensor_conformance.layouts._views import dense_strides
from tensor_conformance.ops import Chain, Clone, Expand, Flip, Graph, Op, Pad, Permute, Reshape, Slice, Transpose
from tensor_conformance.ops._arithmetic import Arithmetic
from tensor_conformance.ops._links import Composite
from tensor_conformance.ops._roles import Role
from tensor_conformance.ops._steered import description_of
from tensor_conformance.strategies._edits import assign, or_none, reshaped
from tensor_conformance.strategies._parts import Parts
from tensor_conformance.strategies._variables import Kind, allocated, laid_out, of

_CACHED = 4  # known failures and triggers each ask
_VIEWS = Permute, Transpose, Slice, Flip, Expand  # which a runtime may do without moving anything


@lru_cache(_CACHED)
def parts_alone(case: Case) -> list[Case]:
    """None for a case of one op.

    First come each node, and each op that neighbours fuse into: in the layouts of the whole where they can hold it, and
    in plain buffers. Where the nodes before one need move nothing, there is also that node on the view that they leave.
    Last come each two neighbours of a graph.
    """
    if not isinstance(case.op, Composite):
        return []
    whole = Parts.of(case)
    singles = [part.case for part in whole.parts if not isinstance(part.case.op, Arithmetic)]
    singles += (fused for part in whole.parts for fused in _fused(whole, part.case, part.node.outputs[0]))
    sides = list(product((case._lead, None), (case.outputs[0], None)))
    ways = [_laid_out_like(single, *side) for single in singles for side in sides]
    pairs = (
        [whole.only(joint).joined(kind) for joint in whole.joints for kind in (Chain, Graph)]
        if case.op._branches
        else []
    )
    return [part for part in dict.fromkeys([*ways, *_on_views(whole), *pairs]) if part and part != case]


def _fused(whole: Parts, first: Case, result: int) -> Iterator[Case]:
    """Each run of neighbours, from `first` on, that one op can stand for. A copy between them is left out."""
    for node, case in (part for part in whole.parts if part.node.reads == (result,)):
        if type(case.op) is Clone:
            yield from _fused(whole, first, node.outputs[0])
        elif op := _as_one(first, case):
            yield (both := Case(op, first.dtype, [TensorSpec(first._lead.shape)], knobs=first.knobs))
            yield from _fused(whole, both, node.outputs[0])


def _as_one(first: Case, second: Case) -> Op | None:
    one, other = (case.op.normalized(case._shapes) for case in (first, second))
    match one, other:
        case Permute() | Transpose(), Permute() | Transpose():
            dims, later = (description_of(case.op, case._shapes).permutation or () for case in (first, second))
            return Permute(tuple(dims[dim] for dim in later))
        case Reshape(), Reshape():
            return other
        case Slice(), Slice():
            cuts = zip(first._lead.shape, one._slices(), other._slices(), strict=True)
            picked = [range(extent)[outer][inner] or range(0) for extent, outer, inner in cuts]
            stops = tuple(indices.stop if indices.stop >= 0 else None for indices in picked)
            fused = Slice(tuple(indices.start for indices in picked), stops, tuple(indices.step for indices in picked))
            return fused.normalized(first._shapes)
        case Pad(mode="constant"), Pad(mode="constant") if one.value == other.value:
            before, after = map(add, one.before, other.before), map(add, one.after, other.after)
            return Pad(tuple(before), tuple(after), one.value)
    return None


def _on_views(whole: Parts) -> Iterator[Case | None]:
    start = np.empty(1, np.uint8)  # only addresses are worked out, and no element is read
    views: dict[int, Strided] = {}  # by value
    for number, spec in enumerate(whole.whole.inputs):
        if strides := strides_of(spec.shape, spec.layout):
            views[number] = Strided(strides, spec.layout.offset if isinstance(spec.layout, Strided) else 0)
    for node, case in whole.parts:
        given = {at: views[value] for at, value in enumerate(node.inputs) if value in views}
        if not isinstance(case.op, Arithmetic) and any(node.inputs[at] >= len(whole.whole.inputs) for at in given):
            yield assign(case, {of(at, Kind.LAYOUT): view for at, view in given.items()})
        if type(case.op) in _VIEWS and (result := case.outputs[0].shape) and 0 not in result:
            before = given.get(0) or Strided(dense_strides(case._lead.shape))
            (view,) = case.op.reference([as_strided(start, case._lead.shape, before.strides)])
            views[node.outputs[0]] = Strided(view.strides, before.offset + view.ctypes.data - start.ctypes.data)


def _laid_out_like(case: Case, source: TensorSpec | None, target: TensorSpec | None) -> Case | None:
    """With its data like the source, and its outputs like the target. None leaves a side as it is."""

    def like(role: Role, own: TensorSpec) -> TensorSpec:
        model = None if role.is_beside else target if role.is_written else source
        if model is None or model.shape == own.shape:
            return model or own
        return reshaped(replace(model, allocated=model.shape), own.shape)

    def edited() -> Case | None:
        specs = list(starmap(like, case._operands.each()))
        return assign(case, {**laid_out(spec.layout for spec in specs), **allocated(spec.allocated for spec in specs)})

    return or_none(case, edited)
