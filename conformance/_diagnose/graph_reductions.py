"""What shrinking tries on a chain or a graph: fewer nodes first, and then what it tries on any op, node by node."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from tensor_conformance._diagnose.plainness import Edit, applied, setting
from tensor_conformance._model.case import Case
from tensor_conformance.ops import Clone
from tensor_conformance.strategies._edits import with_inputs, with_op
from tensor_conformance.strategies._parts import Part, Parts
from tensor_conformance.strategies._variables import shaped


def fewer_nodes(case: Case) -> Iterator[Edit]:
    whole = Parts.of(case)
    return _as_edits(chain((parts.joined() for parts in _cut(whole)), _bypassed(whole), _untangled(whole)))


def edits_of_nodes(case: Case, reductions: Callable[[Case], Iterator[Edit]]) -> Iterator[Edit]:
    whole = Parts.of(case)
    # Extents that are equal may have to stay so, in inputs that meet only further on.
    for length in sorted({length for shape in case._shapes for length in shape if length > 1}, reverse=True):
        for less in dict.fromkeys((1, 2, length // 2, length - 1)):
            yield setting(shaped(tuple(less if n == length else n for n in shape) for shape in case._shapes))
    for position, part in enumerate(whole.parts):
        as_clone: Edit = partial(with_op, op=Clone())
        for edited in filter(None, (applied(edit, part.case) for edit in chain([as_clone], reductions(part.case)))):
            if (edited.op, edited.inputs) != (part.case.op, part.case.inputs):
                yield from _as_edits(whole.with_case(position, edited))


def _cut(whole: Parts) -> Iterator[Parts]:
    """Down to one node, to two neighbours, to what one output needs, or by one node."""
    positions = range(len(whole.parts))
    yield from (whole.only(kept) for kept in (*zip(positions, strict=True), *whole.joints))
    for output in whole.outputs:
        yield replace(whole, outputs=(output,))
        yield replace(whole, outputs=tuple(value for value in whole.outputs if value != output))
    for position in positions:
        yield from (
            whole.only(kept) for kept in (positions[position:], positions[:position], {*positions} - {position})
        )


def _bypassed(whole: Parts) -> Iterator[Case]:
    """With a run of nodes left out, the longest first. Those after it get what it got."""
    sources: dict[int, tuple[int, ...]] = {}  # of each value, the furthest first
    for part in whole.parts:
        earlier = [source for value in part.data for source in (*sources.get(value, ()), value)]
        sources |= dict.fromkeys(part.node.outputs, tuple(dict.fromkeys(earlier)))
    shapes = whole.whole.dataflow.shapes
    for value in reversed(sources):
        for source in sources[value]:
            yield from whole.with_value(value, source).following({source: shapes[source]})


def _untangled(whole: Parts) -> Iterator[Case | None]:
    """One operand becomes an input of its own, or is left out of a list."""
    new = next(whole.new_values())
    for position, (node, case) in enumerate(whole.parts):
        for at in range(len(node.inputs)):
            inputs = (*node.inputs[:at], new, *node.inputs[at + 1 :])
            yield whole.with_part(position, Part(replace(node, inputs=inputs), case)).joined()
            kept = [other for other in range(len(inputs)) if other != at]
            if len(kept) in case.op.input_counts and (fewer := with_inputs(case, kept)):
                part = Part(replace(node, inputs=tuple(inputs[other] for other in kept)), fewer)
                yield from whole.with_part(position, part).following({})


def _as_edits(cases: Iterable[Case | None]) -> Iterator[Edit]:
    return (partial(_instead, edited) for edited in cases if edited)


def _instead(edited: Case, case: Case) -> Case:
    return edited
