# NVIDIA H200, PyTorch 2.11.0+cu130: wrong_value in split: 2 of 4 output elements are wrong

import os

import numpy as np

os.environ.pop("TORCHDYNAMO_DISABLE", None)
os.environ.pop("TORCH_COMPILE_DISABLE", None)

import torch


def move(x, out0, out1):
    torch.split_with_sizes_copy(x, [0, 2], 0, out=[out0, out1])


x_memory = np.full(132, 77, np.float32)
x = x_memory[64:68].reshape(2, 2)
x[...] = np.arange(1, 5).astype(np.float32).reshape(2, 2)
x_offset = 64
out0_memory = np.full(128, 99, np.float32)
out0 = out0_memory[64:64].reshape(0, 2)
out0_offset = 64
out1_memory = np.full(132, 99, np.float32)
out1 = np.ndarray((2, 2), out1_memory.dtype, out1_memory, offset=256, strides=(4, 8))
out1_offset = 64
expected = np.split(x.copy(), [0], 0)

x_bytes = torch.from_numpy(x_memory.view(np.uint8)).to("cuda")
out0_bytes = torch.from_numpy(out0_memory.view(np.uint8)).to("cuda")
out1_bytes = torch.from_numpy(out1_memory.view(np.uint8)).to("cuda")
tensors = [
    x_bytes.view(torch.float32).as_strided((2, 2), (2, 1), x_offset),
    out0_bytes.view(torch.float32).as_strided((0, 2), (2, 1), out0_offset),
    out1_bytes.view(torch.float32).as_strided((2, 2), (1, 2), out1_offset),
]
move(*tensors)
x_memory.view(np.uint8)[:] = x_bytes.cpu().numpy()
out0_memory.view(np.uint8)[:] = out0_bytes.cpu().numpy()
out1_memory.view(np.uint8)[:] = out1_bytes.cpu().numpy()

pairs = zip(expected, [out0, out1], strict=True)
for expected, actual in pairs:
    print("expected", expected.tolist())
    print("actual", actual.tolist())
    assert actual.tobytes() == expected.tobytes(), "wrong elements"
