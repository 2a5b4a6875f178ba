"""PyTorch 2.13.0: a compiled roll of a permuted complex tensor fails its own check of strides.

Written by --bug-reports. It fails while the fault is there.
"""

import os

import numpy as np

os.environ.pop("TORCHDYNAMO_DISABLE", None)
os.environ.pop("TORCH_COMPILE_DISABLE", None)

import torch


def store(out, result):
    assert result.shape == out.shape, f"the result has shape {list(result.shape)}, not {list(out.shape)}"
    assert result.dtype == out.dtype, f"the result has dtype {result.dtype}, not {out.dtype}"
    out.copy_(result)


torch.compiler.reset()


@torch.compile(fullgraph=True, dynamic=False, options={"emulate_precision_casts": True})
def move(x, out):
    y = x.permute((2, 0, 1))
    store(out, y.roll((0,), (1,)))


x_memory = np.full(68, 77, np.complex64)
x = x_memory[32:36].reshape(2, 2, 1)
x[...] = np.arange(1, 5).astype(np.complex64).reshape(2, 2, 1)
x_offset = 32
out_memory = np.full(68, 99, np.complex64)
out = out_memory[32:36].reshape(1, 2, 2)
out_offset = 32
expected = np.array(x.transpose((2, 0, 1)))
expected = np.array(np.roll(expected, (0,), (1,)))

x_bytes = torch.from_numpy(x_memory.view(np.uint8)).to("cpu")
out_bytes = torch.from_numpy(out_memory.view(np.uint8)).to("cpu")
tensors = [
    x_bytes.view(torch.complex64).as_strided((2, 2, 1), (2, 1, 1), x_offset),
    out_bytes.view(torch.complex64).as_strided((1, 2, 2), (4, 2, 1), out_offset),
]
move(*tensors)

actual = out
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
