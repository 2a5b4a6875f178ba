"""What the `vulkan` backend declares on a device."""

from collections.abc import Callable, Collection
from functools import partial

from tensor_conformance import Case, Supports, layouts
from tensor_conformance.backends.vulkan._kernels.convert import FLOAT_FORMATS

# By width in bytes.
_DTYPES = {
    1: ("bool", "int8", "uint8", "float8_e4m3fn", "float8_e5m2"),
    2: ("int16", "uint16", "float16", "bfloat16"),
    4: ("int32", "uint32", "float32"),
    8: ("int64", "float64", "uint64", "complex64"),
    16: ("complex128",),
}
_NIBBLE_DTYPES = ("int4", "uint4", "float4_e2m1fn")  # reached through 4-byte words, which every device can store
_WIDEST_LANE = 4  # bytes; devices have no images of 64-bit lanes
_BUFFERS = (layouts.Buffer, layouts.Strided)

# Any op works in any layout, but each one in a row adds cases to every run: all common tags for the other ops too
# would add about 5,600. So those get one tag of each kind of padding.
_MAIN_OPS = ("clone", "permute", "slice", "concat")
_OTHER_OPS = (
    *("transpose", "copy_offset", "select", "index_select", "split", "expand"),
    *("repeat", "reshape", "squeeze", "unsqueeze", "flip", "pad"),
)
_TAGS_OF_OTHER_OPS = (layouts.Tagged("aBcd16b"), layouts.Tagged("aBc8b", padding="zero"))

# On buffers and strided buffers only. A chain is made of the ops of its own row, so that row has the others too.
_BUFFER_OPS = ("take", "gather", "index_copy", "scatter", "roll", "depth_to_space", "space_to_depth", "chain")
_NEVER_IN_A_CHAIN = ("concat", "split", "copy_offset", "take", "gather", "index_copy", "scatter")
_PAD_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")
_INDEX_DTYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")  # all read as words
_ALIASING = ("inputs", "in_place", "overlap")


def capabilities_for(widths: Collection[int], fits: Callable[[Case], bool]) -> list[Supports]:
    """`widths` are those of the elements that the device's shaders can store in a buffer."""
    narrow = [name for width in widths if width <= _WIDEST_LANE for name in _DTYPES[width]]
    every = [*(name for width in widths for name in _DTYPES[width]), *_NIBBLE_DTYPES]
    row = partial(Supports, dynamic_shapes=True, where=fits)
    buffer_row = partial(row, dtypes=every, negative_strides=True, zero_padding=True)
    rows = [
        row(dtypes=narrow, layouts=[*_BUFFERS, layouts.Texture]),
        buffer_row(ops=_MAIN_OPS, layouts=[*_BUFFERS, layouts.Tagged]),
        buffer_row(ops=_OTHER_OPS, layouts=[*_BUFFERS, *_TAGS_OF_OTHER_OPS]),
    ]
    if 1 in widths:
        rows.append(row(ops=_MAIN_OPS, dtypes=["int8"], layouts=[layouts.Blocked, *_BUFFERS, layouts.Texture]))
    every_op = (*_MAIN_OPS, *_OTHER_OPS, *_BUFFER_OPS)
    links = [name for name in every_op if name not in _NEVER_IN_A_CHAIN]
    plain_row = partial(row, layouts=_BUFFERS, negative_strides=True, pad_modes=_PAD_MODES)
    return [
        *rows,
        plain_row(ops=every_op, dtypes=every, index_dtypes=_INDEX_DTYPES, aliasing=_ALIASING),
        plain_row(ops=["convert", *links], dtypes=[name for name in FLOAT_FORMATS if name in every]),
    ]
