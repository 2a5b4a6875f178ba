# NVIDIA H200, PyTorch 2.11.0+cu130: unwritten in split: 1 of 2 output elements were never written

import os

import numpy as np

os.environ.pop("TORCHDYNAMO_DISABLE", None)
os.environ.pop("TORCH_COMPILE_DISABLE", None)

import torch


def move(x, out):
    torch.split_with_sizes_copy(x, [1], 0, out=[out])


x_memory = np.full(130, 77, np.float32)
x = np.ndarray((1, 2), x_memory.dtype, x_memory, offset=256, strides=(4, 4))
x[...] = np.arange(1, 3).astype(np.float32).reshape(1, 2)
x_offset = 64
out_memory = np.full(130, 99, np.float32)
out = np.ndarray((1, 2), out_memory.dtype, out_memory, offset=256, strides=(4, 4))
out_offset = 64
expected = np.split(x.copy(), [], 0)

x_bytes = torch.from_numpy(x_memory.view(np.uint8)).to("cuda")
out_bytes = torch.from_numpy(out_memory.view(np.uint8)).to("cuda")
tensors = [
    x_bytes.view(torch.float32).as_strided((1, 2), (1, 1), x_offset),
    out_bytes.view(torch.float32).as_strided((1, 2), (1, 1), out_offset),
]
move(*tensors)
x_memory.view(np.uint8)[:] = x_bytes.cpu().numpy()
out_memory.view(np.uint8)[:] = out_bytes.cpu().numpy()

pairs = zip(expected, [out], strict=True)
for expected, actual in pairs:
    print("expected", expected.tolist())
    print("actual", actual.tolist())
    assert actual.tobytes() == expected.tobytes(), "wrong elements"
