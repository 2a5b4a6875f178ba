"""PyTorch 2.11.0: narrow_copy has no out= form on CUDA, and raises NotImplementedError.

Written by --bug-reports. It fails while the runtime behaves so.
"""

import os

import numpy as np

os.environ.pop("TORCHDYNAMO_DISABLE", None)
os.environ.pop("TORCH_COMPILE_DISABLE", None)

import torch


def move(x, out):
    torch.narrow_copy(x, 0, 0, 1, out=out)


x_memory = np.full(130, 77, np.float32)
x = x_memory[64:66]
x[...] = np.arange(1, 3).astype(np.float32)
x_offset = 64
out_memory = np.full(129, 99, np.float32)
out = out_memory[64:65]
out_offset = 64
expected = np.array(x[0:1])

x_bytes = torch.from_numpy(x_memory.view(np.uint8)).to("cuda")
out_bytes = torch.from_numpy(out_memory.view(np.uint8)).to("cuda")
tensors = [
    x_bytes.view(torch.float32).as_strided((2,), (1,), x_offset),
    out_bytes.view(torch.float32).as_strided((1,), (1,), out_offset),
]
move(*tensors)
x_memory.view(np.uint8)[:] = x_bytes.cpu().numpy()
out_memory.view(np.uint8)[:] = out_bytes.cpu().numpy()

actual = out
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
