"""tinygrad 0.14.0: roll keeps only the last shift of a dim that is named twice.

Written by --bug-reports. It fails while the runtime behaves so.
"""

import numpy as np
from tinygrad import Tensor

x = np.arange(1, 4).astype(np.float32)
expected = np.array(np.roll(x, (1, 1), (0, 0)))

x_tensor = Tensor(x.flatten(), device="CPU").reshape((3,)).realize()
y = x_tensor.roll((1, 1), (0, 0))
result = y.numpy()

actual = result
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
