"""The data-movement ops: immutable, hashable plain data. Each file holds all that the suite knows of its ops."""

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.discovery import classes_in
from tensor_conformance.ops._arithmetic import Add, Multiply, ReduceMax
from tensor_conformance.ops._base import Box, Op
from tensor_conformance.ops._dataflow import Dataflow, Node
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._graph import Graph
from tensor_conformance.ops._indexed import Indexed
from tensor_conformance.ops._links import dataflow
from tensor_conformance.ops._steered import Along, Description, Overlapping, Steered
from tensor_conformance.ops.chain import Chain
from tensor_conformance.ops.clone import Clone
from tensor_conformance.ops.concat import Concat
from tensor_conformance.ops.convert import Convert
from tensor_conformance.ops.copy_offset import CopyOffset
from tensor_conformance.ops.depth_to_space import DepthToSpace, SpaceToDepth
from tensor_conformance.ops.expand import Expand, Repeat
from tensor_conformance.ops.flip import Flip
from tensor_conformance.ops.gather import Gather, Take
from tensor_conformance.ops.pad import Pad
from tensor_conformance.ops.permute import Permute, Transpose
from tensor_conformance.ops.reshape import Reshape
from tensor_conformance.ops.roll import Roll
from tensor_conformance.ops.scatter import IndexCopy, Scatter
from tensor_conformance.ops.select import IndexSelect, Select
from tensor_conformance.ops.slice import Slice
from tensor_conformance.ops.split import Split
from tensor_conformance.ops.squeeze import Squeeze, Unsqueeze

# The imports above are for editors and type checkers. Any op in this folder is found and exported without one.
__all__ = [
    "Add",
    "Along",
    "Boundary",
    "Box",
    "Chain",
    "Choices",
    "Clone",
    "Concat",
    "Convert",
    "CopyOffset",
    "Dataflow",
    "DepthToSpace",
    "Description",
    "Edges",
    "Expand",
    "Flip",
    "Frame",
    "Gather",
    "Graph",
    "IndexCopy",
    "IndexSelect",
    "Indexed",
    "Multiply",
    "Node",
    "Op",
    "Overlapping",
    "Pad",
    "Permute",
    "ReduceMax",
    "Repeat",
    "Reshape",
    "Roll",
    "Scatter",
    "Select",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Steered",
    "Take",
    "Transpose",
    "Unsqueeze",
    "dataflow",
]

# Those of a row that names none.
_DEFAULT = (
    *("permute", "transpose", "copy_offset", "slice", "select", "index_select", "split", "concat"),
    *("expand", "repeat", "reshape", "squeeze", "unsqueeze", "flip", "pad", "clone"),
)
# The order of a run. Chains come last, so that a fault in one op is met in that op first.
_ORDER = (
    *_DEFAULT,
    *("take", "gather", "index_copy", "scatter", "roll", "depth_to_space", "space_to_depth", "convert", "chain"),
)
_BUILT_IN = classes_in(__name__, Op, "name", _ORDER)
globals().update({op.__name__: op for op in _BUILT_IN.values()})
__all__ += [op.__name__ for op in _BUILT_IN.values() if op.__name__ not in __all__]
