"""OpenVINO 2026.5.1: a Transpose that becomes a Reshape loses an extent of 0.

Written by --bug-reports. It fails while the fault is there.
"""

import sys

import numpy as np

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import openvino as ov
import openvino.opset15 as opset

core = ov.Core()
# Without this hint, a CPU that has bfloat16 would use it for float32.
config = {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_NUM_THREADS": 2, "ENABLE_CPU_PINNING": False}

x_node = opset.parameter([0, 2, 1], ov.Type.f32)
node = opset.transpose(x_node, np.int64([2, 0, 1]))
model = ov.Model(node.outputs(), [x_node])
request = core.compile_model(model, "CPU", config).create_infer_request()

x = np.empty((0, 2, 1), np.float32)
out = np.full((1, 0, 2), 99, np.float32)
expected = np.array(x.transpose((2, 0, 1)))

request.set_input_tensor(0, ov.Tensor(x, ov.Shape([0, 2, 1]), ov.Type.f32))
request.set_output_tensor(0, ov.Tensor(out, ov.Shape([1, 0, 2]), ov.Type.f32))
request.infer()

actual = out
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
