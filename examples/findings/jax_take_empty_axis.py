# cpu, jax 0.10.2: wrong_shape in take: the result has shape [0], not [0, 0]

import os

import jax
import jax.numpy as xp
import numpy as np

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or one process takes most of a GPU
jax.config.update("jax_enable_x64", True)


def upload(array):
    return jax.device_put(array.copy())


def download(array):
    return np.asarray(array)


@jax.jit(compiler_options={"xla_allow_excess_precision": False})
def move(x, indices):
    y = xp.take(x, indices, axis=0)
    return y


x = np.empty((0,), np.uint64)
indices = np.empty((0, 0), np.int32)
expected = np.array(np.take(x, indices, 0))

result = download(move(upload(x), upload(indices)))

actual = result
print("expected", expected.tolist())
print("actual", actual.tolist())
print("expected", expected.shape, expected.dtype, "actual", actual.shape, actual.dtype)
assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), "wrong shape or dtype"
assert actual.tobytes() == expected.tobytes(), "wrong elements"
