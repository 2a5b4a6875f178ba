"""An ONNX model, and the call of its session, as lines of a stand-alone script."""

from collections.abc import Sequence

import onnx
from onnx import TensorProto, helper, numpy_helper

from tensor_conformance import NativeCode, Operand


def model_source(serialized: bytes) -> list[str]:
    """They set `model`. ONNX's text format would be shorter, but cannot spell every constant."""
    model = onnx.load_from_string(serialized)
    graph = model.graph
    parts = {
        "nodes": map(_node, graph.node),
        "inputs": map(_value, graph.input),
        "outputs": map(_value, graph.output),
        "constants": map(_constant, graph.initializer),
    }
    return [
        *("\n    ".join([f"{name} = [", *(f"{item}," for item in items)]) + "\n]" for name, items in parts.items()),
        f'graph = helper.make_graph(nodes, "{graph.name}", inputs, outputs, constants)',
        f'opsets = [helper.make_opsetid("", {model.opset_import[0].version})]',
        "model = helper.make_model_gen_version(graph, opset_imports=opsets)",
    ]


def binding_source(fed: Sequence[Operand], inputs: Sequence[Operand], outputs: Sequence[Operand]) -> list[str]:
    """They run `session` in the tensors' own memory. A destination that is fed too is fed as a copy."""

    def bind(side: str, name: str, tensor: Operand, array: str) -> str:
        dtype = _type(helper.np_dtype_to_tensor_dtype(tensor.dtype))
        return f'binding.bind_{side}({name}, "cpu", 0, {dtype}, {tensor.shape}, {array}.ctypes.data)'

    lines = ["binding = session.io_binding()"]
    for x in dict.fromkeys(fed):
        lines += [] if x in inputs else [f"held = {x.name}_storage.copy()"]
        lines.append(bind("input", f'"{x.name}"', x, f"{x.name}_storage" if x in inputs else "held"))
    lines += [bind("output", f"outputs[{i}].name", out, f"{out.name}_storage") for i, out in enumerate(outputs)]
    return [*lines, "session.run_with_iobinding(binding)"]


def _node(node: onnx.NodeProto) -> str:
    attributes = "".join(f", {field.name}={helper.get_attribute_value(field)!r}" for field in node.attribute)
    return f'helper.make_node("{node.op_type}", {list(node.input)}, {list(node.output)}{attributes})'


def _value(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    shape = [dim.dim_value for dim in tensor.shape.dim] if tensor.HasField("shape") else None
    return f'helper.make_tensor_value_info("{value.name}", {_type(tensor.elem_type)}, {shape})'


def _constant(constant: TensorProto) -> str:
    return f'numpy_helper.from_array({NativeCode.literal(numpy_helper.to_array(constant))}, "{constant.name}")'


def _type(number: int) -> str:
    return f"TensorProto.{TensorProto.DataType.Name(number)}"
