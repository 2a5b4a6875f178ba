"""OpenVINO 2026.5.1: Convert to bfloat16 does not round to the nearest.

Written by --bug-reports. It fails while the fault is there.
"""

import sys

import ml_dtypes
import numpy as np

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import openvino as ov
import openvino.opset15 as opset

core = ov.Core()
# Without this hint, a CPU that has bfloat16 would use it for float32.
config = {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_NUM_THREADS": 2, "ENABLE_CPU_PINNING": False}

x_node = opset.parameter([4], ov.Type.i32)
node = opset.convert(x_node, ov.Type.bf16)
model = ov.Model(node.outputs(), [x_node])
request = core.compile_model(model, "CPU", config).create_infer_request()

x = np.array([1071644673, 540016640, 538970112, -1], np.int32)
out = np.full((4,), 99, ml_dtypes.bfloat16)
expected = np.array(x.astype(ml_dtypes.bfloat16))

request.set_input_tensor(0, ov.Tensor(x, ov.Shape([4]), ov.Type.i32))
request.set_output_tensor(0, ov.Tensor(out.view(np.uint16), ov.Shape([4]), ov.Type.bf16))
request.infer()

actual = out
expected, actual = expected[(1,)], actual[(1,)]  # one that is wrong
print("expected", expected.tolist(), "bits", *map(hex, expected.ravel()[:16].view(np.uint16)))
print("actual", actual.tolist(), "bits", *map(hex, actual.ravel()[:16].view(np.uint16)))
actual = np.where(np.isnan(actual) & np.isnan(expected), expected, actual)  # any NaN will do
assert actual.tobytes() == expected.tobytes(), "wrong elements"
