"""PyTorch 2.13.0: F.pad rounds an int64 value to float64. constant_pad_nd, which it calls, keeps the value.

It fails while the fault is there.
"""

import torch

x, value = torch.tensor([1]), 2**53 + 1
expected, actual = torch.constant_pad_nd(x, (0, 1), value), torch.nn.functional.pad(x, (0, 1), value=value)
print("expected", expected.tolist())
print("actual", actual.tolist())
raise SystemExit(not torch.equal(actual, expected))
