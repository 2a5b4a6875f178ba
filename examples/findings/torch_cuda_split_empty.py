# NVIDIA H200, PyTorch 2.11.0+cu130: crash in split: the worker was killed by SIGFPE (Floating point exception)

import os

import numpy as np

os.environ.pop("TORCHDYNAMO_DISABLE", None)
os.environ.pop("TORCH_COMPILE_DISABLE", None)

import torch


def move(x, out):
    torch.split_with_sizes_copy(x, [0], 0, out=[out])


x_memory = np.full(128, 77, np.float32)
x = x_memory[64:64]
x[...] = np.empty((0,), np.float32)
x_offset = 64
out_memory = np.full(128, 99, np.float32)
out = out_memory[64:64]
out_offset = 64
expected = np.split(x.copy(), [], 0)

x_bytes = torch.from_numpy(x_memory.view(np.uint8)).to("cuda")
out_bytes = torch.from_numpy(out_memory.view(np.uint8)).to("cuda")
tensors = [
    x_bytes.view(torch.float32).as_strided((0,), (1,), x_offset),
    out_bytes.view(torch.float32).as_strided((0,), (1,), out_offset),
]
move(*tensors)
x_memory.view(np.uint8)[:] = x_bytes.cpu().numpy()
out_memory.view(np.uint8)[:] = out_bytes.cpu().numpy()

pairs = zip(expected, [out], strict=True)
for expected, actual in pairs:
    print("expected", expected.tolist())
    print("actual", actual.tolist())
    assert actual.tobytes() == expected.tobytes(), "wrong elements"
