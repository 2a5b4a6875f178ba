"""A vast view, cut down to the slots that matter, so that a call's memory can hold it like any other tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.wraps import Wrap, true_slots, wraps_of
from tensor_conformance.layouts import Layout, Strided

_ISLAND = 32  # slots: whole bytes of any dtype, and the reach of a vector that strays


@dataclass(frozen=True)
class Islands(Layout):
    """The slots around each element of `view`, and around each place where a wrapped offset would land, in order."""

    view: Strided
    shape: Shape
    bits: int  # of an element

    kind = "islands"
    has_gaps = True

    @cached_property
    def wraps(self) -> list[Wrap]:
        return list(wraps_of(self.view, self.shape, self.bits))

    @cached_property
    def slots(self) -> Array:
        """Where each lies in the view's storage. Those outside it are guards."""
        ends = np.array([0, self.view.storage_size(self.shape)])
        centres = [ends, true_slots(self.view, self.shape), *(wrap.slots for wrap in self.wraps)]
        islands = np.unique(np.concatenate(centres, axis=None) // _ISLAND)
        with_neighbours = np.unique(islands[:, None] + (-1, 0, 1))
        return np.ravel(with_neighbours[:, None] * _ISLAND + np.arange(_ISLAND))

    def places_of(self, slots: Array) -> Array:
        """The inverse of `slots`."""
        return np.asarray(np.searchsorted(self.slots, slots))

    def storage_size(self, shape: Sequence[int]) -> int:
        return len(self.slots)

    def positions(self, shape: Sequence[int]) -> Array:
        return self._positions

    @cached_property
    def _positions(self) -> Array:
        return self.places_of(true_slots(self.view, self.shape))

    # The defaults would refuse a view whose elements share slots.

    def read(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        return storage[self._positions.reshape(-1)].reshape(shape)

    def write(self, storage: Array, shape: Shape, allocated: Shape, values: Array) -> None:
        storage[self._positions.reshape(-1)] = values.reshape(-1)

    def locate(self, shape: Shape, slot: int) -> tuple[object, str]:
        return self.view.locate(shape, int(self.slots[slot]))
