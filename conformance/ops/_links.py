"""An op that is made of others, its links. Any other op is its own one link, so these functions take any."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations, pairwise
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeGuard, TypeVar, cast

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, TYPES, Array, DType, ElementType
from tensor_conformance._basics.fields import MAX_RANK, Shape, fields_of, refuse
from tensor_conformance.ops import _pad_value
from tensor_conformance.ops._base import Call, Op, Shapes, Traits, may_convert
from tensor_conformance.ops._dataflow import Dataflow, Node, in_turn, lines_through, names_of, values_through
from tensor_conformance.ops._indexed import writes_by_index
from tensor_conformance.ops._retyping import Retyping
from tensor_conformance.ops._roles import Role
from tensor_conformance.ops._signatures.declaration import presence
from tensor_conformance.ops._steered import Steered, written_fields

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

AnyOp = TypeVar("AnyOp", bound=Op)

T = TypeVar("T")

LINK_SEPARATOR, _LINES_SEPARATOR = " > ", "; "
_CACHED_CALLS = 256  # making a case and checking it ask for its shapes dozens of times


@dataclass(frozen=True, eq=False)
class Composite(Steered):
    """Several ops in one call, which a compiler or a graph optimiser is free to merge."""

    _converts = True

    if TYPE_CHECKING:  # each is a field of one subclass, and follows from the fields of the other

        @property
        def ops(self) -> tuple[Op, ...]: ...
        @property
        def nodes(self) -> tuple[Node, ...]: ...
        @property
        def outputs(self) -> tuple[int, ...]: ...
        @property
        def input_dtypes(self) -> tuple[str | None, ...]: ...

    _branches: ClassVar[bool] = False  # or else it is always a line

    @property
    def _takes_whole_numbers(self) -> bool:
        """Whether its data is chosen to keep it exact."""
        return False

    @classmethod
    def _can_link(cls, op_type: type[Op]) -> bool:
        raise NotImplementedError

    @classmethod
    def _of(cls, nodes: tuple[Node, ...], outputs: tuple[int, ...], input_dtypes: tuple[str | None, ...]) -> Self:
        raise NotImplementedError

    @classmethod
    def _wired(
        cls,
        nodes: Sequence[Node],
        outputs: Sequence[int],
        dtypes: Sequence[str | None] | Mapping[int, str | None],
        first: int,
    ) -> tuple[Self, list[int]]:
        """Of nodes whose values have any numbers, with those of its inputs. Only values that hold data have a dtype."""
        kept, numbers = in_turn(nodes, outputs, first)
        inputs = list(numbers)[: kept[0].outputs[0]]
        own = tuple(None if dtypes[value] == dtypes[inputs[0]] else dtypes[value] for value in inputs)
        return cls._of(tuple(kept), tuple(numbers[value] for value in outputs), own), inputs

    @classmethod
    def _with_safe_values(cls, nodes: Sequence[Node]) -> list[Node]:
        """A pad value that must stay exact becomes 1, which every dtype holds. Zero stays, as it has its own paths."""
        raise NotImplementedError

    def _require_fit(self, element: ElementType) -> None:
        """Raises `ValueError` if it has no case of this type."""

    def _with_ops(self, ops: Sequence[Op]) -> Self:
        """Joined in the same way."""
        raise NotImplementedError

    def _wiring(self) -> tuple[Hashable, ...]:
        """What its ops do not say. It is part of a case's digest."""
        raise NotImplementedError

    def _links_in_words(self) -> str:
        names, lines = names_of(self.nodes, self.outputs), []
        for node in self.nodes:
            operands = [names[number] for number in node.inputs]
            operands += [] if node.destination is None else [f"into={names[node.destination]}"]
            call = f"{node.op.name}({', '.join([*operands, *_arguments_in_words(node.op)])})"
            lines.append(f"{', '.join(names[number] for number in node.outputs)} = {call}")
        return "; ".join(lines)

    def __getstate__(self) -> dict[str, Any]:
        """Without the roles, which another process has its own of."""
        return fields_of(self)

    def _identity(self) -> Hashable:
        return self.ops, self._wiring()

    def _shapes_of_values(self, shapes: Shapes) -> list[Shape]:
        return _shapes_through(self, tuple(shapes))

    @cached_property
    def _dtypes_of_values(self) -> list[str | None]:
        """None stands for the case's dtype."""
        return values_through(self.nodes, self.input_dtypes, dtypes_after)

    def _types_of_values(self, element: ElementType) -> list[ElementType]:
        """In a case of this type. Those of indices and the like mean nothing."""
        return [element if name is None else TYPES[name] for name in self._dtypes_of_values]

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        values = values_through(self.nodes, inputs, results_of_node)
        return [values[number] for number in self.outputs]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        every = self._shapes_of_values(shapes)
        return [every[number] for number in self.outputs]

    def result_dtype(self, dtype: DType) -> DType:
        name = self._dtypes_of_values[self.outputs[0]]
        return dtype if name is None else TYPES[name].dtype

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        return with_links(self, [op.normalized(shapes) for op, shapes in calls_in(self, input_shapes)])

    def is_raw(self, shapes: Shapes) -> bool:
        return any(op.is_raw(own) for op, own in calls_in(self, shapes))

    def is_within(self, row: "Supports") -> bool:
        return all(map(row._has_op, self.ops)) and {*self.input_dtypes} <= {None, *row._result_dtypes}

    def traits(self, shapes: Shapes) -> Traits:
        every, lines = self._shapes_of_values(shapes), lines_through(self.nodes)
        return {
            "links": _LINES_SEPARATOR.join(map(LINK_SEPARATOR.join, lines)),
            "link_count": len(self.ops),
            "first_link": self.ops[0].name,
            "last_link": self.ops[-1].name,
            "repeats_link": any(first == second for line in lines for first, second in pairwise(line)),
            "restores_shape": every[0] == every[self.outputs[0]],
            "highest_rank": max(map(len, every)),
            "most_elements": max(map(prod, every)),
        }

    @classmethod
    def output_ranks(cls, rank: int, raw: bool, empty: bool) -> Collection[int]:
        return range(MAX_RANK + 1) if rank or not empty else ()

    def fitted(self, shapes: Shapes) -> Self:
        links = []

        def fit(node: Node, read: list[Shape]) -> list[Shape]:
            links.append(node.op.fitted(read[: len(node.inputs)]))
            return shapes_after(replace(node, op=links[-1]), read)

        values_through(self.nodes, shapes, fit)
        return with_links(self, links)


class Typed(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


def dataflow(op: Op, inputs: Sequence[Typed], outputs: Sequence[Typed]) -> Dataflow:
    """Any op as nodes. `inputs` and `outputs` are the call's tensors, or anything with their shapes and dtypes."""
    if isinstance(op, Composite):
        made = op._dtypes_of_values[len(inputs) :]
        dtypes = [*(x.dtype for x in inputs), *(inputs[0].dtype if n is None else TYPES[n].dtype for n in made)]
        shapes = op._shapes_of_values([tuple(x.shape) for x in inputs])
        return Dataflow(op.nodes, op.outputs, tuple(shapes), tuple(dtypes))
    destination = len(inputs) if has_destination(op) else None
    values = [*inputs, *outputs] if destination is None else [*inputs, outputs[0], *outputs]
    node = Node(op, tuple(range(len(inputs))), tuple(range(len(values) - len(outputs), len(values))), destination)
    return Dataflow((node,), node.outputs, tuple(tuple(x.shape) for x in values), tuple(x.dtype for x in values))


def has_destination(op: Op) -> bool:
    """Whether its output arrives holding data, of which it writes only some."""
    return op.written_region() is not ... or writes_by_index(op)


def roles_of(node: Node) -> tuple[Role, ...]:
    """Of its inputs, and then of its outputs."""
    return node.op._roles(len(node.inputs), len(node.outputs))


def results_of_node(node: Node, read: Sequence[Array]) -> list[Array]:
    """By its op's reference."""
    op, inputs = node.op, read[: len(node.inputs)]
    results = [np.asarray(result) for result in op.reference(inputs)]
    if node.destination is None:
        return results
    whole = np.array(read[-1])
    whole[op.written_at(inputs[1].astype(np.int64)) if writes_by_index(op) else op.written_region()] = results[0]
    return [whole]


@lru_cache(_CACHED_CALLS)
def _shapes_through(op: Composite, shapes: tuple[Shape, ...]) -> list[Shape]:
    return values_through(op.nodes, shapes, shapes_after)


def shapes_after(node: Node, read: Sequence[Shape]) -> list[Shape]:
    try:
        outputs = node.op.output_shapes(read[: len(node.inputs)])
        if node.destination is not None and outputs != [read[-1]]:
            raise ValueError(f"its destination must have the shape {list(outputs[0])}")
    except ValueError as error:
        given = " and ".join(str(list(shape)) for shape in read)
        refuse("ops", f"{op_in_words(node.op)} does not fit {given}, which it gets here: {error}")
    return outputs


def dtypes_after(node: Node, read: Sequence[str | None]) -> list[str | None]:
    """None stands for the case's dtype."""
    op = node.op
    shared = op.to if isinstance(op, Retyping) else shared_dtype(node, read)
    return [next(iter(own_dtypes(op, role)), shared) for role in roles_of(node)[len(node.inputs) :]]


def shared_dtype(node: Node, read: Sequence[T]) -> T | None:
    """That of the operands which have none of their own."""
    pairs = zip(read[: len(node.inputs)], roles_of(node), strict=False)
    return next((dtype for dtype, role in pairs if role.dtype is None and not role.is_listed), None)


def own_dtypes(op: Op, role: Role) -> Sequence[str]:
    """Those that its role names for an operand, the default first."""
    if not isinstance(role.dtype, str):
        return role.dtype or ()
    given = getattr(op, role.dtype, role.dtype)  # a dtype's name, or that of a choice or another attribute of the op
    return [given] if isinstance(given, str) else given or ()


def links_of(op: Op) -> tuple[Op, ...]:
    return op.ops if isinstance(op, Composite) else (op,)


def with_links(op: AnyOp, links: Sequence[Op]) -> AnyOp:
    """The op itself, if they are its own."""
    if not isinstance(op, Composite):
        return cast("AnyOp", links[0])
    is_same = all(new is old for new, old in zip(links, op.ops, strict=True))
    return op if is_same else op._with_ops(links)


def calls_in(op: Op, shapes: Sequence[Sequence[int]]) -> list[Call]:
    """Each link with the shapes of its inputs."""
    given = [tuple(shape) for shape in shapes]
    if not isinstance(op, Composite):
        return [(op, given)]
    every = op._shapes_of_values(given)
    return [(node.op, [every[number] for number in node.inputs]) for node in op.nodes]


def shapes_between(op: Op, shapes: Shapes) -> list[Shape]:
    """Of the values that are neither inputs nor outputs."""
    if not isinstance(op, Composite):
        return []
    every = enumerate(op._shapes_of_values(shapes))
    return [shape for number, shape in every if number >= len(shapes) and number not in op.outputs]


def dtypes_along(op: Op, dtype: DType) -> list[DType]:
    """That which each link works in, and then that of the last one's result."""
    if not isinstance(op, Composite):
        return [dtype, op.result_dtype(dtype)]
    dtypes = [element.dtype for element in op._types_of_values(BY_DTYPE[dtype])]
    shared = (shared_dtype(node, [dtypes[number] for number in node.reads]) for node in op.nodes)
    return [*(dtype if own is None else own for own in shared), dtypes[-1]]


def runs_in(links: str) -> list[str]:
    """Of the trait `links`: each run of ops that feed one another."""
    lines = [line.split(LINK_SEPARATOR) for line in links.split(_LINES_SEPARATOR)]
    runs = (line[start:end] for line in lines for start, end in combinations(range(len(line) + 1), 2))
    return list(dict.fromkeys(map(LINK_SEPARATOR.join, runs)))


def is_conversion(op_type: type[Op]) -> bool:
    """Whether it is a link that changes the dtype, and moves nothing. Its forms are the dtypes that it gives."""
    return may_convert(op_type) and not issubclass(op_type, Composite)


def takes_whole_numbers(op: Op) -> TypeGuard[Composite]:
    return isinstance(op, Composite) and op._takes_whole_numbers


def takes_edits(op: Op) -> bool:
    """Whether kernels must handle it still, after its arguments or its inputs' shapes were edited."""
    return all(link.takes_any_arguments for link in links_of(op))


def key_of(op: Op) -> tuple[Any, ...]:
    """Part of a case's digest, and so the same in every release."""
    if isinstance(op, Composite):
        return op.name, *map(key_of, op.ops), *op._wiring()
    fields = written_fields(op).items()
    return op.name, *[_pad_value.identity(value) if field in op.value_fields else value for field, value in fields]


def op_in_words(op: Op) -> str:
    return f"{op.name}({op._links_in_words() if isinstance(op, Composite) else ', '.join(_arguments_in_words(op))})"


def _arguments_in_words(op: Op) -> list[str]:
    flags = {presence(role) for role in op._declared_roles() if role.optional}  # the operands themselves show these
    return [
        f"{field}={list(value) if isinstance(value, tuple) else value}"
        for field, value in written_fields(op).items()
        if field not in flags and (value is not None or field in op._options)
    ]
