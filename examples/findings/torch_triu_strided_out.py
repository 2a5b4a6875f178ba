"""PyTorch 2.13.0: triu steps through the batch of `out` by one stride, and so writes into its gaps.

Needs torch. It fails while the fault is there.
"""

import torch

memory = torch.zeros(8)
out = memory.as_strided((2, 1, 1, 2), (4, 2, 2, 1))
torch.triu(torch.ones(2, 1, 1, 2), out=out)
expected, got = [1, 1, 0, 0, 1, 1, 0, 0], memory.tolist()
print("expected", expected, "got", got)
raise SystemExit(got != expected)
