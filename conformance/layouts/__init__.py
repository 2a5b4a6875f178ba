"""How a tensor's elements lie in storage: immutable, hashable plain data."""

from tensor_conformance.layouts._base import Layout
from tensor_conformance.layouts._packed import Blocked, Buffer, Texture
from tensor_conformance.layouts._paged import RowMajor, Shard, Tiled
from tensor_conformance.layouts._strided import Strided

__all__ = ["Blocked", "Buffer", "Layout", "RowMajor", "Shard", "Strided", "Texture", "Tiled"]

# In order of simplicity, which is the order that failures shrink in.
_BY_KIND: dict[str, type[Layout]] = {
    layout.kind: layout for layout in (Buffer, Strided, Texture, Blocked, RowMajor, Tiled)
}
