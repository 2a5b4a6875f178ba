"""An ONNX model as lines of a script. ONNX's text format would be shorter, but cannot spell every constant."""

import onnx
from onnx import TensorProto, helper, numpy_helper

from tensor_conformance import NativeCode

IMPORTS = "from onnx import TensorProto, helper, numpy_helper"


def model_source(model: onnx.ModelProto) -> str:
    """It sets `model` to the bytes of the file."""
    graph = model.graph
    parts = {
        "nodes": map(_node, graph.node),
        "inputs": map(_value, graph.input),
        "outputs": map(_value, graph.output),
        "constants": map(_constant, graph.initializer),
    }
    opsets = ", ".join(f'helper.make_opsetid("{opset.domain}", {opset.version})' for opset in model.opset_import)
    lines = [
        *("\n    ".join([f"{name} = [", *(f"{item}," for item in items)]) + "\n]" for name, items in parts.items()),
        f'graph = helper.make_graph(nodes, "{graph.name}", inputs, outputs, constants)',
        f"opsets = [{opsets}]",
        f"model = helper.make_model(graph, opset_imports=opsets, ir_version={model.ir_version}).SerializeToString()",
    ]
    return "\n".join(lines).replace("[\n]", "[]")


def _node(node: onnx.NodeProto) -> str:
    values = {field.name: helper.get_attribute_value(field) for field in node.attribute}
    values |= {"domain": node.domain} if node.domain else {}
    texts = {
        name: _constant(value) if isinstance(value, TensorProto) else repr(value) for name, value in values.items()
    }
    attributes = "".join(f", {name}={text}" for name, text in texts.items())
    return f'helper.make_node("{node.op_type}", {list(node.input)}, {list(node.output)}{attributes})'


def _value(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    dims = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim]
    dtype = f"TensorProto.{TensorProto.DataType.Name(tensor.elem_type)}"
    return f'helper.make_tensor_value_info("{value.name}", {dtype}, {dims})'


def _constant(constant: TensorProto) -> str:
    name = f', "{constant.name}"' if constant.name else ""
    return f"numpy_helper.from_array({NativeCode.literal(numpy_helper.to_array(constant))}{name})"
