"""What a backend reads and writes."""

import numpy as np

from tensor_conformance._basics.caching import cached_property
from tensor_conformance._basics.dtypes import BY_DTYPE, Array, DType, packed, unpacked
from tensor_conformance._model.addressing import Addressed
from tensor_conformance._model.backend import Violation, not_the_backends
from tensor_conformance._model.case import TensorSpec
from tensor_conformance._model.staging import Sparse
from tensor_conformance.layouts import Strided


class Tensor(Addressed):
    """A tensor in its layout, between guards. The suite makes these, and they are valid only during `run`.

    `storage` is a writable 1-D view of the physical elements in device order, padding and gaps included.
    `allocation` is `storage` with guard elements on each side: `storage[0]` is `allocation[offset]`.
    For a 4-bit or 2-bit dtype both are `uint8`, with the first slot in the lowest bits of each byte.
    """

    _sparse: Sparse | None = None  # if it is past 32 bits

    def __init__(self, spec: TensorSpec, allocation: Array, offset: int, size: int, dtype: DType | None = None) -> None:
        self.shape = spec.shape
        self.layout = spec.layout
        self.allocated = spec.allocated
        self.dtype = allocation.dtype if dtype is None else dtype
        self._allocation = allocation
        self.offset = offset
        self._storage = allocation[offset : offset + size]
        self._type = BY_DTYPE[self.dtype]
        self._taken: set[str] = set()  # the ways to its memory that the backend has used; all are raw but "copy"

    @cached_property
    def storage(self) -> Array:
        self._taken.add("storage")
        return self._storage.view()

    @cached_property
    def allocation(self) -> Array:
        self._taken.add("allocation")
        return self._allocation.view()

    @property
    def address(self) -> int:
        """Of the first element in host memory; for a packed dtype, of the byte that holds it."""
        self._taken.add("address")
        items = self.offset + self.storage_offset // self._type.slots_an_item
        return self._allocation.ctypes.data + items * self._allocation.itemsize

    @not_the_backends("reading a tensor for the backend")
    def numpy(self) -> Array:
        """A fresh C-contiguous array of the logical values."""
        self._taken.add("copy")
        if self._is_packed_view():
            byte, place = np.divmod(self.layout.positions(self.shape), self._type.slots_an_item)
            bits = self._storage[byte] >> self._type.bits * place & self._type.all_ones
            values = np.asarray(bits, np.uint8).view(self.dtype)
        else:
            slots = self._slots_in(unpacked(self._storage, self._type)) if self._type.is_packed else self._storage
            values = self.layout.read(slots, self.shape, self.allocated)
        if values.size == 0:
            # numpy gives a fresh empty array zero strides, which some runtimes refuse.
            return np.empty([max(n, 1) for n in self.shape], self.dtype)[tuple(map(slice, self.shape))]
        return values.copy()

    def assign(self, array: Array) -> None:
        """Stores logical values and leaves padding alone. Nothing is broadcast or cast."""
        values = np.asarray(array)
        if values.shape != self.shape:
            raise Violation("wrong_shape", f"the result has shape {list(values.shape)}, not {list(self.shape)}")
        if values.dtype != self.dtype:
            raise Violation("wrong_dtype", f"the result has dtype {values.dtype}, not {self.dtype}")
        self._taken.add("copy")
        self._store(values)

    @not_the_backends("storing the backend's result")
    def _store(self, values: Array) -> None:
        if self._is_packed_view():
            byte, places = np.divmod(self.layout.positions(self.shape).ravel(), self._type.slots_an_item)
            bits = self._type.bits_of(values.ravel())
            for place in range(self._type.slots_an_item):
                shift, chosen = place * self._type.bits, places == place
                others = self._storage[byte[chosen]] & (0xFF ^ self._type.all_ones << shift)
                self._storage[byte[chosen]] = others | bits[chosen] << shift
        elif self._type.is_packed:
            slots = unpacked(self._storage, self._type)
            self.layout.write(self._slots_in(slots), self.shape, self.allocated, values)
            self._storage[:] = packed(slots, self._type)
        else:
            self.layout.write(self._storage, self.shape, self.allocated, values)

    def _is_packed_view(self) -> bool:
        """Its storage may be vast, so it is never unpacked as a whole."""
        return self._type.is_packed and isinstance(self.layout, Strided)

    def _slots_in(self, slots: Array) -> Array:
        """Without the spare last ones."""
        return slots[: self.layout.storage_size(self.allocated)].view(self.dtype)

    def __repr__(self) -> str:
        return f"Tensor({self.dtype} {TensorSpec(self.shape, self.layout, self.allocated)})"
