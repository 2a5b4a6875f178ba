"""ONNX Runtime's WebGPU Expand accepts a uint8 scalar when the model loads, and fails when it runs.

Needs onnx, onnxruntime and onnxruntime-ep-webgpu. Exits 1 while the fault is there.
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
    expand (uint8 x) => (uint8 y) <int64[0] shape = {}> {
        y = Expand(x, shape)
    }
""").SerializeToString()

ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
options = ort.SessionOptions()
options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == webgpu.get_ep_name()][:1], {})
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
sessions = {
    "CPU": ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"]),
    "WebGPU": ort.InferenceSession(MODEL, options, enable_fallback=0),
}

x = np.array(7, np.uint8)
expected = [7]
print("expected", expected)
for provider, session in sessions.items():
    got = [y.tolist() for y in session.run(None, {"x": x})]
    print(provider, "got", got)
raise SystemExit(got != expected)
