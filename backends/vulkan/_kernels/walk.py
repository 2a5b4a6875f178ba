"""A move between two buffers as nested loops with a stride on each side, and the host side of `walk.glsl`."""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

from tensor_conformance import layouts
from tensor_conformance.backends.vulkan._geometry import Ints, addressing, cdiv, is_nibble
from tensor_conformance.backends.vulkan._kernels.grid import as_words, guard_slots, has_tag_blocks
from tensor_conformance.backends.vulkan._kernels.moves import Move
from tensor_conformance.backends.vulkan._kernels.view import AnyTensor

MAX_DIGITS = 8
WIDEST = 16


class Loop(NamedTuple):
    extent: int
    source: int
    target: int

    @property
    def is_contiguous(self) -> bool:
        return self.source == self.target == 1


class Walk(NamedTuple):
    """Offsets and strides are in elements of `width` bytes, which may each be several of the tensor's own."""

    width: int
    source_base: int
    target_base: int
    loops: tuple[Loop, ...]  # one at least, in the target's order, fastest first


def walk_of(move: Move) -> Walk | None:
    """The walk in the widest elements that alignment allows, or None unless strides alone describe the move."""
    walk = element_walk(move)
    return _widened(walk) if walk else None


def element_walk(move: Move) -> Walk | None:
    """The walk in the tensors' own elements."""
    if move.outside or move.listed or not (_has_plain_strides(move.source) and _has_plain_strides(move.target)):
        return None
    source_base, own_strides = base_and_strides(move.source)
    target_base, target_strides = base_and_strides(move.target)
    source_strides = _viewed(move.source.shape, own_strides, move.view)
    if source_strides is None:
        return None
    source_base += sum(map(int.__mul__, move.source_start, source_strides))
    target_base += sum(map(int.__mul__, move.target_start, target_strides))

    loops: list[Loop] = []
    for extent, read, step, target in zip(move.extent, move.source_dims, move.steps, target_strides, strict=True):
        period = min(extent, move.view[read])
        loops += Loop(period, step * source_strides[read], target), Loop(extent // period, 0, period * target)
    # Kernels go forwards through the target, so a loop that would not is run from its other end.
    for place, (extent, source, target) in enumerate(loops):
        if target < 0:
            source_base += (extent - 1) * source
            target_base += (extent - 1) * target
            loops[place] = Loop(extent, -source, -target)
    merged = _merged(loops)
    if len(merged) > MAX_DIGITS:
        return None
    return Walk(move.source.dtype.itemsize, source_base, target_base, merged)


def _has_plain_strides(tensor: AnyTensor) -> bool:
    """Whether it has one stride for each dim, in whole bytes."""
    is_strided = isinstance(tensor.layout, layouts.Buffer | layouts.Strided | layouts.Tagged)
    return is_strided and not has_tag_blocks(tensor) and not is_nibble(tensor.dtype)


def base_and_strides(tensor: AnyTensor) -> tuple[int, Ints]:
    """The base counts slots from the start of the allocation, and the strides are in numpy order."""
    address = addressing(tensor.shape, tensor.layout)
    return guard_slots(tensor) + address.offset, address.strides[::-1]


def _viewed(shape: Ints, strides: Ints, view: Ints) -> Ints | None:
    """The strides under which the same elements have another shape, if there are any."""
    if view == shape:
        return strides
    c_order = [Loop(extent, strides[dim], prod(shape[dim + 1 :])) for dim, extent in enumerate(shape)]
    runs = iter(_merged(c_order))
    viewed, left, stride = [], 1, 0
    for extent in reversed(view):
        if left == 1 and extent > 1:
            left, stride, _ = next(runs)
        if left % extent:
            return None
        viewed.append(stride)
        left, stride = left // extent, stride * extent
    return tuple(reversed(viewed))


def _merged(loops: Sequence[Loop]) -> tuple[Loop, ...]:
    """The loops in the target's order. One that only continues the loop inside it is folded into that."""
    merged: list[Loop] = []
    for loop in sorted([loop for loop in loops if loop.extent > 1], key=lambda loop: loop.target):
        if merged:
            extent, source, target = merged[-1]
            if (loop.source, loop.target) == (extent * source, extent * target):
                merged[-1] = Loop(extent * loop.extent, source, target)
                continue
        merged.append(loop)
    return tuple(merged) or (Loop(1, 1, 1),)


def _widened(walk: Walk) -> Walk:
    """Takes as many elements for one as alignment allows, where the inner loop is contiguous on both sides."""
    inner, *outer = walk.loops
    if not inner.is_contiguous:
        return walk
    strides = [stride for loop in outer for stride in (loop.source, loop.target)]
    times = gcd(WIDEST // walk.width, inner.extent, walk.source_base, walk.target_base, *strides)
    if times == 1:
        return walk
    loops = [Loop(inner.extent // times, 1, 1), *(Loop(n, s // times, t // times) for n, s, t in outer)]
    return Walk(walk.width * times, walk.source_base // times, walk.target_base // times, _merged(loops))


def divider(divisor: int) -> tuple[int, int]:
    """The multiplier and shift that `divide.glsl` takes."""
    shift = (divisor - 1).bit_length()
    return (((1 << shift) - divisor) << 32) // divisor + 1, shift


Digit = tuple[int, Ints]  # an extent, and the stride of each offset


def folded(digits: Sequence[Digit]) -> list[tuple[int, list[int]]]:
    """For each digit, the extent of the one before, and the steps that multiply its quotient."""
    before = [(1, (0,) * len(digits[0][1])), *digits]
    return [
        (extent, [stride - extent * inner for stride, inner in zip(strides, inner_strides, strict=True)])
        for (_, strides), (extent, inner_strides) in zip(digits, before, strict=False)
    ]


def walk_block(base: Ints, digits: Sequence[Digit]) -> bytes:
    """The uniform block `Walk`, for up to four offsets."""
    unused = [0] * (4 - len(base))
    words = [*base, *unused, prod([extent for extent, _ in digits]), 0, 0, 0]
    for divisor, steps in folded(digits):
        words += *steps, *unused, *divider(divisor), 0, 0
    return as_words(*words) + bytes(32 * (MAX_DIGITS + 1 - len(digits)))


def small_digits(digits: Sequence[Digit]) -> bytes:
    """A list of `SmallDigit`, for up to four offsets."""
    digits = [digit for digit in digits if digit[0] > 1] or digits[:1]  # an extent of 1 would end the list early
    words: list[int] = []
    for divisor, steps in folded(digits):
        words += *[*steps, 0, 0, 0][:4], cdiv(1 << 32, divisor), 0, 0, 0
    return as_words(*words) + bytes(32 * (MAX_DIGITS + 1 - len(digits)))
