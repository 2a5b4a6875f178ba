"""The real memory behind a vast view. Only the pages of its islands exist, until a kernel touches others."""

from dataclasses import replace

import numpy as np

from tensor_conformance._basics.dtypes import Array, ElementType
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._check import pages
from tensor_conformance._check.free_memory import require_memory
from tensor_conformance._check.islands import Islands
from tensor_conformance._model.staging import PIECE, Sparse
from tensor_conformance._model.tensor import Tensor
from tensor_conformance._model.tensor_spec import TensorSpec

_NEAR = 1 << 18  # bytes of a gap beside an island, which a kernel that loads whole blocks may read
_SURELY_FREE = 1 << 26  # bytes; not worth asking the system about


class VastStorage:
    """It counts in items, of which one holds a slot, or several of a packed dtype. `guard` is in bytes."""

    def __init__(self, spec: TensorSpec, islands: Islands, element: ElementType, guard: int) -> None:
        self._spec, self._element = replace(spec, layout=islands.view), element
        self._slots_an_item, width = element.slots_an_item, element.raw.itemsize
        self._size, self._guard = -(-self._spec._storage_size() // self._slots_an_item), guard // width
        items = islands.slots[:: self._slots_an_item] // self._slots_an_item
        lead = (self._guard - int(items[0])) * width
        self._first = rounded_up(lead, pages.PAGE) // width  # of storage
        self._kept = self._first + items
        if (needed := len(np.unique(self._kept * width // pages.PAGE)) * pages.PAGE) > _SURELY_FREE:
            require_memory(needed)
        self._bytes = pages.mapped((int(self._kept[-1]) + 1 + self._guard) * width)
        self._items = self._bytes.view(element.raw)
        pieces = np.unique(self._kept * width // PIECE)
        starts = (pieces * PIECE).tolist()
        self._sparse = Sparse(self._bytes, [range(start - _NEAR, start + PIECE + _NEAR) for start in starts], pieces)

    def tensor(self, islands: Array) -> Tensor:
        """For the backend, holding these items."""
        self._items[self._kept] = islands
        allocation = self._items[self._first - self._guard : self._first + self._size + self._guard]
        allocation = allocation if self._element.is_packed else allocation.view(self._element.dtype)
        tensor = Tensor(self._spec, allocation, self._guard, self._size, self._element.dtype)
        tensor._sparse = self._sparse
        return tensor

    def collect(self, islands: Array, *, is_output: bool) -> None:
        """Copies what the backend left back into the items that it was given."""
        found = self._items[self._kept]
        if is_output and (used := self._spec._storage_size() % self._slots_an_item):  # the spare bits may hold anything
            last = np.searchsorted(self._kept, self._first + self._size - 1)
            low = (1 << used * self._element.bits) - 1
            found[last] = found[last] & low | islands[last] & (0xFF ^ low)
        islands[...] = found

    def stray_write(self) -> int | None:
        """The first slot between the islands that is no longer zero. It clears the islands, so ask it last."""
        width = self._element.raw.itemsize
        self._items[self._kept] = self._element.as_raw(0)
        ours = np.unique(self._kept * width // pages.PAGE) * pages.PAGE
        starts = np.array(pages.touched(self._bytes)) if pages.touches_show() else ours
        for start in starts.tolist():
            if (page := self._bytes[start : start + pages.PAGE]).max():
                return int((start + np.flatnonzero(page)[0]) // width - self._first) * self._slots_an_item
        return None
