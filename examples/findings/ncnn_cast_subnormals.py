"""ncnn's casts on the host flush some 16-bit subnormals to zero, depending on the element's position and the CPU.

Needs ncnn. Exits 1 where this CPU shows the fault.
"""

import ncnn
import numpy as np

wrong = False
for cast, smallest in (ncnn.cast_float32_to_float16, 2.0**-24), (ncnn.cast_float32_to_bfloat16, 2.0**-133):
    x, y = np.full(9, smallest, np.float32), ncnn.Mat()
    cast(ncnn.Mat(x).clone(), y, ncnn.Option())
    got = np.array(y).view(np.uint16).tolist()
    print(f"{cast.__name__}: expected the bits {[1] * 9}, got {got}")
    wrong |= got != [1] * 9
raise SystemExit(wrong)
