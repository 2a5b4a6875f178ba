# NVIDIA H200, cupy 14.2.0: wrong_value in pad: 1 of 11 output elements are wrong

import cupy as xp
import numpy as np


def upload(array):
    return xp.asarray(array, copy=True)


def download(array):
    return array.get()


def store(out, result):
    assert result.shape == out.shape, f"the result has shape {list(result.shape)}, not {list(out.shape)}"
    assert result.dtype == out.dtype, f"the result has dtype {result.dtype}, not {out.dtype}"
    out[...] = result


def move(x):
    y = xp.pad(x, [(8, 1)], mode="symmetric")
    return y


x_memory = np.full(130, 77, np.float32)
x = x_memory[64:66]
x[...] = np.arange(1, 3).astype(np.float32)
x_offset = 64
out_memory = np.full(139, 99, np.float32)
out = out_memory[64:75]
out_offset = 64
expected = np.array(np.pad(x, [(8, 1)], "symmetric"))

x_device = upload(x_memory)
x_view = xp.lib.stride_tricks.as_strided(x_device[x_offset + 0 :], (2,), (4,))
out_device = upload(out_memory)
out_view = xp.lib.stride_tricks.as_strided(out_device[out_offset + 0 :], (11,), (4,))
store(out_view, move(x_view))
x_memory[:] = download(x_device)
out_memory[:] = download(out_device)

actual = out
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
