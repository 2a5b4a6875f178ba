"""PyTorch 2.13.0: torch.compile drops a write to a float64 scalar on the CPU.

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
    store(out, x.select(0, 0))


x_memory = np.full(65, 77, np.float64)
x = x_memory[32:33]
x[...] = np.arange(1, 2).astype(np.float64)
x_offset = 32
out_memory = np.full(65, 99, np.float64)
out = out_memory[32:33].reshape(())
out_offset = 32
expected = np.array(x.take(0, 0))

x_bytes = torch.from_numpy(x_memory.view(np.uint8)).to("cpu")
out_bytes = torch.from_numpy(out_memory.view(np.uint8)).to("cpu")
tensors = [
    x_bytes.view(torch.float64).as_strided((1,), (1,), x_offset),
    out_bytes.view(torch.float64).as_strided((), (), out_offset),
]
move(*tensors)

actual = out
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
