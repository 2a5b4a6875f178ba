"""tinygrad 0.14.0: scatter fails on no indices.

Written by --bug-reports. It fails while the fault is there.
"""

import numpy as np
from tinygrad import Tensor

x = np.empty((2, 0), np.float32)
indices = np.empty((2, 0), np.int32)
out = np.arange(1, 7).astype(np.float32).reshape(2, 3)
expected = out.copy()
np.put_along_axis(expected, indices, x, 1)

x_tensor = Tensor(x.flatten(), device="CPU").reshape((2, 0)).realize()
indices_tensor = Tensor(indices.flatten(), device="CPU").reshape((2, 0)).realize()
out_tensor = Tensor(out.flatten(), device="CPU").reshape((2, 3)).realize()
y = out_tensor.scatter(1, indices_tensor, x_tensor)
result = y.numpy()

actual = result
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
