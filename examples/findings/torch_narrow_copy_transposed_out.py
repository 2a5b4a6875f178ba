# cpu, PyTorch 2.13.0+cpu: wrong_value in slice: 2 of 4 output elements are wrong

import os

import numpy as np

os.environ.pop("TORCHDYNAMO_DISABLE", None)
os.environ.pop("TORCH_COMPILE_DISABLE", None)

import torch


def move(x, out):
    torch.narrow_copy(x, 2, 0, 1, out=out)


x_memory = np.full(136, 77, np.float32)
x = np.ndarray((2, 2, 2), x_memory.dtype, x_memory, offset=256, strides=(16, 8, 4))
x[...] = np.arange(1, 9).astype(np.float32).reshape(2, 2, 2)
x_offset = 64
out_memory = np.full(132, 99, np.float32)
out = np.ndarray((2, 2, 1), out_memory.dtype, out_memory, offset=256, strides=(4, 8, 8))
out_offset = 64
expected = np.array(x[0:2, 0:2, 0:1])

x_bytes = torch.from_numpy(x_memory.view(np.uint8)).to("cpu")
out_bytes = torch.from_numpy(out_memory.view(np.uint8)).to("cpu")
tensors = [
    x_bytes.view(torch.float32).as_strided((2, 2, 2), (4, 2, 1), x_offset),
    out_bytes.view(torch.float32).as_strided((2, 2, 1), (1, 2, 2), out_offset),
]
move(*tensors)

actual = out
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
