# cpu, PyTorch 2.13.0+cpu: out_of_bounds in slice: wrote 1 element outside out

import os

import numpy as np

os.environ.pop("TORCHDYNAMO_DISABLE", None)
os.environ.pop("TORCH_COMPILE_DISABLE", None)

import torch


def check_unchanged(what, before, after, first):
    changed = np.unique(np.flatnonzero(before.view(np.uint8) != after.view(np.uint8)) // before.itemsize)
    if changed.size:
        print(f"at {changed - first} from the start of storage: expected {before[changed]}, actual {after[changed]}")
    assert not changed.size, f"wrong: {what} changed"


def move(x, out):
    torch.narrow_copy(x, 0, 0, 2, out=out)


x_memory = np.full(131, 77, np.float32)
x = np.ndarray((3,), x_memory.dtype, x_memory, offset=256, strides=(4,))
x[...] = np.arange(1, 4).astype(np.float32)
x_offset = 64
out_memory = np.full(131, 99, np.float32)
out = np.ndarray((2,), out_memory.dtype, out_memory, offset=256, strides=(8,))
out_offset = 64
x_before = x_memory.copy()
out_before = out_memory.copy()

x_bytes = torch.from_numpy(x_memory.view(np.uint8)).to("cpu")
out_bytes = torch.from_numpy(out_memory.view(np.uint8)).to("cpu")
tensors = [
    x_bytes.view(torch.float32).as_strided((3,), (1,), x_offset),
    out_bytes.view(torch.float32).as_strided((2,), (2,), out_offset),
]
move(*tensors)

check_unchanged("x and the memory around it", x_before, x_memory, 64)
np.ndarray((2,), out_before.dtype, out_before, offset=256, strides=(8,))[...] = out
check_unchanged("the memory around out", out_before, out_memory, 64)
