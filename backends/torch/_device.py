"""How the tensors of a call reach a device and come back. This way works on any; `_cuda` has one that sees more."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch

from tensor_conformance import Tensor
from tensor_conformance._model.staging import Setting

__tracebackhide__ = True

# Launches the kernels on the bytes of each allocation. What it returns stores their results, and is called after them.
Work = Callable[[Sequence[Any]], Callable[[], None]]


class Device:
    settings: Collection[Setting] | None = None  # as in `Hooks`

    def __init__(self, device: Any) -> None:
        self.device = torch.empty(0, device=device).device  # with its index

    def call(self, tensors: Sequence[Tensor], work: Work) -> None:
        memories = self.copies_of(tensors)
        try:
            store = work(memories)
            if self.device.type != "cpu":
                torch.get_device_module(self.device).synchronize()
            store()
        finally:  # memory is checked after a decline too
            if self.device.type != "cpu":
                for tensor, memory in zip(tensors, memories, strict=True):
                    torch.from_numpy(tensor.allocation.view(np.uint8)).copy_(memory)

    def copies_of(self, tensors: Sequence[Tensor]) -> list[Any]:
        """On the CPU they are the allocations themselves."""
        return [torch.from_numpy(tensor.allocation.view(np.uint8)).to(self.device) for tensor in tensors]

    def can_fill(self) -> bool:
        return True

    def fresh(self, count: int, fill: Callable[[Any], None]) -> Any:
        """So many bytes, which have been filled by the time that a kernel on any stream gets them."""
        block = torch.empty(count, dtype=torch.uint8, device=self.device)
        fill(block)
        return block

    def close(self) -> None:
        """Gives back the memory that torch does not know of."""
