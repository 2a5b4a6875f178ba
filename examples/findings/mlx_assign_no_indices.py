# cpu, mlx 0.32.5: error in index_copy: ValueError: [scatter] Updates with shape (0,1) are too large for array with
# shape (0).

import mlx.core as xp
import numpy as np


def unsigned(array):  # as bits, since MLX would narrow float64, and has no way to give numpy a bfloat16
    return f"uint{8 * array.itemsize}"


def upload(array):
    return xp.array(array.view(unsigned(array)).copy()).view(getattr(xp, array.dtype.name.replace("bool", "bool_")))


def download(array):
    return np.array(array.view(getattr(xp, unsigned(array)))).view(str(array.dtype).removeprefix("mlx.core."))


def move(x, indices, out):
    out[indices, ...] = x
    return out


x = np.empty((0,), np.float32)
indices = np.empty((0,), np.int32)
out = np.empty((0,), np.float32)
expected = out.copy()
np.moveaxis(expected, 0, 0)[indices] = np.moveaxis(x, 0, 0)

result = download(move(upload(x), upload(indices), upload(out)))

actual = result
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
