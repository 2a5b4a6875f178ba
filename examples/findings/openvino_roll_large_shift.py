"""OpenVINO 2026.5.1: Roll clamps a shift to 32 bits.

Written by --bug-reports. It fails while the runtime behaves so.
"""

import sys

import numpy as np

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import openvino as ov
import openvino.opset15 as opset

core = ov.Core()
# Without this hint, a CPU that has bfloat16 would use it for float32.
config = {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_NUM_THREADS": 2, "ENABLE_CPU_PINNING": False}

x_node = opset.parameter([2], ov.Type.f32)
node = opset.roll(x_node, np.int64([4294967296]), np.int64([0]))
model = ov.Model(node.outputs(), [x_node])
request = core.compile_model(model, "CPU", config).create_infer_request()

x = np.arange(1, 3).astype(np.float32)
out = np.full((2,), 99, np.float32)
expected = np.array(np.roll(x, (4294967296,), (0,)))

request.set_input_tensor(0, ov.Tensor(x, ov.Shape([2]), ov.Type.f32))
request.set_output_tensor(0, ov.Tensor(out, ov.Shape([2]), ov.Type.f32))
request.infer()

actual = out
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
