"""OpenVINO 2026.5.1: Gather of single bytes reads past the end of its input, and dies if no page is there.

Needs x86 with AVX2. It fails while the fault is there.
"""

import ctypes
import mmap
import sys

import numpy as np

sys.modules["openvino.tools.ovc"] = None  # importing the converter would send telemetry
import openvino as ov
import openvino.opset15 as opset

x_node = opset.parameter([4], ov.Type.i8)
node = opset.gather(x_node, np.int64([0, 1]), np.int64(0))
request = ov.Core().compile_model(ov.Model(node.outputs(), [x_node]), "CPU").create_infer_request()

pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.int8)
second_page = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
assert ctypes.CDLL(None).mprotect(second_page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

for spare in 3, 0:
    x = pages[mmap.PAGESIZE - spare - 4 : mmap.PAGESIZE - spare]
    x[:] = 1, 2, 3, 4
    print(f"with {spare} bytes between the input and a protected page: expected [1, 2], got", end=" ", flush=True)
    request.set_input_tensor(0, ov.Tensor(x, shared_memory=True))
    request.infer()
    print(request.get_output_tensor(0).data.tolist())
