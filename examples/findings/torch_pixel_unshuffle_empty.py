# cpu, PyTorch 2.13.0+cpu: error in space_to_depth: AssertionError: the result has shape [0, 0, 0, 2], not [0, 0, 0,
# 1]

import os

import numpy as np

os.environ.pop("TORCHDYNAMO_DISABLE", None)
os.environ.pop("TORCH_COMPILE_DISABLE", None)

import torch


def store(out, result):
    assert result.shape == out.shape, f"the result has shape {list(result.shape)}, not {list(out.shape)}"
    assert result.dtype == out.dtype, f"the result has dtype {result.dtype}, not {out.dtype}"
    out.copy_(result)


def move(x, out):
    store(out, torch.pixel_unshuffle(x, 2))


x_memory = np.full(128, 77, np.float32)
x = x_memory[64:64].reshape(0, 0, 0, 2)
x[...] = np.empty((0, 0, 0, 2), np.float32)
x_offset = 64
out_memory = np.full(128, 99, np.float32)
out = out_memory[64:64].reshape(0, 0, 0, 1)
out_offset = 64
expected = np.array(x.reshape((0, 0, 0, 2, 1, 2)).transpose((0, 1, 3, 5, 2, 4)).reshape((0, 0, 0, 1)))

x_bytes = torch.from_numpy(x_memory.view(np.uint8)).to("cpu")
out_bytes = torch.from_numpy(out_memory.view(np.uint8)).to("cpu")
tensors = [
    x_bytes.view(torch.float32).as_strided((0, 0, 0, 2), (0, 0, 2, 1), x_offset),
    out_bytes.view(torch.float32).as_strided((0, 0, 0, 1), (0, 0, 1, 1), out_offset),
]
move(*tensors)

actual = out
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
