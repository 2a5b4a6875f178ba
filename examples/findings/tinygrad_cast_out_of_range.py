"""tinygrad 0.14.0: a NaN cast to int8 gives 0 in a short tensor, and -128 in a longer one. C leaves it undefined.

Needs x86. It fails while the runtime behaves so.
"""

import os

os.environ["DEV"] = "CPU:CLANG:x86_64,x86-64-v2"  # AVX-512 has an instruction that keeps the low bits

import numpy as np
from tinygrad import Tensor, dtypes

short, long = (Tensor(np.full(n, np.nan, np.float32), device="CPU").cast(dtypes.int8).tolist() for n in (1, 8))
print("expected", short * 8)
print("actual", long)
raise SystemExit(long != short * 8)
