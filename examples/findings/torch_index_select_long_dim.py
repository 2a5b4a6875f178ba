"""PyTorch 2.13.0: on the CPU, index_select refuses valid int32 indices into an inner dim of over 2^31 elements.

It fails while the fault is there. The tensor is hardly touched, so it takes next to no memory.
"""

import torch

x = torch.empty(1, 2**31 + 8, dtype=torch.int8)
x[0, 5] = 7
actual = torch.index_select(x, 1, torch.tensor([5], dtype=torch.int32))
assert actual.tolist() == [[7]], "wrong elements"
