"""The data-movement ops: immutable, hashable plain data. Each file holds all that the suite knows of its ops."""

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.discovery import classes_in
from tensor_conformance.ops._arithmetic import Add, Multiply, ReduceMax
from tensor_conformance.ops._base import Box, Op
from tensor_conformance.ops._dataflow import Dataflow, Node
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._indexed import Indexed
from tensor_conformance.ops._links import dataflow
from tensor_conformance.ops._retyping import Retyping
from tensor_conformance.ops._roles import Parameter
from tensor_conformance.ops._steered import Along, Description, Overlapping, Steered
from tensor_conformance.ops.batch_take import BatchTake
from tensor_conformance.ops.bitcast import Bitcast
from tensor_conformance.ops.cache_update import CacheUpdate
from tensor_conformance.ops.chain import Chain
from tensor_conformance.ops.clone import Clone
from tensor_conformance.ops.concat import Concat
from tensor_conformance.ops.convert import Convert
from tensor_conformance.ops.copy_offset import CopyOffset
from tensor_conformance.ops.depth_to_space import DepthToSpace, SpaceToDepth
from tensor_conformance.ops.dynamic_slice import DynamicSlice, DynamicUpdate
from tensor_conformance.ops.elements import GatherElements, ScatterElements
from tensor_conformance.ops.expand import Expand, Repeat
from tensor_conformance.ops.fill import Fill
from tensor_conformance.ops.flip import Flip
from tensor_conformance.ops.gather import Gather, Take
from tensor_conformance.ops.gather_nd import GatherNd
from tensor_conformance.ops.graph import Graph
from tensor_conformance.ops.mixed_concat import MixedConcat
from tensor_conformance.ops.pad import Pad
from tensor_conformance.ops.pad_or_crop import PadOrCrop
from tensor_conformance.ops.permute import Permute, Transpose
from tensor_conformance.ops.quantize import Dequantize, Quantize
from tensor_conformance.ops.repeat_interleave import RepeatInterleave
from tensor_conformance.ops.reshape import Reshape
from tensor_conformance.ops.resize import Resize
from tensor_conformance.ops.roll import Roll
from tensor_conformance.ops.scatter import IndexCopy, Scatter
from tensor_conformance.ops.scatter_nd import ScatterNd
from tensor_conformance.ops.select import IndexSelect, Select
from tensor_conformance.ops.slice import Slice
from tensor_conformance.ops.split import Split
from tensor_conformance.ops.squeeze import Squeeze, Unsqueeze
from tensor_conformance.ops.triangle import Triangle
from tensor_conformance.ops.unfold import Unfold
from tensor_conformance.ops.where import Where

# The imports above are for editors and type checkers. Any op in this folder is found and exported without one.
__all__ = [
    "Add",
    "Along",
    "BatchTake",
    "Bitcast",
    "Boundary",
    "Box",
    "CacheUpdate",
    "Chain",
    "Choices",
    "Clone",
    "Concat",
    "Convert",
    "CopyOffset",
    "Dataflow",
    "DepthToSpace",
    "Dequantize",
    "Description",
    "DynamicSlice",
    "DynamicUpdate",
    "Edges",
    "Expand",
    "Fill",
    "Flip",
    "Frame",
    "Gather",
    "GatherElements",
    "GatherNd",
    "Graph",
    "IndexCopy",
    "IndexSelect",
    "Indexed",
    "MixedConcat",
    "Multiply",
    "Node",
    "Op",
    "Overlapping",
    "Pad",
    "PadOrCrop",
    "Parameter",
    "Permute",
    "Quantize",
    "ReduceMax",
    "Repeat",
    "RepeatInterleave",
    "Reshape",
    "Resize",
    "Retyping",
    "Roll",
    "Scatter",
    "ScatterElements",
    "ScatterNd",
    "Select",
    "Slice",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Steered",
    "Take",
    "Transpose",
    "Triangle",
    "Unfold",
    "Unsqueeze",
    "Where",
    "dataflow",
]

# Those of a row that names none.
_DEFAULT = (
    *("permute", "transpose", "copy_offset", "slice", "select", "index_select", "split", "concat"),
    *("expand", "repeat", "reshape", "squeeze", "unsqueeze", "flip", "pad", "clone"),
)
# The order of a run. Chains and graphs come last, so that a fault in one op is met in that op first.
_ORDER = (
    *_DEFAULT,
    *("take", "gather", "index_copy", "scatter", "roll", "depth_to_space", "space_to_depth", "convert"),
    *("batch_take", "gather_elements", "scatter_elements", "gather_nd", "scatter_nd", "dynamic_slice"),
    *("dynamic_update", "cache_update", "where", "repeat_interleave", "resize", "triangle", "unfold", "fill"),
    *("pad_or_crop", "bitcast", "mixed_concat", "quantize", "dequantize", "chain", "graph"),
)
_BUILT_IN = classes_in(__name__, Op, "name", _ORDER)
globals().update({op.__name__: op for op in _BUILT_IN.values()})
__all__ += [op.__name__ for op in _BUILT_IN.values() if op.__name__ not in __all__]
