"""A chain or a graph taken apart into a case for each node, so that any edit of a case can be made to a node.

A value that no part makes is an input. So leaving a part out is enough to cut a graph there.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count, islice
from typing import NamedTuple, Self

import numpy as np

from tensor_conformance._basics.fields import Shape, swapped
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.nodes import node_cases
from tensor_conformance._model.operands import holding
from tensor_conformance.layouts import Buffer
from tensor_conformance.ops import Node
from tensor_conformance.ops._dataflow import resized_like
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies._edits import assign, or_none, reshaped, with_dims, with_tensors
from tensor_conformance.strategies._variables import argument, shaped

_WAYS = 4  # in which the other nodes may follow an edit of one


class Part(NamedTuple):
    node: Node  # for its values. The op that counts is the case's
    case: Case

    @property
    def shapes(self) -> list[Shape]:
        """Of what it reads."""
        return [spec.shape for spec in self.case._tensors[: len(self.node.reads)]]

    @property
    def data(self) -> list[int]:
        """The values that it reads, but for indices, scales and the like."""
        pairs = zip(self.node.reads, self.case._roles, strict=False)
        return [value for value, role in pairs if role.takes_any_data]


@dataclass(frozen=True)
class Parts:
    whole: Case  # whose tensors the new ones take after
    parts: tuple[Part, ...]
    outputs: tuple[int, ...]

    @classmethod
    def of(cls, case: Case) -> Self:
        return cls(case, tuple(map(Part, case.dataflow.nodes, node_cases(case))), case.dataflow.outputs)

    @property
    def joints(self) -> list[tuple[int, int]]:
        """The positions of each two parts of which the second reads a result of the first."""
        pairs = combinations(enumerate(self.parts), 2)
        return [(a, b) for (a, first), (b, second) in pairs if set(first.node.outputs) & set(second.node.reads)]

    def new_values(self) -> Iterator[int]:
        return count(1 + max(max(*part.node.reads, *part.node.outputs) for part in self.parts))

    def only(self, positions: Collection[int]) -> Self:
        """What these made for the others become outputs, where they would have no other use."""
        parts = tuple(part for position, part in enumerate(self.parts) if position in positions)
        used = {*self.outputs, *(value for part in parts for value in part.node.reads)}
        was_read = {value for part in self.parts for value in part.node.reads}
        ends = (part.node.outputs for part in parts if used.isdisjoint(part.node.outputs))
        return replace(self, parts=parts, outputs=(*self.outputs, *(v for end in ends for v in end if v in was_read)))

    def with_part(self, position: int, part: Part) -> Self:
        return replace(self, parts=(*self.parts[:position], part, *self.parts[position + 1 :]))

    def with_value(self, old: int, new: int) -> Self:
        """Whatever read the old one reads the new one, which is also an output in its place."""
        parts = (Part(replace(node._renamed({old: new}), outputs=node.outputs), case) for node, case in self.parts)
        outputs = dict.fromkeys(new if value == old else value for value in self.outputs)
        return replace(self, parts=tuple(parts), outputs=tuple(outputs))

    def with_case(self, position: int, edited: Case) -> Iterator[Case]:
        """The whole with another case for one node, in each way in which the others can follow."""
        node, old = self.parts[position]
        if len(edited.inputs) != len(node.inputs) or edited.dtype != old.dtype:
            return iter(())
        results = tuple(islice((*node.outputs, *islice(self.new_values(), len(edited.outputs))), len(edited.outputs)))
        part = Part(replace(node, outputs=results), edited)
        shapes = dict(zip(node.reads, part.shapes, strict=True))
        return self.with_part(position, part).following(shapes)

    def following(self, shapes: Mapping[int, Shape]) -> Iterator[Case]:
        """The whole, in which these values have these shapes and each node is fitted to what it then gets."""
        fitted = (replace(self, parts=parts) for parts in islice(_following(self.parts, shapes), _WAYS))
        return filter(None, (parts.joined() for parts in fitted))

    def joined(self, kind: type[Composite] | None = None) -> Case | None:
        """None if they make no case, or none of that kind."""
        return or_none(self.whole, lambda: self._joined(kind or type(self.whole.op)))  # type: ignore[arg-type]

    def _joined(self, kind: type[Composite]) -> Case | None:
        specs, dtypes = dict[int, TensorSpec](), dict[int, str | None]()
        for node, case in self.parts:
            operands = list(case._operands.each())  # a destination is read from where the output is
            made = zip(node.outputs, operands[len(node.inputs) :], strict=False)
            for value, (role, spec) in *zip(node.reads, operands, strict=False), *made:
                specs.setdefault(value, spec)
                dtypes.setdefault(value, None if role.is_listed else case._type_of(spec).name)
        made_values = {value for node, _ in self.parts for value in node.outputs}
        outputs = [value for value in self.outputs if value in made_values]
        first = min(value for part in self.parts for value in part.data)
        nodes = [replace(node, op=case.op) for node, case in self.parts]
        op, inputs = kind._wired(nodes, outputs, dtypes, first)
        tensors = [self._laid_out(value, specs[value], is_input=value in inputs) for value in (*inputs, *outputs)]
        return with_tensors(self.whole, op, dtypes[inputs[0]], tensors, len(inputs))

    def _laid_out(self, value: int, spec: TensorSpec, *, is_input: bool) -> TensorSpec:
        """As it was if it was a tensor of the whole, and otherwise as the first on its side, where that can be."""
        whole, flow = self.whole, self.whole.dataflow
        olds = dict(
            zip(flow.inputs, whole.inputs, strict=True) if is_input else zip(flow.outputs, whole.outputs, strict=True)
        )
        first = whole._lead if is_input else whole.outputs[0]
        old = olds.get(value) or TensorSpec(first.shape, first.layout)
        if len(spec.shape) not in old.layout.ranks:
            old = TensorSpec(spec.shape, Buffer())
        new = replace(old if old.shape == spec.shape else reshaped(old, spec.shape), dtype=spec.dtype, values=None)
        return new if spec.values is None else holding(new, np.reshape(spec.values, spec.shape))


def on_inputs(case: Case, shapes: Sequence[Shape]) -> Case | None:
    """With inputs of these shapes, or else with the first that is new, and the others following it."""
    changed = [(at, shape) for at, shape in enumerate(shapes) if shape != case.inputs[at].shape]
    parts = Parts.of(case)
    return next(parts.following(dict(changed)), None) or next(parts.following(dict(changed[:1])), None)


def with_node(case: Case, position: int, edited: Case | None) -> Case | None:
    return edited and next(Parts.of(case).with_case(position, edited), None)


def _following(parts: Sequence[Part], shapes: Mapping[int, Shape]) -> Iterator[tuple[Part, ...]]:
    if not parts:
        yield ()
        return
    node = parts[0].node
    for part in _on_shapes(parts[0], {at: shapes[value] for at, value in enumerate(node.reads) if value in shapes}):
        pairs = (
            *zip(node.reads, part.shapes, strict=True),
            *zip(node.outputs, (spec.shape for spec in part.case.outputs), strict=False),
        )
        known = dict(shapes)
        if len(part.case.outputs) == len(node.outputs) and all(
            known.setdefault(v, shape) == shape for v, shape in pairs
        ):
            yield from ((part, *rest) for rest in _following(parts[1:], known))


def _on_shapes(part: Part, shapes: Mapping[int, Shape]) -> Iterator[Part]:
    """Like it, for operands of these shapes by their positions, which may have lost, gained or swapped dims."""
    changed = [at for at, shape in shapes.items() if shape != part.shapes[at]]
    if not changed:
        yield part
        return
    case, old, new = part.case, part.shapes[changed[0]], shapes[changed[0]]
    dims = list(range(len(old)))
    orders = [[*dims[:dim], *dims[dim + 1 :]] for dim in dims] + [
        swapped(dims, *pair) for pair in combinations(dims, 2)
    ]
    ways = [with_dims(case, order) for order in orders if tuple(old[dim] for dim in order) == new]
    if len(new) == len(old) + 1 > 1:
        added = [dim for dim in range(len(new)) if new[:dim] + new[dim + 1 :] == old]
        ways += (with_dims(case, [*dims[:dim], min(dim, dims[-1]), *dims[dim:]], {dim: new[dim]}) for dim in added)
    others = [shapes.get(at, _like(shape, old, new)) for at, shape in enumerate(case._shapes)]
    unchanged = [shapes.get(at, shape) for at, shape in enumerate(case._shapes)]
    ways += (assign(case, shaped(inputs), fit=True) for inputs in dict.fromkeys(map(tuple, (others, unchanged))))
    ways += (_in_step(case, field, others) for field in case.op.per_dim_fields if len(new) == len(old))
    yield from (Part(part.node, way) for way in dict.fromkeys(ways) if way)


def _like(shape: Shape, old: Shape, new: Shape) -> Shape:
    """What becomes of another operand's shape, whose dims are lined up with those of `old` from the end."""
    if len(new) == len(old):
        return resized_like(shape, old, new)
    lost = [dim - len(old) for dim in range(len(old)) if old[:dim] + old[dim + 1 :] == new]
    if lost:
        return tuple(extent for dim, extent in enumerate(shape, -len(shape)) if dim != lost[0])
    return new if shape == old else shape


def _in_step(case: Case, field: str, shapes: Sequence[Shape]) -> Case | None:
    """On these inputs, with one argument changed by as much as each extent, so that a slice keeps its margins."""
    values, old = getattr(case.op, field), case._lead.shape
    if not len(values) == len(shapes[0]) == len(old):
        return None
    moved = (value and value + new - before for value, new, before in zip(values, shapes[0], old, strict=True))
    return assign(case, {argument(field): tuple(moved), **shaped(shapes)})
