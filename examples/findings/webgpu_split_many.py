"""ONNX Runtime's WebGPU Split binds every output at once, and fails past the device's limit on storage buffers.

Needs onnx, onnxruntime and onnxruntime-ep-webgpu. Exits 1 while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"

import numpy as np
import onnx.parser
import onnxruntime as ort
import onnxruntime_ep_webgpu as webgpu

PIECES = 16
NAMES = [f"y{i}" for i in range(PIECES)]
MODEL = onnx.parser.parse_model(f"""
    <ir_version: 10, opset_import: ["": 21]>
    split (float[{PIECES}] x) => ({", ".join(f"float[1] {name}" for name in NAMES)}) {{
        {", ".join(NAMES)} = Split<num_outputs = {PIECES}>(x)
    }}
""").SerializeToString()

ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
options = ort.SessionOptions()
options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == webgpu.get_ep_name()][:1], {})
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
sessions = {
    "CPU": ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"]),
    "WebGPU": ort.InferenceSession(MODEL, options, enable_fallback=0),
}

x = np.arange(PIECES, dtype=np.float32)
expected = x[:, None].tolist()
print("expected", expected)
for provider, session in sessions.items():
    got = [y.tolist() for y in session.run(None, {"x": x})]
    print(provider, "got", got)
raise SystemExit(got != expected)
