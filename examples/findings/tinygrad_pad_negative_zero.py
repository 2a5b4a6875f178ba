"""tinygrad 0.14.0: pad takes -0 for 0.

Written by --bug-reports. It fails while the runtime behaves so.
"""

import numpy as np
from tinygrad import Tensor

x = np.arange(1, 2).astype(np.float32)
expected = np.array(np.pad(x, [(0, 1)], constant_values=np.array(-0.0, np.float32)))

x_tensor = Tensor(x.flatten(), device="CPU").reshape((1,)).realize()
y = x_tensor.pad(((0, 1),), "constant", np.array(-0.0, np.float32).item())
result = y.numpy()

actual = result
print("expected", expected.tolist())
print("actual", actual.tolist())
assert actual.tobytes() == expected.tobytes(), "wrong elements"
