"""The names that an expression about a case may use. Each is worked out when it is first asked for."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from keyword import iskeyword
from math import prod
from typing import Any

import numpy as np

from tensor_conformance._basics.caching import cached, cached_property
from tensor_conformance._basics.evaluation import Undefined
from tensor_conformance._basics.fields import MAX_RANK, Shape, fields_of
from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.case import Case
from tensor_conformance._model.geometry import View, is_plain_copy, merged_around, merged_permutation, touched_dims
from tensor_conformance._model.nodes import node_cases
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.layouts import Strided
from tensor_conformance.layouts._base import blocks_of
from tensor_conformance.ops import Chain, Clone, Description, Graph, Op
from tensor_conformance.ops._base import Call
from tensor_conformance.ops._from_arguments import probe
from tensor_conformance.ops._links import LINK_SEPARATOR, Composite, runs_in
from tensor_conformance.ops._steered import description_of

OF_A_CASE: dict[str, Callable[[Case], Any]] = {
    "op": lambda case: case.op.name,
    "dtype": lambda case: case._type.name,
    "dtype_class": lambda case: case._type.category,
    "itemsize": lambda case: case.dtype.itemsize,
    "rank": lambda case: len(case._lead.shape),
    "broken": lambda case: case.broken and case.broken.rule,
    "culprit": lambda case: case.broken and case.broken.culprit,
    "symbolic": lambda case: bool(case._sizes),
    "symbols": lambda case: tuple(case._sizes.values()),
    "expressions": lambda case: tuple(text for _, text in case.expressions),
    "inputs": lambda case: tuple(Operand(case, at) for at in range(len(case.inputs))),
    "operands": lambda case: tuple(Operand(case, at) for at in range(len(case._tensors))),
    "outputs": lambda case: tuple(Operand(case, at) for at in range(len(case.inputs), len(case._tensors))),
}
_OF_A_TENSOR: dict[str, Callable[[TensorSpec], Any]] = {
    "shape": lambda spec: spec.shape,
    "rank": lambda spec: len(spec.shape),
    "size": lambda spec: prod(spec.shape),
    "constant": lambda spec: spec.constant,
    "symbolic": lambda spec: tuple(isinstance(extent, str) for extent in spec.symbolic_shape),
    "allocated": lambda spec: spec.allocated,
    "storage_size": lambda spec: spec._storage_size(),
    "layout": lambda spec: spec.layout.kind,
    "packing": lambda spec: spec.layout.variant_name(),
    "packed_dim": lambda spec: spec.layout.fastest_dim,
    "blocks": lambda spec: tuple(blocks_of(spec.layout).get(dim, 1) for dim in range(-len(spec.shape), 0)),
    "strides": lambda spec: strides_of(spec.shape, spec.layout),
    "offset": lambda spec: spec.layout.offset if isinstance(spec.layout, Strided) else 0,
}
OF_A_VIEW: dict[str, Callable[[View], Any]] = {
    "contiguous": lambda view: 0 in view.shape or view.is_contiguous,
    "column_major": lambda view: view._replace(shape=view.shape[::-1], strides=view.strides[::-1]).is_contiguous,
    "dense": lambda view: view.is_dense,
    "transposed": lambda view: view.is_transposed,
    "broadcast": lambda view: view.is_broadcast,
    "overlapping": lambda view: view.may_overlap,
    "reversed": lambda view: any(stride < 0 for _, stride in view.long_dims),
    "merged_rank": lambda view: view.merged_rank,
    "alignment": lambda view: view.alignment,
}
ATTRIBUTES = (*_OF_A_TENSOR, *OF_A_VIEW, "dtype", "dtype_class", "itemsize", "values")
_OF_ANY_MOVE: dict[str, type] = {"touched": tuple, "merged_shape": tuple, "plain_copy": bool}


OF_A_NODE = "readers", "is_output", "sources"  # besides all that it has as a case


class _Links(str):
    """Only whole names are in it: `squeeze` is not, for an `unsqueeze`."""

    __slots__ = ()

    def __contains__(self, run: object) -> bool:
        return isinstance(run, str) and run.strip(LINK_SEPARATOR) in runs_in(self)


class CaseNames(dict[str, Any]):
    """An op's own names hide the suite's. An invalid case has the arguments and operands that are sent."""

    def __init__(self, case: Case) -> None:
        self._case = case = case._sent
        self.update(dict.fromkeys(role.name for role in case.op._declared_roles() if role.optional))
        self.update({role.name: Operand(case, position) for position, role in enumerate(case._roles)})
        if "out" in self and not case.op._names_its_operands:
            self["out0"] = self["out"]
        self.update(dict(case.knobs) | ({} if isinstance(case.op, Graph) else fields_of(case.op)))
        for field in case.op.value_fields:  # a NaN is one of numpy's scalars, and would cast what it is compared with
            self[field] = self[field].item() if isinstance(self[field], np.generic) else self[field]

    def __missing__(self, name: str) -> Any:
        self[name] = value = OF_A_CASE[name](self._case) if name in OF_A_CASE else self._of_its_op(name)
        return value

    def _of_its_op(self, name: str) -> Any:
        return self.described[name] if name in self.described else self.of_nodes[name]

    @cached_property
    def of_nodes(self) -> dict[str, Any]:
        """In a chain or a graph: each node by the name of its op, a second one as `pad2`, and all as `nodes`."""
        if not isinstance(self._case.op, Composite):
            return {}
        flow, named, counts = self._case.dataflow, dict[str, Any](), Counter[str]()
        reads = Counter(number for node in flow.nodes for number in node.reads)
        for node, case in zip(flow.nodes, node_cases(self._case._valid), strict=True):
            counts[op := node.op.name] += 1
            named[f"{op}{counts[op] if counts[op] > 1 else ''}"] = names = CaseNames(case)
            names["readers"] = sum(reads[number] for number in node.outputs)
            names["is_output"] = not set(node.outputs).isdisjoint(flow.outputs)
            makers = {number: other.op.name for other in flow.nodes for number in other.outputs}
            names["sources"] = tuple(makers.get(number, "input") for number in node.reads)
        return {**named, "nodes": tuple(named.values())}

    @cached_property
    def described(self) -> dict[str, Any]:
        """What an op without a signature does to its input."""
        case = self._case._valid
        if case.op._names_its_operands:
            return {}
        op, description = case.op.normalized(case._shapes), description_of(case.op, case._shapes)
        touched = tuple(touched_dims(case, op, description))
        of_any = touched, merged_around(case._lead.shape, touched), is_plain_copy(case, op, description)
        return dict(zip(_OF_ANY_MOVE, of_any, strict=True)) | _as_described(op, description, case._shapes)

    def all(self) -> dict[str, Any]:
        return {name: self[name] for name in (*OF_A_CASE, *self, *self.described, *self.of_nodes)}


def as_data(value: Any) -> Any:
    """The names of a case, or one of their values, with all worked out and nothing left that needs the case."""
    if isinstance(value, dict):
        whole = value.all() if isinstance(value, (CaseNames, Operand)) else value
        return {name: as_data(item) for name, item in whole.items()}
    if isinstance(value, Op):
        return value.name
    return tuple(map(as_data, value)) if isinstance(value, tuple) else value


def _as_described(op: Op, description: Description, shapes: list[Shape]) -> dict[str, Any]:
    by_dim = [{**along.arguments, **along.traits} for along in description.dims]
    numbers = [name for dim in by_dim[:1] for name, value in dim.items() if type(value) is int]
    names: dict[str, Any] = {name: tuple(dim[name] for dim in by_dim) for name in numbers}
    if description.pieces:
        names["pieces"] = tuple(description.pieces)
    if description.permutation is not None:
        names["perm"] = tuple(description.permutation)
        names["merged_shape"], names["merged_perm"] = merged_permutation(shapes[0], names["perm"])
    names |= description.traits | op.traits(shapes)
    if isinstance(op, Composite):
        names["links"] = _Links(names["links"])
    return {name: value for name, value in names.items() if name.isidentifier() and not iskeyword(name)}


@cached
def described_names(op_type: type[Op]) -> dict[str, type]:
    """Those of `CaseNames.described` with their types, as any one call of the op shows them."""
    if op_type._names_its_operands:
        return {}
    calls: Iterable[Call] = (
        call for rank in (4, *range(1, MAX_RANK + 1)) for call in probe(op_type, rank, False).calls
    )
    if issubclass(op_type, Composite):  # whose links only a row can choose
        calls = [(Chain((Clone(), Clone())), [(1,)])]
    for op, shapes in calls:
        own = _as_described(op.normalized(shapes), description_of(op, shapes), shapes)
        return _OF_ANY_MOVE | {name: type(value) for name, value in own.items()}
    return _OF_ANY_MOVE


class Operand(dict[str, Any]):
    """Its attributes, and then the fields of its layout."""

    def __init__(self, case: Case, position: int) -> None:
        self._case, self._position, self._spec = case, position, case._tensors[position]

    def __missing__(self, attribute: str) -> Any:
        self[attribute] = value = self._value_of(attribute)
        return value

    def _value_of(self, attribute: str) -> Any:
        case, spec = self._case, self._spec
        if attribute in _OF_A_TENSOR:
            return _OF_A_TENSOR[attribute](spec)
        if attribute in OF_A_VIEW:
            if self["strides"] is None:
                return False if attribute == "contiguous" else None
            return OF_A_VIEW[attribute](View(spec.shape, self["strides"], self["offset"], self["itemsize"]))
        match attribute:
            case "dtype":
                return case._type_of(spec).name
            case "dtype_class":
                return case._type_of(spec).category
            case "itemsize":
                return case._type_of(spec).dtype.itemsize
            case "values" if not case._roles[self._position].is_listed:
                raise Undefined("only indices and the like have values in a case")
            case "values":
                return tuple(case._operands.values(self._position).ravel().tolist())
        field = fields_of(spec.layout)[attribute]
        return fields_of(field) if is_dataclass(field) else field

    def all(self) -> dict[str, Any]:
        """Two of these are equal where the operands are."""
        has_values = self._case._roles[self._position].is_listed
        attributes = (name for name in (*ATTRIBUTES, *fields_of(self._spec.layout)) if has_values or name != "values")
        return {name: self[name] for name in attributes} | {"": self._original}

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        """Whether they are one tensor."""
        return isinstance(other, Operand) and self._original == other._original

    def __ne__(self, other: object) -> bool:
        return not self == other

    @property
    def _original(self) -> int:
        return self._position if self._spec.same_as is None else self._spec.same_as
