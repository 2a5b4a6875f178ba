"""Finds out whether a backend copies whole allocations, as to a GPU. Its kernels would then never meet a fence."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tensor_conformance._basics.spans import rounded_up
from tensor_conformance._check import pages
from tensor_conformance._check.fences import FENCE
from tensor_conformance._model.tensor import Tensor


class CopyProbe:
    """The first tensor's allocation ends with one more page, too far from storage for anything but a copy to touch."""

    def __init__(self, allowed: int) -> None:
        self._allowed = allowed  # bytes past the end of storage that a kernel may read
        self.saw_a_copy = False

    @contextmanager
    def around(self, tensors: Sequence[Tensor]) -> Iterator[list[Tensor]]:
        first, *others = tensors
        original = first._allocation.view(np.uint8)
        block = pages.mapped(rounded_up(len(original) + self._allowed + FENCE, pages.PAGE) + pages.PAGE)
        block[: len(original)] = original
        try:
            yield [first._moved_to(block.view(first._allocation.dtype), first.offset), *others]
        finally:
            original[...] = block[: len(original)]
        self.saw_a_copy = bool(pages.touched(block[-pages.PAGE :]))
