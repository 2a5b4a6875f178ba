"""How much memory a case takes: its tensors, and the guards that catch what a kernel writes beside them."""

from functools import lru_cache
from math import prod

from tensor_conformance._basics.fields import Shape
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.case import Case
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.layouts import Buffer, Layout
from tensor_conformance.layouts._base import blocks_of
from tensor_conformance.layouts.strided import Strided

# A vast view has few elements in much storage, which is mapped lazily. Each element may cost several pages.
_MOST_VAST_ELEMENTS, _LEAST_VAST_SLOTS = 1 << 18, 1 << 20
_MOST_VAST_BYTES = 1 << 39  # several times 2^32 of the widest elements, and a small part of the address space
MOST_DENSE_VALUES = 1 << 20  # of a listed operand beside dense tensors: the suite holds them as int64

ALIGNMENT = 256  # bytes, of storage; also the shortest guard
_LONGEST_GUARD = 1 << 24  # bytes, so that the guards of the largest tensors do not take twice their memory


def largest_tensor(case: Case) -> int:
    """Logical elements in the largest tensor."""
    return max(prod(spec.shape) for spec in case._tensors)


def elements_held(case: Case) -> int:
    """Elements in the inputs or in the outputs, whichever have more, with padding and gaps counted.

    The gaps of a vast view take no memory, and do not count.
    """
    return max([sum([elements_held_by(case, spec) for spec in side]) for side in (case.inputs, case.outputs)])


def elements_held_by(case: Case, spec: TensorSpec) -> int:
    return _extent(spec) if is_vast_view(case, spec) else max(spec._storage_size(), _extent(spec))


def slots_spanned(case: Case) -> int:
    return max(elements_held(case), *(spec._storage_size() for spec in case._tensors))


def is_vast_view(case: Case, spec: TensorSpec) -> bool:
    """Whether this tensor of the case is a vast view."""
    if not isinstance(spec.layout, Strided) or not case._is_past_32_bits or _extent(spec) > _MOST_VAST_ELEMENTS:
        return False
    return _LEAST_VAST_SLOTS < spec._storage_size() <= _MOST_VAST_BYTES // case._type_of(spec).dtype.itemsize


def is_dense(case: Case) -> bool:
    """Whether it is past 32 bits in separate C-order tensors of whole bytes, and so has a check of its own."""
    return case._is_past_32_bits and all(
        _is_in_c_order(spec)
        and spec.same_as is None
        and not case._type_of(spec).is_packed
        and not (role.is_listed and prod(spec.shape) > MOST_DENSE_VALUES)
        for role, spec in case._operands.each()
    )


def _is_in_c_order(spec: TensorSpec) -> bool:
    is_packed_view = isinstance(spec.layout, Strided) and spec.layout == Strided(strides_of(spec.shape, Buffer()) or ())
    return spec.allocated == spec.shape and (spec.layout == Buffer() or is_packed_view)


def _extent(spec: TensorSpec) -> int:
    # An empty tensor's other extents count too: kernels loop over them, and numpy has limits for them.
    return prod(spec.shape) or prod(extent or 1 for extent in spec.shape)


@lru_cache(maxsize=256)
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
