"""Walks an ONNX graph in order, and works out each tensor's shape, and its values where they are fixed and few.

Exporters compute shapes and arguments in the graph, so neither can be known without the other. ONNX's own inference
gives the shapes, and its reference evaluator the values.
"""

import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import MAX_RANK, Shape
from tensor_conformance._tools.models import nodes, onnx_file, onnx_nodes
from tensor_conformance._tools.models.nodes import Call, Model, NoCase, Node, Tensor
from tensor_conformance._tools.models.onnx_dims import Dims, as_options, symbolic_dims

_MOST_IN_ARGUMENT = 2 * MAX_RANK  # elements, as in the amounts of a pad
_MOST_NODES = 1 << 18  # which take about a minute
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


class _Value(NamedTuple):
    type: Any  # a TypeProto, as far as it is known
    array: Array | None = None
    lost_at: str = ""  # where its shape stopped being known

    @property
    def shape(self) -> Shape | None:
        tensor = self.type.tensor_type
        shape = tuple(dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
        return shape if tensor.elem_type and tensor.HasField("shape") and min(shape, default=0) >= 0 else None

    @property
    def is_worth_knowing(self) -> bool:
        return self.shape is not None and onnx_file.is_worth_knowing(self.type.tensor_type.elem_type, self.shape)

    def tensor(self) -> Tensor:
        if (shape := self.shape) is None:
            raise NoCase(f"shapes are not known after {self.lost_at}")
        element = self.type.tensor_type.elem_type
        return Tensor(
            shape, "string" if element == onnx.TensorProto.STRING else helper.tensor_dtype_to_np_dtype(element).name
        )


_Scope = ChainMap[str, _Value]


def read(path: Path, given: Mapping[str, int]) -> Model:
    model = onnx_file.opened(path)
    try:
        stored = {tensor.name for tensor in model.graph.initializer}
        inputs = [info for info in model.graph.input if info.name not in stored]
        dims = Dims(path, given, inputs, [*model.graph.value_info, *model.graph.output])
        walk = _Walk(model, path, dims)
        values = {
            info.name: _blaming(_Value(dims.sized(info)), "", f"the input {info.name}", info.name) for info in inputs
        }
        walk.graph(model.graph, ChainMap(values))
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        raise BadInput(f"{path} is damaged: {error}") from None
    dims.require_all_known()
    return Model(walk.nodes, given)


class _Walk:
    def __init__(self, model: Any, path: Path, dims: Dims) -> None:
        self.nodes: list[Node] = []
        self._path, self._dims, self._steps = path, dims, 0
        imports = [entry for owner in (*model.functions, model) for entry in owner.opset_import]
        opsets = {_domain(entry): entry.version for entry in imports}
        self._imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
        self._functions = {
            (function.domain, function.name, function.overload): function for function in model.functions
        }

    def graph(self, graph: Any, outer: _Scope) -> list[_Value]:
        scope = outer.new_child({tensor.name: self._constant(tensor) for tensor in graph.initializer})
        for sparse in graph.sparse_initializer:
            scope[sparse.values.name] = _Value(helper.make_tensor_type_proto(sparse.values.data_type, sparse.dims))
        self._body(graph.node, scope, {info.name: info for info in (*graph.value_info, *graph.output)})
        return [_found(scope, info.name) for info in graph.output]

    def _constant(self, tensor: Any) -> _Value:
        array = onnx_file.value_of(tensor, self._path)
        return _Value(helper.make_tensor_type_proto(tensor.data_type, tensor.dims), array)

    def _body(self, body: Sequence[Any], scope: _Scope, declared: Mapping[str, Any]) -> None:
        self._steps += len(body)
        if self._steps > _MOST_NODES:
            raise BadInput(f"{self._path} has over {_MOST_NODES:,} nodes, which is too many")
        for node in body:
            inputs = [_found(scope, name) if name else None for name in node.input]
            function = self._functions.get((node.domain, node.op_type, node.overload))
            outputs = self._call(function, node, inputs) if function else self._outputs(node, inputs, scope)
            for name, value in zip(node.output, outputs, strict=False):
                if value.shape is None and name in declared:  # as after an op that only its runtime knows
                    stated = _Value(self._dims.sized(declared[name]))
                    value = value if stated.shape is None else stated
                scope[name] = value
            if not function and _kind(node) != "Constant":
                self.nodes.append(_described(node, inputs, [scope[name] for name in node.output]))

    def _call(self, function: Any, node: Any, inputs: Sequence[_Value | None]) -> list[_Value]:
        given = {name: value for name, value in zip(function.input, inputs, strict=False) if value}
        attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *node.attribute)}
        body = [_bound(inner, attributes, set(function.input) - set(given)) for inner in function.node]
        self._body(body, inside := ChainMap(given), {})
        return [_found(inside, name) for name in function.output]

    def _outputs(self, node: Any, inputs: Sequence[_Value | None], scope: _Scope) -> list[_Value]:
        kind, attributes = _kind(node), {attribute.name: attribute for attribute in node.attribute}
        given = {name: value for name, value in zip(node.input, inputs, strict=True) if value}
        earlier = next((value.lost_at for value in given.values() if value.lost_at), "")
        lost = _Value(onnx.TypeProto(), lost_at=earlier or kind)
        if kind == "Constant" and "value" in attributes:
            return [self._constant(attributes["value"].t)]
        if kind == "If":
            return self._branches(scope[node.input[0]].array, attributes, scope, lost)
        if inner := [found for attribute in node.attribute for found in _nodes_in(attribute)]:
            self.nodes += [Node(_kind(found), found.name, f"inside a {kind}") for found in inner]
            return [lost] * len(node.output)
        try:
            outputs = [_Value(self._dims.sized(info)) for info in self._inferred(node, given)]
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            failed = f"{kind} {node.name or node.output[0]}, whose inputs do not fit it"
            return [lost._replace(lost_at=earlier or failed)] * len(node.output)
        pairs = zip(node.output, self._evaluated(node, given, outputs) or outputs, strict=True)
        return [_blaming(value, earlier, kind, name) for name, value in pairs]

    def _branches(self, condition: Array | None, attributes: Any, scope: _Scope, lost: _Value) -> list[_Value]:
        """The one that is taken, or both if the data decides."""
        then, otherwise = attributes["then_branch"].g, attributes["else_branch"].g
        if condition is not None:
            return self.graph(then if condition.all() else otherwise, scope)
        pairs = zip(self.graph(then, scope), self.graph(otherwise, scope), strict=True)
        return [one._replace(array=None) if one.type == other.type else lost for one, other in pairs]

    def _inferred(self, node: Any, given: Mapping[str, _Value]) -> list[Any]:
        """On a model of this one node, since ONNX infers some ops only by way of their definitions."""
        inputs = [helper.make_value_info(name, value.type) for name, value in given.items()]
        arrays = {name: value.array for name, value in given.items() if value.array is not None}
        # Of all arguments, only the sizes of a split can be many.
        short = [name for name in arrays if arrays[name].size <= _MOST_IN_ARGUMENT or node.op_type == "Split"]
        graph = helper.make_graph([node], "one", inputs, [], [numpy_helper.from_array(arrays[n], n) for n in short])
        graph.node[0].domain = _domain(node)
        model = onnx.shape_inference.infer_shapes(
            helper.make_model(graph, opset_imports=self._imports), strict_mode=True
        )
        inferred = {info.name: info for info in model.graph.value_info}
        for dim in (dim for info in inferred.values() for dim in info.type.tensor_type.shape.dim):
            dim.ClearField("dim_param")  # a name that inference makes up may also be one of the model's
        return [inferred.get(name, onnx.ValueInfoProto(name=name)) for name in node.output]

    def _evaluated(self, node: Any, given: Mapping[str, _Value], outputs: Sequence[_Value]) -> list[_Value] | None:
        """The outputs with their values, if those are fixed and worth knowing."""
        arrays = {name: value.array for name, value in given.items()}
        # Old exporters write a range as the NonZero of ones, and no inference can tell how long that is.
        is_unforeseen = node.op_type == "NonZero"
        if node.op_type.startswith(_RANDOM) or not (is_unforeseen or all(value.is_worth_knowing for value in outputs)):
            return None
        # The evaluator lacks some ops and dtypes, and says so in many ways. The values then stay unknown.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            if node.op_type in ("Shape", "Size"):
                arrays = {node.input[0]: np.broadcast_to(False, given[node.input[0]].tensor().shape)}
            if all(array is not None for array in arrays.values()):
                function = helper.make_function("", "one", list(arrays), node.output, [node], self._imports)
                function.node[0].domain = _domain(node)
                results = ReferenceEvaluator(function).run(None, arrays, attributes={})
                known = [self._constant(numpy_helper.from_array(np.asarray(result))) for result in results]
                if is_unforeseen or [value.tensor() for value in known] == [value.tensor() for value in outputs]:
                    return known
        return None


def _blaming(value: _Value, earlier: str, kind: str, name: str) -> _Value:
    """A tensor that may hold a lost shape passes the blame on, like one that has a lost shape."""
    if value.shape is None:
        places = symbolic_dims(helper.make_value_info(name, value.type))
        return value._replace(lost_at=earlier or kind + (f"; give {as_options(places)}" if places else ""))
    may_be_a_shape = value.array is None and prod(value.shape) <= _MOST_IN_ARGUMENT
    return value._replace(lost_at=earlier) if may_be_a_shape else value


def _described(node: Any, inputs: Sequence[_Value | None], outputs: Sequence[_Value]) -> Node:
    kind, name = _kind(node), node.name or "".join(node.output[:1])

    def translate() -> tuple[Call, Sequence[Tensor]]:
        if kind not in onnx_nodes.TRANSLATED | onnx_nodes.WITHOUT_AN_OP:
            raise NoCase("not one of ONNX's own ops" if _domain(node) else nodes.NO_MOVEMENT)
        if all(_is_shape_arithmetic(value.array) for value in (*inputs[:1], *outputs) if value):
            raise NoCase("only works out a shape or an argument")
        if kind in onnx_nodes.WITHOUT_AN_OP:
            raise NoCase(nodes.NO_OP)
        tensors = [value.tensor() if value else None for value in inputs]
        results = [value.tensor() for value in outputs]
        attributes = {attribute.name: _plain(attribute) for attribute in node.attribute}
        arrays = [value.array if value else None for value in inputs]
        return onnx_nodes.translated(kind, onnx_nodes.Operands(attributes, tensors, arrays, results)), results

    return Node(kind, name, nodes.case_of(translate))


def _is_shape_arithmetic(array: Array | None) -> bool:
    return array is not None and array.size <= (_MOST_IN_ARGUMENT if array.dtype.kind in "ib" else 1)


def _bound(node: Any, attributes: Mapping[str, Any], absent: set[str]) -> Any:
    """A node of a function, with the caller's attributes, and without the inputs that the caller leaves out."""
    inputs = ["" if name in absent else name for name in node.input]
    bound = helper.make_node(node.op_type, inputs, node.output, node.name, domain=node.domain, overload=node.overload)
    for attribute in node.attribute:
        if source := attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
            bound.attribute.append(source)
            bound.attribute[-1].name = attribute.name
    return bound


def _nodes_in(attribute: Any) -> Iterator[Any]:
    for node in attribute.g.node:
        if node.op_type != "Constant":
            yield node
        for inner in node.attribute:
            yield from _nodes_in(inner)


def _found(scope: _Scope, name: str) -> _Value:
    if name not in scope:
        raise ValueError(f"{name!r} is used before any node makes it")
    return scope[name]


def _plain(attribute: Any) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value).ravel()
    return value.decode() if isinstance(value, bytes) else value


def _domain(owner: Any) -> str:
    return "" if owner.domain == "ai.onnx" else str(owner.domain)


def _kind(node: Any) -> str:
    return f"{_domain(node)}.{node.op_type}".removeprefix(".")
