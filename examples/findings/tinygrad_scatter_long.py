"""tinygrad 0.14.0: scatter builds a node for each index along its dim.

It fails while the runtime behaves so.
"""

import faulthandler

import numpy as np
from tinygrad import Tensor

faulthandler.dump_traceback_later(30, exit=True)  # or it would hang for good

x = np.arange(1, 65542).astype(np.float32)
indices = np.arange(65541, dtype=np.int32)[::-1].copy()
out = np.arange(65551, 131095).astype(np.float32)
expected = out.copy()
np.put_along_axis(expected, indices, x, 0)

x_tensor = Tensor(x.flatten(), device="CPU").reshape((65541,)).realize()
indices_tensor = Tensor(indices.flatten(), device="CPU").reshape((65541,)).realize()
out_tensor = Tensor(out.flatten(), device="CPU").reshape((65544,)).realize()
y = out_tensor.scatter(0, indices_tensor, x_tensor)
result = y.numpy()

actual = result
print("expected", expected)
print("actual", actual)
assert actual.tobytes() == expected.tobytes(), "wrong elements"
