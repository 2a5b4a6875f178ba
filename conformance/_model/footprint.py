"""How large a case is."""

from math import prod

from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance.layouts.strided import Strided

# A vast view has few elements in much storage, which is mapped lazily. Each element may cost several pages.
_MOST_VAST_ELEMENTS, _LEAST_VAST_SLOTS = 1 << 18, 1 << 20
_MOST_VAST_BYTES = 1 << 39  # several times 2^32 of the widest elements, and a small part of the address space


def largest_tensor(case: Case) -> int:
    """Logical elements in the largest tensor."""
    return max(prod(spec.shape) for spec in case._tensors)


def elements_held(case: Case) -> int:
    """Elements in the inputs or in the outputs, whichever have more, with padding and gaps counted.

    The gaps of a vast view take no memory, and do not count.
    """
    return max(sum(elements_held_by(case, spec) for spec in side) for side in (case.inputs, case.outputs))


def elements_held_by(case: Case, spec: TensorSpec) -> int:
    return _extent(spec) if is_vast_view(case, spec) else max(spec._storage_size(), _extent(spec))


def slots_spanned(case: Case) -> int:
    return max(elements_held(case), *(spec._storage_size() for spec in case._tensors))


def is_vast_view(case: Case, spec: TensorSpec) -> bool:
    """Whether this tensor of the case is a vast view."""
    if not isinstance(spec.layout, Strided) or not case._is_past_32_bits or _extent(spec) > _MOST_VAST_ELEMENTS:
        return False
    return _LEAST_VAST_SLOTS < spec._storage_size() <= _MOST_VAST_BYTES // case._type_of(spec).dtype.itemsize


def _extent(spec: TensorSpec) -> int:
    # An empty tensor's other extents count too: kernels loop over them, and numpy has limits for them.
    return prod(extent or 1 for extent in spec.shape)
