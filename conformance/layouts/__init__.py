"""How a tensor's elements lie in storage: immutable, hashable plain data."""

from tensor_conformance._basics.discovery import classes_in
from tensor_conformance.layouts._base import Family, Layout
from tensor_conformance.layouts.packed import Blocked, Buffer, Texture
from tensor_conformance.layouts.paged import RowMajor, Shard, Tiled
from tensor_conformance.layouts.strided import Strided
from tensor_conformance.layouts.tagged import Tagged

# The imports above are for editors and type checkers. Any layout in this folder is found and exported without one.
__all__ = ["Blocked", "Buffer", "Family", "Layout", "RowMajor", "Shard", "Strided", "Tagged", "Texture", "Tiled"]

# In order of simplicity, which is the order that failures shrink in.
_BUILT_IN = classes_in(__name__, Layout, "kind", ["buffer", "strided", "texture", "blocked", "row_major", "tiled"])
globals().update({layout.__name__: layout for layout in _BUILT_IN.values()})
__all__ += [layout.__name__ for layout in _BUILT_IN.values() if layout.__name__ not in __all__]
