"""OpenVINO 2026.5.1: DepthToSpace fails where a symbolic dim is 0.

Needs onnx and openvino. It fails while the fault is there.
"""

import sys

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import numpy as np
import onnx.parser
import openvino as ov

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, N, 1, 1] x) => (float[?, ?, ?, ?] y) {
        y = DepthToSpace<blocksize = 1>(x)
    }
""")
inputs = {"x": np.arange(1, 1, dtype=np.float32).reshape(1, 0, 1, 1)}
expected = [((1, 0, 1, 1), [[]])]

core = ov.Core()
compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", {"EXECUTION_MODE_HINT": "ACCURACY"})
got = [(y.shape, y.tolist()) for y in compiled(list(inputs.values())).to_tuple()]
print("expected", expected, "got", got)
raise SystemExit(str(got) != str(expected))
