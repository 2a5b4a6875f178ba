"""OpenVINO 2026.5.1: a Transpose that becomes a Reshape loses an extent of 0, and gives elements that nobody wrote.

It fails while the fault is there.
"""

import sys

import numpy as np

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import openvino as ov
import openvino.opset15 as opset

x_node = opset.parameter([0, 2, 1], ov.Type.f32)
node = opset.transpose(x_node, np.int64([2, 0, 1]))
model = ov.Core().compile_model(ov.Model(node.outputs(), [x_node]), "CPU")

x = np.empty((0, 2, 1), np.float32)
expected, actual = x.transpose(2, 0, 1), model(x)[0]
print("expected", expected.shape, expected.ravel())
print("actual", actual.shape, actual.ravel())
raise SystemExit(actual.shape != expected.shape)
