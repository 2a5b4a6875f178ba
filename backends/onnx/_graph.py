"""An ONNX graph that nodes are added to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tensor_conformance._host.models.draft import DYNAMIC, SHORT, Draft, Extent, Value, is_static

INT64 = np.iinfo(np.int64)
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "//": "Div", "%": "Mod", "max": "Max", "<": "Less"}
# The first that has each of these dtypes and nodes.
_OPSETS = {"float4_e2m1fn": 23, "float8_e8m0fnu": 24, "TensorScatter": 24, "int2": 25, "uint2": 25, "BitCast": 26}


class Graph(Draft):
    def __init__(self, backend: object, opset: int) -> None:
        super().__init__(backend)
        self.opset = opset
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._extents: dict[Extent, str] = {}

    def node(self, kind: str, *operands: Any, **attributes: Any) -> str:
        """Adds a node, and returns the name of its result. An attribute that is None is left out.

        An operand is a value or its name, None for an absent one, an array for a constant, or integers.
        """
        return self.node_with_results(1, kind, *operands, **attributes)[0]

    def node_with_results(self, count: int, kind: str, *operands: Any, **attributes: Any) -> list[str]:
        names, results = list(map(self._name_of, operands)), [self.fresh("y") for _ in range(count)]
        while names and not names[-1]:
            names.pop()
        self._nodes.append(helper.make_node(kind, names, results, **attributes))
        return results

    def constant(self, data: np.ndarray[Any, Any]) -> str:
        if self.spelling == SHORT:
            return self.node("Constant", value=numpy_helper.from_array(data))
        self._constants.append(numpy_helper.from_array(data, self.fresh("c")))
        return str(self._constants[-1].name)

    def model(self) -> onnx.ModelProto:
        inputs = [helper.make_tensor_value_info(x.name, type_of(x.dtype), shape) for x, shape, _ in self.inputs]
        outputs = [
            helper.make_tensor_value_info(y.name, type_of(y.dtype), self._declared(y, at.case))
            for y, at in self.outputs
        ]
        name = self.cases[0].op.name if len(self.cases) == 1 else "several"
        graph = helper.make_graph(self._nodes, name, inputs, outputs, self._constants)
        dtypes = (dtype.name for case in self.cases for dtype in case.dataflow.dtypes)
        needed = (_OPSETS.get(name, 0) for name in (*dtypes, *(node.op_type for node in self._nodes)))
        own = dict.fromkeys(node.domain for node in self._nodes if node.domain)
        standard = helper.make_opsetid("", max(self.opset, *needed))
        opsets = [standard, *(helper.make_opsetid(domain, 1) for domain in own)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for([standard]))

    def _declared(self, output: Value, number: int) -> Sequence[int | None]:
        """An invalid model must not be refused for these: for extents that differ, or for having no rank."""
        case = self.cases[number]
        is_known = is_static(*output.shape) and not case.broken and ("spelling", DYNAMIC) not in case.knobs
        return output.shape if is_known else [None] * len(output.shape)

    def _name_of(self, operand: Any) -> str:
        match operand:
            case None:
                return ""
            case str():
                return operand
            case Value():
                return operand.name
            case np.ndarray():
                return self.constant(operand)
            case Extent():
                return self._scalar(operand)
        if isinstance(operand, Sequence) and not is_static(*operand):
            lists = (fixed([n]) if is_static(n) else self.node("Unsqueeze", n, fixed([0])) for n in operand)
            return self.node("Concat", *lists, axis=0)
        return self.fed(fixed(operand)) if self.spelling == DYNAMIC else self.constant(fixed(operand))

    def _scalar(self, number: Any) -> str:
        """Computed as exporters do."""
        if is_static(number):
            return self.constant(fixed(number))
        if number not in self._extents:
            if number.operator == "shape":
                name = self.node("Gather", self.node("Shape", number.left), fixed(number.right))
            elif number.operator == "if":
                name = self.node("Where", *map(self._scalar, (number.left, *number.right)))
            else:
                name = self.node(_OPERATORS[number.operator], self._scalar(number.left), self._scalar(number.right))
            self._extents[number] = name
        return self._extents[number]


def fixed(numbers: Any) -> np.ndarray[Any, Any]:
    """As a constant in every spelling. Past the size of a tensor, the integers of Python's slices all mean the same."""
    return np.array(np.clip(np.array(numbers, object), INT64.min, INT64.max), np.int64)


def type_of(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
