"""ONNX Runtime's WebGPU Cast clamps a float as WGSL does, to the largest float in range. ONNX leaves this undefined.

Needs onnx, onnxruntime and onnxruntime-ep-webgpu. Exits 1 while the runtime behaves so.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort
import onnxruntime_ep_webgpu as webgpu

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    cast (float[1] x) => (int32[1] y) {
        y = Cast <to = 6> (x)
    }
""").SerializeToString()

ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
options = ort.SessionOptions()
options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == webgpu.get_ep_name()][:1], {})
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = ort.InferenceSession(MODEL, options, enable_fallback=0)

expected, got = (-(2**31), 2**31 - 1), session.run(None, {"x": np.array([3e9], np.float32)})[0].item()
print("expected one of", expected)
print("got", got)
raise SystemExit(got not in expected)
