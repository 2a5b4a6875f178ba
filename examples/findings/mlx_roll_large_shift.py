# cpu, mlx 0.32.5: crash in roll: the worker was killed by SIGABRT (Aborted)

import mlx.core as xp
import numpy as np


def unsigned(array):  # as bits, since MLX would narrow float64, and has no way to give numpy a bfloat16
    return f"uint{8 * array.itemsize}"


def upload(array):
    return xp.array(array.view(unsigned(array)).copy()).view(getattr(xp, array.dtype.name.replace("bool", "bool_")))


def download(array):
    return np.array(array.view(getattr(xp, unsigned(array)))).view(str(array.dtype).removeprefix("mlx.core."))


def move(x):
    y = xp.roll(x, (2147483648,), axis=(0,))
    return y


x = np.arange(1, 2).astype(np.float32)
expected = np.array(np.roll(x, (2147483648,), (0,)))

result = download(move(upload(x)))

actual = result
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
