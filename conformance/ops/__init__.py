"""The data-movement ops: immutable, hashable plain data."""

from tensor_conformance.ops._base import Op
from tensor_conformance.ops._extract import IndexSelect, Select, Slice, Split
from tensor_conformance.ops._place import Concat, CopyOffset, Pad
from tensor_conformance.ops._reorder import Clone, Flip, Permute, Transpose
from tensor_conformance.ops._reshape import Expand, Repeat, Reshape, Squeeze, Unsqueeze

__all__ = [
    "Clone",
    "Concat",
    "CopyOffset",
    "Expand",
    "Flip",
    "IndexSelect",
    "Op",
    "Pad",
    "Permute",
    "Repeat",
    "Reshape",
    "Select",
    "Slice",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
]

# Backends get these sixteen unless they say otherwise, so an op that is added later must stay out of this tuple.
_ORIGINAL: tuple[type[Op], ...] = (
    *(Permute, Transpose, CopyOffset, Slice, Select, IndexSelect, Split, Concat),
    *(Expand, Repeat, Reshape, Squeeze, Unsqueeze, Flip, Pad, Clone),
)
_BY_NAME = {op.name: op for op in _ORIGINAL}
