"""Where the elements of a vast view seem to be, to a kernel that works out their offsets in 32 bits."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape
from tensor_conformance.layouts import Strided


class Wrap(NamedTuple):
    integer: str  # "int32" or "uint32"
    unit: str  # "elements" or "bytes"
    slots: Array  # for each element. They count from the start of storage, and may lie outside it.


def true_slots(view: Strided, shape: Shape) -> Array:
    return np.asarray(view.offset + np.moveaxis(np.indices(shape), 0, -1) @ _used(view.strides, shape))


def wraps_of(view: Strided, shape: Shape, bits: int) -> Iterator[Wrap]:
    """Those that move some element. `bits` is the width of one."""
    indices, slots = np.moveaxis(np.indices(shape), 0, -1), true_slots(view, shape)
    for unit, integer in product(("elements", "bytes"), ("int32", "uint32")):
        period = 1 << 32 if unit == "elements" else (8 << 32) // bits
        lowest = -period // 2 if integer == "int32" else 0
        held = range(lowest, lowest + period)
        stages = _cut_at_each_stage(view.offset, indices, _used(view.strides, shape), held)
        for wrapped in {stage.tobytes(): np.asarray(stage) for stage in stages}.values():
            if (wrapped != slots).any():
                yield Wrap(integer, unit, wrapped)


def _cut_at_each_stage(offset: int, indices: Array, strides: Array, held: range) -> list[Array]:
    """Any part of `offset + sum(index * strides)` may be the one that is held in 32 bits."""

    def cut(number: Any) -> Any:
        return (number - held.start) % len(held) + held.start

    steps = indices @ strides
    return [
        cut(offset + steps),
        offset + cut(steps),
        cut(offset) + steps,
        offset + cut(indices * strides).sum(axis=-1),
        offset + indices @ cut(strides),
    ]


def _used(strides: Shape, shape: Shape) -> Array:
    """A stride that is never taken may be any number, even one past 64 bits."""
    return np.array([s if n > 1 and 0 not in shape else 0 for s, n in zip(strides, shape, strict=True)], np.int64)
