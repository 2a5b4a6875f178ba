"""Sets of byte ranges in a flat memory: moving them, and finding overlaps."""

from typing import NamedTuple

import numpy as np

from tensor_conformance.backends.tile._device.chip import Array, Bytes


class Spans(NamedTuple):
    start: Array
    size: Array


def move(target: Bytes, to: Array, source: Bytes, origin: Array, size: Array) -> None:
    """Copy `size[i]` bytes from `source[origin[i]]` to `target[to[i]]`, for every i."""
    first = int(size[0])
    if (size == first).all():
        _runs(target, first)[to] = _runs(source, first)[origin]
        return
    for length in set(size.tolist()):
        chosen = size == length
        _runs(target, length)[to[chosen]] = _runs(source, length)[origin[chosen]]


def _runs(memory: Bytes, length: int) -> np.ndarray:
    """A view whose element i is the `length` bytes from byte i on, so that one index moves one range."""
    return np.ndarray((memory.size - length + 1,), f"V{length}", memory, strides=(1,))


def disjoint(spans: Spans) -> bool:
    return bool((np.sort(spans.start)[1:] >= np.sort(spans.start + spans.size)[:-1]).all())


def first_overlap(ours: Spans, theirs: Spans) -> tuple[int, int] | None:
    """The positions of one of our ranges and one of theirs that share a byte."""
    order = np.argsort(theirs.start)
    reach = np.maximum.accumulate((theirs.start + theirs.size)[order])
    before = np.searchsorted(theirs.start[order], ours.start + ours.size)
    hits = (before > 0) & (reach[before - 1] > ours.start)
    if not hits.any():
        return None
    mine = int(hits.argmax())
    return mine, int(order[np.searchsorted(reach, ours.start[mine], side="right")])
