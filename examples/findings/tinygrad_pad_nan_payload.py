"""tinygrad 0.14.0: at some sizes, a bfloat16 pad with a value other than 0 makes a signalling NaN quiet.

It fails while the runtime behaves so.
"""

import numpy as np
from tinygrad import Tensor, dtypes

x = Tensor(np.array([0xFF81], np.uint16), device="CPU").bitcast(dtypes.bfloat16).contiguous().realize()
actual = x.pad(((7, 15),), value=1.0).bitcast(dtypes.uint16).tolist()[7]
print("expected", hex(0xFF81))
print("actual", hex(actual))
raise SystemExit(actual != 0xFF81)
