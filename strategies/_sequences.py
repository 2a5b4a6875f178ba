"""Sequences for one live backend, which find what it wrongly keeps from one call to the next."""

from collections.abc import Iterator
from itertools import product

from tensor_conformance._case import Case, Steps, TensorSpec
from tensor_conformance._fields import Shape
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._families import Family
from tensor_conformance.strategies._source import Fixed, Source
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._twins import EDITS, twin_of

# Weak hashes of a shape. Of the first shapes, two differ by (1, -k) for every k up to 143, so they collide under any
# linear hash with such a multiplier. Of the others, two collide under the usual mix of xor and a shift by six.
_COLLIDING = [
    *((2, 12 * i + 1) for i in range(1, 13)),
    *((3, j) for j in range(5, 14)),
    *product((1, 2, 3, 4), (1, 2, 3, 4, 64, 66, 68)),
]


def sequence(source: Source, space: Space) -> Steps:
    """Twins or resizes of any case. Empty where the rows admit nothing of what was drawn."""
    case = space.draw(source, extents.SMALL)
    if case is None or not space.admits(case):
        return ()
    # Trying edits takes many choices, which Hypothesis would spend its time varying.
    choices = Fixed(source.below(1 << 18))
    return (source.one_in(3) and _resizes(choices, space, case)) or (case, case, *_twins(choices, space, case))


def fixed_sequences(source: Source, space: Space) -> Iterator[Steps]:
    """For each variant of the layout, whatever the seed. The most telling ones come first."""
    for turn, shape in enumerate([(2, 5, 3, 6), (5, 2, 3), (3, 5)]):
        for family in space.sources:
            case = _plain_case(source, space, family, shape)
            if case and turn == 0:
                # The case comes back before each twin, for a backend that remembers only its last call.
                yield case, *(step for twin in _twins(source, space, case) for step in (case, twin))
            if case and (resizes := _resizes(source, space, case)):
                yield resizes


def colliding_shapes(source: Source, space: Space) -> Steps:
    """One op with the same arguments on many shapes."""
    case = _plain_case(source, space, space.sources[0], (2, 3))
    if case is None or len(case.inputs[0].shape) < 2:
        return ()
    steps = [edits.rebuilt(case, shapes=[(*s[:-2], *inner) for s in case._shapes], fit=False) for inner in _COLLIDING]
    return tuple(step for step in steps if step and space.admits(step))


def _plain_case(source: Source, space: Space, family: Family, shape: Shape) -> Case | None:
    shape = space.at_nearest_rank(family, shape)
    setting = space.choose(source, family, len(shape), target=family)
    dtype = source.pick([name for name in setting.dtypes if name != "bool"] or setting.dtypes)
    built = (space.build(source, setting, shape, dtype=dtype, inputs=space.input_counts[:2][-1]) for _ in range(8))
    return next((case for case in built if case and case._elements() < 1000 and space.admits(case)), None)


def _twins(source: Source, space: Space, case: Case) -> list[Case]:
    return [twin for edit in EDITS if (twin := twin_of(source, space, case, edit))]


def _resizes(source: Source, space: Space, case: Case) -> Steps:
    """The case, then with each dim smaller in turn, then the case again: all in the same allocations."""
    if not any(row.dynamic_shapes for row in space.rows) or any(spec.layout._has_gaps for spec in case._tensors):
        return ()
    shape = case.inputs[0].shape
    smaller = [edits.resized(case, dim, 1 + source.below(n // 2)) for dim, n in enumerate(shape) if n > 1]
    ranks = [len(spec.shape) for spec in case._tensors]
    steps = [case, *(step for step in smaller[-4:] if step and [len(s.shape) for s in step._tensors] == ranks), case]
    by_tensor = zip(*(step._tensors for step in steps), strict=True)
    allocated = [tuple(map(max, zip(*(spec.shape for spec in specs), strict=True))) for specs in by_tensor]

    def dynamic(step: Case) -> Case:
        specs = [TensorSpec(s.shape, s.layout, full) for s, full in zip(step._tensors, allocated, strict=True)]
        return edits.assembled(step.op, step.dtype, specs, len(step.inputs))

    admitted = tuple(filter(space.admits, map(dynamic, steps)))
    return admitted if len(set(admitted)) > 1 else ()
