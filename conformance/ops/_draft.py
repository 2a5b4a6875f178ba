"""Draws a chain or a graph node by node, each for the shape and the dtype of a value that is there already."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import BY_DTYPE, TYPES
from tensor_conformance._basics.fields import MAX_RANK, Shape
from tensor_conformance._basics.sizes import LARGE_ELEMENTS
from tensor_conformance.ops._arithmetic import ARITHMETIC, Arithmetic
from tensor_conformance.ops._base import Call, Op, with_values
from tensor_conformance.ops._dataflow import Node, resized_like
from tensor_conformance.ops._exact import only_moves
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._from_arguments import strategy_for
from tensor_conformance.ops._links import Composite, dtypes_after, has_destination, own_dtypes, shapes_after
from tensor_conformance.ops._retyping import Retyping
from tensor_conformance.ops._roles import Role
from tensor_conformance.ops._steered import suited
from tensor_conformance.ops._undoing import lookalike, undoing
from tensor_conformance.ops.clone import Clone

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

Draw = Callable[[Choices, type[Op], Frame], Call | None]

_ATTEMPTS = 12  # at the whole, and at each node: the op that is picked may have no case for the shape in hand
_MOST_GROWTH, _ALWAYS_SMALL = 2, 4096  # a value may be so many times the first, or have this many elements
_COUNTED_LINKS = 2  # a rank that only more nodes can reach is not asked for
_INPUT_COUNTS = (2, 2, 2, 3, 3, 4, 1)  # of an op that takes a list


class Others(Enum):
    """Where a node's further operands come from."""

    NEW = auto()  # inputs of their own
    REUSED = auto()  # values that are there already, as in a residual connection
    ALIKE = auto()  # twins of the node before it, which an optimiser would like to move behind it as one


def link_types(kind: type[Composite], row: Supports | None) -> list[type[Op]]:
    """The row's ops that can be among its links."""
    from tensor_conformance.ops import _BUILT_IN, _DEFAULT  # complete only once this module has been imported

    declared = row._node_types.values() if row else [*(_BUILT_IN[name] for name in _DEFAULT), *ARITHMETIC.values()]
    links = [op for op in declared if not issubclass(op, Composite) and kind._can_link(op)]
    return [op for op in links if not (row and issubclass(op, Retyping)) or op.forms_in(row)]  # or it has no case


def reachable_ranks(kind: type[Composite], row: Supports, rank: int, raw: bool, empty: bool) -> list[int]:
    """Of the first output."""
    op_types, ranks = link_types(kind, row), {rank}
    if raw and not any(op.output_ranks(rank, True, False) for op in op_types):
        return []
    for _ in range(_COUNTED_LINKS):
        ranks = {after for before in ranks for op in op_types for after in op.output_ranks(before, False, empty)}
        ranks &= set(row._ranks)
    return sorted(ranks)


def any_links(kind: type[Composite], choices: Choices, frame: Frame, length: int) -> Call | None:
    op_types = link_types(kind, frame.row)
    op_types += [op for op in op_types if joins(op) or issubclass(op, Arithmetic)]  # which no chain has
    for _ in range(_ATTEMPTS if op_types else 0):
        branch, draft = choices._branch(), Draft(kind, frame)
        for _ in range(_ATTEMPTS * length):
            is_last, others = len(draft.nodes) >= length - 1, Others.NEW
            if kind._branches and draft.nodes:
                others = branch.pick(list(Others))
                draft.go_on_from(branch.pick(draft.data) if branch.one_in(4) else draft.latest, keep=branch.one_in(5))
            if draft.nodes and branch.one_in(4):
                draft.add_undoing(branch, branch.below(len(draft.nodes)), exactly=branch.one_in(2), is_last=is_last)
            else:
                draft.add(branch, branch.pick(op_types), others, is_last=is_last)
            if len(draft.nodes) >= length:
                if call := draft.finished(branch):
                    return call
                break
    return None


def joins(op_type: type[Op]) -> bool:
    """Whether it may take the data of several tensors."""
    return _takes_a_list(op_type) or sum(r.is_read and r.takes_any_data for r in op_type._declared_roles()) > 1


def _takes_a_list(op_type: type[Op]) -> bool:
    return len(op_type.input_counts) > 1 and op_type._input_roles[-1].takes_any_data


def as_it_draws(choices: Choices, op_type: type[Op], frame: Frame) -> Call | None:
    return op_type.draw(choices, frame)


@dataclass
class Draft:
    """Each new node reads the `latest` value. Where one cannot be added, the draft stays as it was."""

    kind: type[Composite]
    frame: Frame
    nodes: list[Node] = field(default_factory=list)
    latest: int = 0
    # Of each value, in the order in which they came. Indices and the like have no dtype yet.
    shapes: list[Shape] = field(default_factory=list)
    dtypes: list[str | None] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)  # as outputs, though later nodes read them
    data: list[int] = field(default_factory=list)  # that any node may read

    def go_on_from(self, value: int, *, keep: bool = False) -> None:
        self.latest = value
        self.kept += [value] * keep

    def add(
        self, choices: Choices, op_type: type[Op], others: Others, *, is_last: bool, draw: Draw = as_it_draws
    ) -> bool:
        is_first = not self.nodes
        shape = self.frame.shape if is_first else self.shapes[self.latest]
        if not is_first and 0 in shape and not op_type.takes_any_arguments:  # it cannot be drawn full and then fitted
            op = choices.example(strategy_for(op_type, shape))
            call = op and (op, op.input_shapes(shape))
        else:
            frame = self._frame_for(choices, op_type, shape, is_last)
            call = draw(choices, op_type, frame) if frame.output_ranks else None
            if call and _takes_a_list(op_type):
                call = call[0], choices.some(call[1], len(call[1]))
            if call and not is_first and shape not in call[1]:
                call = _fitted(call, shape)
        return bool(call and self._append(choices, *call, others=others, is_last=is_last))

    def add_undoing(self, choices: Choices, position: int, *, exactly: bool, is_last: bool) -> bool:
        """What would take back the node at this position, or something very like that."""
        node = self.nodes[position]
        shapes, dtype = [self.shapes[value] for value in node.inputs], self.dtypes[node.inputs[0]]
        op = dtype and undoing(choices, node.op.normalized(shapes), shapes, TYPES[dtype].dtype, exactly=exactly)
        if not op or not self.kind._can_link(type(op)) or (self.frame.row and not self.frame.row._has_op(op)):
            return False
        # Pieces are joined again, with the latest value in the place of the one that has been worked on.
        read = [value for later in self.nodes[position + 1 :] for value in later.reads]
        worked_on = next((value for value in node.outputs if value in (*read, self.latest)), node.outputs[0])
        pieces = [self.latest if value == worked_on else value for value in node.outputs]
        pieces = pieces if exactly or not pieces[1:] else choices.some(pieces, len(pieces))
        return self._join(choices, op, pieces, is_last)

    @property
    def is_busy(self) -> bool:
        """Whether every node does something."""
        return all(does_something(node.op, [self.shapes[value] for value in node.inputs]) for node in self.nodes)

    def finished(self, choices: Choices) -> Call | None:
        """None if it is not what the frame asks for."""
        outputs = self._outputs(choices)
        if len(self.shapes[outputs[0]]) not in self.frame.output_ranks:
            return None
        nodes = self.kind._with_safe_values(self.nodes)
        try:
            op, inputs = self.kind._wired(nodes, outputs, self.dtypes, first=0)
            op._require_fit(BY_DTYPE[self.frame.dtype])
        except ValueError:
            return None
        shapes = [self.shapes[value] for value in inputs]
        is_empty = any(0 in self.shapes[value] for value in (*inputs, *outputs))
        return (op, shapes) if (op.is_raw(shapes), is_empty) == (self.frame.raw, self.frame.empty) else None

    def _outputs(self, choices: Choices) -> list[int]:
        """All that no node reads, but now and then for some of a node's several results."""
        read = {value for node in self.nodes for value in node.reads}
        outputs = []
        for node in self.nodes:
            ends = [value for value in node.outputs if value not in read or value in self.kept]
            if node.outputs[1:] and ends and choices.one_in(3):
                ends = choices.some(ends, choices.between(int(len(ends) == len(node.outputs)), len(ends)))
            outputs += ends
        outputs = choices.some(outputs, len(outputs))
        return sorted(outputs, key=lambda value: len(self.shapes[value]) not in self.frame.output_ranks)

    def _frame_for(self, choices: Choices, op_type: type[Op], shape: Shape, is_last: bool) -> Frame:
        whole, rank, counts = self.frame, len(shape), op_type.input_counts
        # Of later nodes, only one that joins has an empty case with an input that is not empty.
        empty = whole.empty and (not self.nodes or (joins(op_type) and 0 not in shape))
        empty &= bool(self.nodes) or not self.kind._branches or not choices.one_in(4)
        raw = whole.raw and bool(op_type.output_ranks(rank, True, empty)) and not choices.one_in(3)
        ranks = [after for after in op_type.output_ranks(rank, raw, empty) if after in self._ranks(is_last)]
        return Frame(
            tuple(max(extent, 1) for extent in shape),
            whole.row,
            TYPES[self._dtype].dtype,
            ranks,
            choices.pick([count for count in _INPUT_COUNTS if count in counts] or counts[:1])
            if counts[1:]
            else counts[0],
            raw=raw,
            empty=empty,
            keeps_shape=bool(self.nodes),
            room=_MOST_GROWTH * max(prod(whole.shape), LARGE_ELEMENTS) if whole.is_large else None,
        )

    @property
    def _dtype(self) -> str:
        """Of the latest value."""
        return (self.nodes and self.dtypes[self.latest]) or BY_DTYPE[self.frame.dtype].name

    def _in_the_row(self, dtypes: Sequence[str]) -> Sequence[str]:
        row = self.frame.row
        return [name for name in dtypes if row is None or name in row._result_dtypes] or dtypes

    def _ranks(self, is_last: bool) -> Sequence[int]:
        if is_last:
            return self.frame.output_ranks
        return self.frame.row._ranks if self.frame.row else range(MAX_RANK + 1)

    def _append(self, choices: Choices, op: Op, shapes: list[Shape], *, others: Others, is_last: bool) -> bool:
        """On the latest value, and on others for its further operands."""
        op = op if op.output_padding() is None else replace(op, **dict.fromkeys(op.value_fields))
        try:
            outputs = op.output_shapes(shapes)
        except (ValueError, IndexError):
            return False
        roles: list[Role] = list(op._roles(len(shapes), len(outputs))[: len(shapes)])
        if has_destination(op):
            shapes, roles = [*shapes, outputs[0]], [*roles, Role(None)]
        is_open = [role.takes_any_data for role in roles]
        places = [
            at
            for at, role in enumerate(roles)
            if is_open[at] and self._dtype in (own_dtypes(op, role) or [self._dtype])
        ]
        places = [at for at in places if shapes[at] == self.shapes[self.latest]] if self.nodes else places[:1]
        if not places:
            return False
        before, main = self._copy(), choices.pick(places)
        if not self.nodes:
            self.latest = self._new(shapes[main], self._dtype, is_open=True)
        reads, dtype = [self.latest] * len(shapes), self._dtype
        for at, role in enumerate(roles):
            if at != main:
                own = None if role.is_listed else choices.pick(self._in_the_row(own_dtypes(op, role)) or [dtype])
                found = self._other(choices, others, op, shapes, at, own) if is_open[at] else None
                reads[at] = self._new(shapes[at], own, is_open[at]) if found is None else found
                shapes = [*shapes[:at], self.shapes[reads[at]], *shapes[at + 1 :]]
        if self._join(choices, op, reads, is_last):
            return True
        vars(self).update(vars(before))
        return False

    def _other(
        self, choices: Choices, others: Others, op: Op, shapes: list[Shape], at: int, dtype: str | None
    ) -> int | None:
        """A value for that operand, unless it is to be a new input."""

        def fits(value: int) -> bool:
            changed = [*shapes[:at], self.shapes[value], *shapes[at + 1 :]]
            return self.dtypes[value] == dtype and bool(self._shapes_after(_node(op, range(len(shapes))), changed))

        if others is Others.REUSED:
            fitting = list(filter(fits, self.data))
            fitting += [value for value in fitting if value != self.latest] * 2
            return choices.pick(fitting) if fitting else None
        return (
            self.add_twin(choices, shares=choices.one_in(3)) if others is Others.ALIKE and fits(self.latest) else None
        )

    def add_twin(self, choices: Choices, *, shares: bool) -> int | None:
        """A value like the latest: by the same op or by a lookalike, on the same inputs or on others."""
        node = next((node for node in self.nodes if self.latest in node.outputs), None)
        if node is None:
            return None
        op, shapes = node.op, [self.shapes[value] for value in node.inputs]
        other = lookalike(choices, op, shapes) if shares or choices.one_in(2) else None
        op = other if other and (self.frame.row is None or self.frame.row._has_op(other)) else op
        reads = [
            value
            if shares and value in self.data
            else self._new(self.shapes[value], self.dtypes[value], value in self.data)
            for value in node.reads
        ]
        made = [self._new(self.shapes[value], self.dtypes[value], is_open=True) for value in node.outputs]
        self.nodes.append(_node(op, reads, made))
        return made[node.outputs.index(self.latest)]

    def _join(self, choices: Choices, op: Op, reads: Sequence[int], is_last: bool) -> bool:
        node, read = _node(op, reads), [self.shapes[value] for value in reads]
        outputs = self._shapes_after(node, read)
        if not outputs or len(outputs[0]) not in self._ranks(is_last):
            return False
        if not self.frame.raw and op.is_raw(read[: len(node.inputs)]):
            return False
        node = replace(node, outputs=tuple(range(len(self.shapes), len(self.shapes) + len(outputs))))
        dtypes = dtypes_after(node, [self.dtypes[value] for value in reads])
        if not self.kind._branches and (node.reads[1:] or node.outputs[1:]):
            return False
        if not _takes(op, self._dtype):
            return False
        for shape, dtype in zip(outputs, dtypes, strict=True):
            self._new(shape, dtype or BY_DTYPE[self.frame.dtype].name, is_open=True)
        self.nodes.append(node)
        self.latest = choices.pick(node.outputs)
        return True

    def _shapes_after(self, node: Node, read: Sequence[Shape]) -> list[Shape]:
        """None of them if it does not fit, or if it would leave the frame."""
        try:
            outputs = shapes_after(node, read)
        except (ValueError, IndexError):
            return []
        room, ranks = max(_MOST_GROWTH * prod(self.shapes[0]), _ALWAYS_SMALL), self._ranks(is_last=False)
        is_allowed = (prod(x) <= room and len(x) in ranks and (self.frame.empty or 0 not in x) for x in outputs)
        return outputs if all(is_allowed) and max(map(prod, read)) <= room else []

    def _new(self, shape: Shape, dtype: str | None, is_open: bool) -> int:
        self.data += [len(self.shapes)] * is_open
        self.shapes.append(shape)
        self.dtypes.append(dtype)
        return len(self.shapes) - 1

    def _copy(self) -> Draft:
        return replace(self, nodes=[*self.nodes], shapes=[*self.shapes], dtypes=[*self.dtypes], data=[*self.data])


def _node(op: Op, reads: Sequence[int], outputs: Sequence[int] = ()) -> Node:
    if has_destination(op):
        return Node(op, tuple(reads[:-1]), tuple(outputs), reads[-1])
    return Node(op, tuple(reads), tuple(outputs))


def _takes(op: Op, dtype: str) -> bool:
    if isinstance(op, Arithmetic):
        return TYPES[dtype].category in ("integer", "float")
    return not isinstance(op, Retyping) or op.gives(TYPES[dtype], TYPES[op.to])


def _fitted(call: Call, shape: Shape) -> Call | None:
    """A like call, with this shape for its first operand of data."""
    op, shapes = call
    old = next(own for own, role in zip(shapes, op._roles(len(shapes), 1), strict=False) if not role.is_listed)
    if not op.takes_any_arguments or len(old) != len(shape):
        return None
    try:
        shapes = [resized_like(own, old, shape) for own in shapes]
        op = op.fitted(shapes)
        return op, suited(op, shapes)
    except (ValueError, IndexError):
        return None


def does_something(op: Op, shapes: Sequence[Shape]) -> bool:
    if isinstance(op, Clone) or not only_moves(op) or shapes[1:] or op.output_shapes(shapes) != list(shapes):
        return True
    numbers = np.arange(prod(shapes[0])).reshape(shapes[0])
    return has_destination(op) or bool((with_values(op, lambda _: 0).reference([numbers])[0] != numbers).any())
