"""OpenVINO 2026.5.1: the ONNX front end takes an empty constant for a scalar.

Needs onnx and openvino. It fails while the fault is there.
"""

import sys

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import onnx.parser
from onnx.reference import ReferenceEvaluator
import openvino as ov

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g () => (float[0, 2] y) {
        x = Constant<value = float[0, 2] {}>()
        y = Identity(x)
    }
""")
inputs = {}
expected = [(y.shape, y.tolist()) for y in ReferenceEvaluator(model).run(None, inputs)]

core = ov.Core()
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
got = [(y.shape, y.tolist()) for y in compiled(list(inputs.values())).to_tuple()]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))
