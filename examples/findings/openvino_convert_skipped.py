"""OpenVINO 2026.5.1: a conversion to 16 bits inside a model is left out.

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

x_node = opset.parameter([1], ov.Type.f32)
node = opset.convert(x_node, ov.Type.f16)
node = opset.convert(node, ov.Type.f32)
model = ov.Model(node.outputs(), [x_node])
request = core.compile_model(model, "CPU", config).create_infer_request()

x = np.array([1.401298464324817e-45], np.float32)
out = np.full((1,), 99, np.float32)
expected = np.array(x.astype(np.float16))
expected = np.array(expected.astype(np.float32))

request.set_input_tensor(0, ov.Tensor(x, ov.Shape([1]), ov.Type.f32))
request.set_output_tensor(0, ov.Tensor(out, ov.Shape([1]), ov.Type.f32))
request.infer()

actual = out
print("expected", expected.tolist(), "bits", *map(hex, expected.ravel()[:16].view(np.uint32)))
print("actual", actual.tolist(), "bits", *map(hex, actual.ravel()[:16].view(np.uint32)))
actual = np.where(np.isnan(actual) & np.isnan(expected), expected, actual)  # any NaN will do
assert actual.tobytes() == expected.tobytes(), "wrong elements"
