"""A tensor's strides and offset, for kernels that take them."""

from functools import lru_cache

from tensor_conformance._basics.fields import Shape
from tensor_conformance.layouts import Buffer, Layout, RowMajor, Strided

_FASTEST_DIMS = {"width": -1, "height": -2, "channels": -3}


class Addressed:
    """Element `i` is `storage[storage_offset + sum(i * strides)]`."""

    shape: Shape
    layout: Layout

    @property
    def strides(self) -> tuple[int, ...] | None:
        """In elements. None unless the layout is a `Buffer`, `Strided` or `RowMajor`."""
        return strides_of(self.shape, self.layout)

    @property
    def storage_offset(self) -> int:
        """The slot of the first element."""
        return self.layout.offset if isinstance(self.layout, Strided) else 0


def strides_of(shape: Shape, layout: Layout) -> Shape | None:
    if isinstance(layout, Buffer):
        return _dense_strides(shape, layout.packed)
    if isinstance(layout, Strided):
        return layout.strides
    return _dense_strides(shape, "width") if isinstance(layout, RowMajor) else None


@lru_cache(maxsize=256)  # each call of a backend asks again
def _dense_strides(shape: Shape, packed: str) -> Shape:
    """Worked out here, since kernels must not depend on the oracle's arithmetic."""
    rank = len(shape)
    fastest = rank + _FASTEST_DIMS[packed]
    strides, stride = [0] * rank, 1
    for dim in sorted(range(rank), key=lambda dim: (dim != fastest, -dim)):
        strides[dim] = stride
        stride *= shape[dim]
    return tuple(strides)
