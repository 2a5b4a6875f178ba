"""How much memory lies on each side of a tensor's storage, to catch what a kernel writes there."""

from tensor_conformance._basics.fields import Shape
from tensor_conformance._basics.spans import rounded_up
from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.layouts import Layout
from tensor_conformance.layouts._base import blocks_of

ALIGNMENT = 256  # bytes, of storage; also the shortest guard
_LONGEST_GUARD = 1 << 24  # bytes, so that the guards of the largest tensors do not take twice their memory


def guard_slots(layout: Layout, shape: Shape, bits: int) -> int:
    """More than the longest step, and so many that storage stays aligned."""
    return rounded_up(min(_longest_step(layout, shape) + 1, 8 * _LONGEST_GUARD // bits), 8 * ALIGNMENT // bits)


def allocation_bytes(spec: TensorSpec, bits: int) -> int:
    """Of its storage and both guards."""
    storage = rounded_up(int(spec._storage_size()), 8 * ALIGNMENT // bits)
    return (storage + 2 * guard_slots(spec.layout, spec.allocated, bits)) * bits // 8


def _longest_step(layout: Layout, shape: Shape) -> int:
    """The most slots that a kernel strays by running one of its loops once too often: a row, a plane, a block."""
    size = int(layout.storage_size(shape))
    if len(shape) < 2 or 0 in shape:
        return size
    if (strides := strides_of(shape, layout)) is not None:
        return min(max(*map(abs, strides), shape[-1]), size)
    blocks = blocks_of(layout)  # any dim may be the outermost, and the one with the fewest steps has the longest
    steps = min(-(-extent // blocks.get(dim, 1)) for dim, extent in enumerate(shape, start=-len(shape)))
    return -(-size // steps)
