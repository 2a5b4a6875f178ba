"""The extra passes of `overread`: each tensor's storage lies against a fence of pages that no kernel may touch.

A protected fence kills the process that touches it. An open one can be read, and is asked afterwards whether it was:
that is safe in the user's own process, and tells which tensor it was.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from tensor_conformance._backend import Violation
from tensor_conformance._dtypes import Array
from tensor_conformance._engine import pages
from tensor_conformance._engine.margins import Margins
from tensor_conformance._engine.plan import Plan, Region
from tensor_conformance._tensor import Tensor

# The two passes, by the numbers that a watcher is told. Those of the ordinary passes count up from 0.
AFTER, BEFORE = SIDES = -1, -2

FENCE = 1 << 18  # bytes; one page would miss a read that is a long row too far
_LEAST_ROOM = 1 << 20  # bytes between two fences. Nearly every tensor fits, so that nearly no case maps anything.


class Fences:
    """A pen for each tensor of a call, kept from case to case."""

    def __init__(self, *, is_protected: bool) -> None:
        self._is_protected = is_protected
        self._pens: dict[int, _Pen] = {}

    @cached_property
    def show_touches(self) -> bool:
        return self._is_protected or pages.touches_show()

    @contextmanager
    def around(self, plan: Plan, side: int, tensors: Sequence[Tensor]) -> Iterator[list[Tensor]]:
        """Copies of the tensors, which are copied back. Raises `Violation` if an open fence was touched."""
        allowed = plan.margins.overread or 0
        pens = [self._pen(number, tensor._allocation.nbytes + allowed) for number, tensor in enumerate(tensors)]
        placed = [pen.place(tensor, side, plan.margins) for pen, tensor in zip(pens, tensors, strict=True)]
        try:
            yield [copy for copy, _ in placed]
        finally:  # a touch comes before whatever the backend went on to raise
            for copy, original in placed:
                original[...] = copy._allocation.view(np.uint8)
            if not self._is_protected:
                self._require_untouched(plan.allocations, pens, side, allowed)

    def _pen(self, number: int, count: int) -> "_Pen":
        if number not in self._pens or len(self._pens[number].room) < count + pages.PAGE:
            self._pens[number] = _Pen(max(count + pages.PAGE, _LEAST_ROOM), self._is_protected)
        return self._pens[number]

    def _require_untouched(self, regions: Sequence[Region], pens: Sequence["_Pen"], side: int, allowed: int) -> None:
        names = [region.name for region, pen in zip(regions, pens, strict=True) if pages.touched(pen.fences[side])]
        if names:
            self._pens.clear()  # a page stays touched
            raise Violation("out_of_bounds", touch_in_words(" and ".join(f"{name}'s" for name in names), side, allowed))


class _Pen:
    def __init__(self, count: int, is_protected: bool) -> None:
        block = pages.mapped(count + 2 * FENCE)
        self.room = block[FENCE:-FENCE]
        self.fences = {BEFORE: block[:FENCE], AFTER: block[-FENCE:]}
        for fence in self.fences.values() if is_protected else ():
            pages.protect(fence)

    def place(self, tensor: Tensor, side: int, margins: Margins) -> tuple[Tensor, Array]:
        """A copy with as much of its guards as the fence leaves, and the bytes of the original that it stands for."""
        item, whole = tensor._allocation.itemsize, tensor._allocation.view(np.uint8)
        first, size = tensor.offset * item, tensor._storage.nbytes
        if side == BEFORE:
            lead, kept, start = 0, whole[first:], 0
        else:
            slack = margins.slack(size, item)
            # numpy points an empty slice at the start of its array, so that is where empty storage has to be.
            lead = first if size else 0
            kept, start = whole[first - lead : first + size + slack], len(self.room) - slack - size - lead
        allocation = np.ndarray(len(kept) // item, tensor._allocation.dtype, self.room.data, start)
        allocation.view(np.uint8)[...] = kept
        return tensor._moved_to(allocation, lead // item), kept


def touch_in_words(whose: str, side: int, allowed: int | None = None) -> str:
    if side == BEFORE:
        return f"touched memory before the start of {whose} storage"
    limit = f", beyond the {allowed} bytes that `overread` allows" if allowed else ""
    return f"touched memory past the end of {whose} storage{limit}"


def pass_in_words(side: int) -> str:
    where = "starts just after" if side == BEFORE else "need not be aligned beyond `align`, and ends just before"
    return f"only in the pass for `overread` in which storage {where} a page that must not be touched"
