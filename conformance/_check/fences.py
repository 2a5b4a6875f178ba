"""The extra passes of `overread`: each tensor's storage lies against a fence of pages that no kernel may touch.

A protected fence kills the process that touches it. An open one can be read, and is asked afterwards whether it was:
that is safe in the user's own process, and tells which tensor it was.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._check import pages
from tensor_conformance._check.call import Place
from tensor_conformance._check.margins import Margins
from tensor_conformance._check.outcome import TOUCHED
from tensor_conformance._check.plan import Plan, Region
from tensor_conformance._model.backend import Violation
from tensor_conformance._model.staging import Setting

# The passes, by the numbers that a watcher is told. Those of the ordinary passes count up from 0.
# The skewed ones have the fence after storage too, and leave only the inputs or only the outputs unaligned.
AFTER, BEFORE, SKEWED_INPUTS, SKEWED_OUTPUTS = SIDES = -1, -2, -3, -4
EXTRA_PASSES = (*SIDES, *Setting)
_SKEWED = {SKEWED_INPUTS: "inputs", SKEWED_OUTPUTS: "outputs"}
_IN_A_SETTING: dict[int, str] = {
    Setting.BUSY_STREAM: (
        "only when the current stream is not the default one, and is still busy: launch on the current stream, or have "
        "your own wait for it first and have it wait for yours afterwards"
    ),
    Setting.OTHER_DEVICE: (
        "only when the current device is not that of the tensors: launch inside `with torch.cuda.device(x.device)`"
    ),
    Setting.REPLAY: (
        "only when the call is captured in a CUDA graph, and that is replayed on new data and indices: do not wait for "
        "the device, and keep no value of a tensor on the host"
    ),
}

FENCE = 1 << 18  # bytes; one page would miss a read that is a long row too far
LEAST_ROOM = 1 << 20  # bytes between two fences. Nearly every tensor fits, so that nearly no case maps anything.
_WORD, _VECTOR, _WIDEST_VECTOR = 8, 16, 64  # bytes


def sides_of(plan: Plan) -> list[int]:
    """The passes that a case gets, in order. Storage of whole vectors is still aligned when it ends at a fence."""

    if plan.margins.edition > 1:
        for region in plan.allocations:
            if _is_aligned_by_luck(region.margins, region.storage_bytes, region.item.itemsize):
                return [AFTER, *_SKEWED, BEFORE]
    return [AFTER, BEFORE]


def _is_aligned_by_luck(margins: Margins, size: int, item: int) -> bool:
    return size > 0 and (size + margins.slack(size, item)) % max(_VECTOR, 2 * item, 2 * margins.align) == 0


@lru_cache(maxsize=64)
def margins_at(side: int | None, margins: Margins, *, is_input: bool) -> Margins:
    """Those by which a tensor is placed. One byte past whole words moves storage by an element, or by `align`."""
    if side not in _SKEWED:
        return margins
    is_skewed = is_input == (side == SKEWED_INPUTS)
    align = margins.align if is_skewed else max(margins.align, _WIDEST_VECTOR)
    return margins._replace(overread=rounded_up(margins.overread or 0, _WORD) + 1, align=align)


class Placing(Protocol):
    """Says where the tensors of a call lie, and looks at those places afterwards."""

    def places(self, plan: Plan, side: int) -> Sequence[Place | None]: ...

    def after_call(self, plan: Plan, side: int) -> None: ...


class Fences:
    """A pen for each tensor of a call, kept from case to case."""

    def __init__(self, *, is_protected: bool) -> None:
        self._is_protected = is_protected
        self._pens: dict[int, _Pen] = {}

    @cached_property
    def show_touches(self) -> bool:
        return self._is_protected or pages.touches_show()

    def places(self, plan: Plan, side: int) -> list[Place | None]:
        """None for a tensor whose reads are not checked."""
        places: list[Place | None] = []
        for region in plan.allocations:
            if (allowed := region.margins.overread) is None:
                places.append(None)
            else:
                places.append(self._pen(region.number, region.nbytes + allowed).place(region, side))
        return places

    def after_call(self, plan: Plan, side: int) -> None:
        """Raises `Violation` if an open fence was touched."""
        if self._is_protected:
            return
        fenced = (region for region in plan.allocations if region.margins.overread is not None)
        if touched := [region for region in fenced if pages.touched(self._pens[region.number].fences[side])]:
            self._pens.clear()  # a page stays touched
            whose = " and ".join(f"{region.name}'s" for region in touched)
            raise Violation("out_of_bounds", touch_in_words(whose, side, touched[0].margins.overread))

    def _pen(self, number: int, count: int) -> "_Pen":
        if number not in self._pens or len(self._pens[number].room) < count + pages.PAGE:
            self._pens[number] = _Pen(max(count + pages.PAGE, LEAST_ROOM), self._is_protected)
        return self._pens[number]


class _Pen:
    def __init__(self, count: int, is_protected: bool) -> None:
        block = pages.mapped(count + 2 * FENCE)
        self.room = block[FENCE:-FENCE]
        if count > LEAST_ROOM:
            pages.prefer_huge(self.room)
        self.fences = {side: block[:FENCE] if side == BEFORE else block[-FENCE:] for side in SIDES}
        if is_protected:
            pages.protect(self.fences[BEFORE])
            pages.protect(self.fences[AFTER])

    def place(self, region: Region, side: int) -> Place:
        """With as much of its guards as the fence leaves."""
        start, stop, length = kept_beside_a_fence(region, side)
        at = 0 if side == BEFORE else len(self.room) - length
        return (
            self.room[at : at + stop - start] if stop > start else np.ndarray(0, np.uint8, self.room, at),
            start,
            stop,
        )


def kept_beside_a_fence(region: Region, side: int) -> tuple[int, int, int]:
    """From which to which of its bytes an allocation holds, and the length of the room that reaches to the fence."""
    first, size = region.guard_bytes, region.storage_bytes
    if side == BEFORE:
        return first, region.nbytes, region.nbytes - first
    fence = first + size + _slack(side, region.margins, region.role.is_written, size, region.item.itemsize)
    # numpy points an empty slice at the start of its array, so that is where empty storage has to be.
    start = 0 if size else first
    return start, min(fence, region.nbytes), fence - start


@lru_cache(maxsize=256)
def _slack(side: int, margins: Margins, is_written: bool, size: int, item: int) -> int:
    return margins_at(side, margins, is_input=not is_written).slack(size, item)


def touch_in_words(whose: str, side: int, allowed: int | None = None) -> str:
    if side == BEFORE:
        return f"{TOUCHED} before the start of {whose} storage"
    limit = f", beyond the {allowed} bytes that `overread` allows" if allowed else ""
    return f"{TOUCHED} past the end of {whose} storage{limit}"


def pass_in_words(side: int) -> str:
    if side in _IN_A_SETTING:
        return _IN_A_SETTING[side]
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

    def places(self, plan: Plan, side: int) -> list[Place | None]:
        count = plan.allocations[0].nbytes
        self._block = pages.mapped(rounded_up(count + self._allowed + FENCE, pages.PAGE) + pages.PAGE)
        return [(self._block, 0, count), *[None] * len(plan.allocations[1:])]

    def after_call(self, plan: Plan, side: int) -> None:
        self.saw_a_copy = bool(pages.touched(self._block[-pages.PAGE :]))
