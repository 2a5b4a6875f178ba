"""OpenVINO 2026.5.1: a backward Slice from before the first element takes it, as in ONNX. Python takes nothing.

It fails while the runtime behaves so.
"""

import sys

import numpy as np

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import openvino as ov
import openvino.opset15 as opset

x_node = opset.parameter([1], ov.Type.f32)
node = opset.slice(x_node, np.int64([-2]), np.int64([-(2**63)]), np.int64([-1]))
model = ov.Core().compile_model(ov.Model(node.outputs(), [x_node]), "CPU")

x = np.array([1], np.float32)
expected, actual = x[-2::-1].tolist(), model(x)[0].tolist()
print("expected", expected)
print("actual", actual)
raise SystemExit(actual != expected)
