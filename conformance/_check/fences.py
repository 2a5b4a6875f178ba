"""The extra passes of `overread`: each tensor's storage lies against a fence of pages that no kernel may touch.

A protected fence kills the process that touches it. An open one can be read, and is asked afterwards whether it was:
that is safe in the user's own process, and tells which tensor it was.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._check import pages
from tensor_conformance._check.margins import Margins
from tensor_conformance._check.outcome import TOUCHED
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance._model.backend import Violation
from tensor_conformance._model.tensor import Tensor

# The passes, by the numbers that a watcher is told. Those of the ordinary passes count up from 0.
# The skewed ones have the fence after storage too, and leave only the inputs or only the outputs unaligned.
AFTER, BEFORE, SKEWED_INPUTS, SKEWED_OUTPUTS = SIDES = -1, -2, -3, -4
_SKEWED = {SKEWED_INPUTS: "inputs", SKEWED_OUTPUTS: "outputs"}

FENCE = 1 << 18  # bytes; one page would miss a read that is a long row too far
_LEAST_ROOM = 1 << 20  # bytes between two fences. Nearly every tensor fits, so that nearly no case maps anything.
_WORD, _VECTOR, _WIDEST_VECTOR = 8, 16, 64  # bytes


def sides_of(plan: Plan) -> list[int]:
    """The passes that a case gets, in order. Storage of whole vectors is still aligned when it ends at a fence."""

    def is_aligned_by_luck(region: Region) -> bool:
        size, item = (region.last - region.first) * region.type.bits // 8, region.type.dtype.itemsize
        reach = size + region.margins.slack(size, item)
        return size > 0 and reach % max(_VECTOR, 2 * item, 2 * region.margins.align) == 0

    needs_skew = not plan.margins.is_first_edition and any(map(is_aligned_by_luck, plan.allocations))
    return [AFTER, *_SKEWED, BEFORE] if needs_skew else [AFTER, BEFORE]


def margins_at(side: int | None, margins: Margins, *, is_input: bool) -> Margins:
    """Those by which a tensor is placed. One byte past whole words moves storage by an element, or by `align`."""
    if side not in _SKEWED:
        return margins
    is_skewed = is_input == (side == SKEWED_INPUTS)
    align = margins.align if is_skewed else max(margins.align, _WIDEST_VECTOR)
    return margins._replace(overread=rounded_up(margins.overread or 0, _WORD) + 1, align=align)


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
        copies, fenced, originals = list(tensors), [], []
        for number, (region, tensor) in enumerate(zip(plan.allocations, tensors, strict=True)):
            if (allowed := region.margins.overread) is not None:
                pen = self._pen(number, tensor._allocation.nbytes + allowed)
                margins = margins_at(side, region.margins, is_input=not region.role.is_written)
                copies[number], original = pen.place(tensor, side, margins)
                fenced.append((region, pen))
                originals.append((copies[number], original))
        try:
            yield copies
        finally:  # a touch comes before whatever the backend went on to raise
            for copy, original in originals:
                original[...] = copy._allocation.view(np.uint8)
            if not self._is_protected:
                self._require_untouched(fenced, side)

    def _pen(self, number: int, count: int) -> "_Pen":
        if number not in self._pens or len(self._pens[number].room) < count + pages.PAGE:
            self._pens[number] = _Pen(max(count + pages.PAGE, _LEAST_ROOM), self._is_protected)
        return self._pens[number]

    def _require_untouched(self, fenced: Sequence[tuple[Region, "_Pen"]], side: int) -> None:
        if touched := [region for region, pen in fenced if pages.touched(pen.fences[side])]:
            self._pens.clear()  # a page stays touched
            whose = " and ".join(f"{region.name}'s" for region in touched)
            raise Violation("out_of_bounds", touch_in_words(whose, side, touched[0].margins.overread))


class _Pen:
    def __init__(self, count: int, is_protected: bool) -> None:
        block = pages.mapped(count + 2 * FENCE)
        self.room = block[FENCE:-FENCE]
        self.fences = {side: block[:FENCE] if side == BEFORE else block[-FENCE:] for side in SIDES}
        if is_protected:
            pages.protect(self.fences[BEFORE])
            pages.protect(self.fences[AFTER])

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
        return f"{TOUCHED} before the start of {whose} storage"
    limit = f", beyond the {allowed} bytes that `overread` allows" if allowed else ""
    return f"{TOUCHED} past the end of {whose} storage{limit}"


def pass_in_words(side: int) -> str:
    if side == BEFORE:
        return "only in the pass for `overread` in which storage starts just after a page that must not be touched"
    if side in _SKEWED:
        return f"only in the pass in which the {_SKEWED[side]} alone need not be aligned beyond the row's `align`"
    return (
        "only when each tensor ends just before a page that must not be touched, and so may be unaligned: mask a read "
        "past the end, or state `overread=` if it is meant; state `align=` if the kernel needs aligned storage"
    )


class CopyProbe:
    """Finds out whether a backend copies whole allocations, as to a GPU. Its kernels would then never meet a fence.

    The first tensor's allocation ends with one more page, too far from storage for anything but a copy to touch.
    """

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
