"""OpenVINO 2026.5.1: Convert takes a float16 infinity to 65504 in int32, where numpy and PyTorch give an end of int32.

It fails while the runtime behaves so.
"""

import sys

import numpy as np

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import openvino as ov
import openvino.opset15 as opset

x_node = opset.parameter([1], ov.Type.f16)
node = opset.convert(x_node, ov.Type.i32)
model = ov.Core().compile_model(ov.Model(node.outputs(), [x_node]), "CPU")

expected, actual = (-(2**31), 2**31 - 1), model(np.array([np.inf], np.float16))[0].item()
print("expected one of", expected)
print("actual", actual)
raise SystemExit(actual not in expected)
