"""OpenVINO 2026.5.1: Pad rounds an int32 value to float32.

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

x_node = opset.parameter([1], ov.Type.i32)
node = opset.pad(
    x_node,
    np.int64([1]),
    np.int64([0]),
    "constant",
    opset.constant(ov.Tensor((value := np.array(16777217, np.int32)), ov.Shape([]), ov.Type.i32), shared_memory=False),
)
model = ov.Model(node.outputs(), [x_node])
request = core.compile_model(model, "CPU", config).create_infer_request()

x = np.arange(1, 2).astype(np.int32)
out = np.full((2,), 99, np.int32)
expected = np.array(np.pad(x, [(1, 0)], constant_values=np.array(16777217, np.int32)))

request.set_input_tensor(0, ov.Tensor(x, ov.Shape([1]), ov.Type.i32))
request.set_output_tensor(0, ov.Tensor(out, ov.Shape([2]), ov.Type.i32))
request.infer()

actual = out
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
