# NVIDIA H200, PyTorch 2.11.0+cu130: error in convert: torch._inductor.exc.InductorError: CompilationError: at 8:11:

import os

import ml_dtypes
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
    store(out, x.to(torch.int32))


x_memory = np.full(513, 15, ml_dtypes.float8_e4m3fn)
x = x_memory[256:257].reshape(())
x[...] = np.arange(1, 2).astype(ml_dtypes.float8_e4m3fn).reshape(())
x_offset = 256
out_memory = np.full(129, 99, np.int32)
out = out_memory[64:65].reshape(())
out_offset = 64
expected = np.array(x.astype(np.int32))

x_bytes = torch.from_numpy(x_memory.view(np.uint8)).to("cuda")
out_bytes = torch.from_numpy(out_memory.view(np.uint8)).to("cuda")
tensors = [
    x_bytes.view(torch.float8_e4m3fn).as_strided((), (), x_offset),
    out_bytes.view(torch.int32).as_strided((), (), out_offset),
]
move(*tensors)
x_memory.view(np.uint8)[:] = x_bytes.cpu().numpy()
out_memory.view(np.uint8)[:] = out_bytes.cpu().numpy()

actual = out
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
