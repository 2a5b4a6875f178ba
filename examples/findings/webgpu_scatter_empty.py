"""ONNX Runtime's WebGPU ScatterND crashes the process when it has an index and the slab to write is empty.

Needs onnx, onnxruntime and onnxruntime-ep-webgpu. Exits 1 while the fault is there.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"

import subprocess
import sys

import numpy as np
import onnx.parser
import onnxruntime as ort
import onnxruntime_ep_webgpu as webgpu

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    scatter (float[1, 0] data, int64[1, 1] indices, float[1, 0] updates) => (float[1, 0] y) {
        y = ScatterND(data, indices, updates)
    }
""").SerializeToString()


def session_on(provider):
    if provider == "CPU":
        return ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    ort.register_execution_provider_library("webgpu", webgpu.get_library_path())
    options = ort.SessionOptions()
    options.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name == webgpu.get_ep_name()][:1], {})
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return ort.InferenceSession(MODEL, options, enable_fallback=0)


if sys.argv[1:]:  # in a process of its own
    empty = np.zeros((1, 0), np.float32)
    session_on(sys.argv[1]).run(None, {"data": empty, "indices": np.array([[0]]), "updates": empty})
    raise SystemExit

print("expected exit status 0")
for provider in "CPU", "WebGPU":
    status = subprocess.run([sys.executable, __file__, provider]).returncode
    print(provider, "got", status)
raise SystemExit(status != 0)
