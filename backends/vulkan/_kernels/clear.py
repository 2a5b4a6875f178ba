"""Zeros in an output's padding, by `clear.comp`. It clears the elements too, so it runs before the moves."""

from collections.abc import Sequence
from math import prod

from tensor_conformance import layouts, ops
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._geometry import bits_of, cdiv, is_nibble
from tensor_conformance.backends.vulkan._kernels.grid import as_words, dispatch_groups, whole
from tensor_conformance.backends.vulkan._kernels.view import AnyTensor
from tensor_conformance.backends.vulkan._tags import tag_strides
from tensor_conformance.shaders._catalog import CLEAR

_GROUP_SIZE = 64  # whole warps on any GPU, and within every device's limit
_WORD_BITS = 32


def clears(op: ops.Op, outputs: Sequence[AnyTensor]) -> list[Dispatch]:
    if isinstance(op, ops.CopyOffset):
        return []  # its destination holds data, and zeros in its padding already
    return [_clear(output, slots) for output in outputs if (slots := _slots_to_clear(output))]


def _slots_to_clear(tensor: AnyTensor) -> int:
    """All that are in use, or none where no padding has to be zeros."""
    if not isinstance(tensor.layout, layouts.Tagged) or tensor.layout.padding != "zero":
        return 0
    slots = tag_strides(tensor.shape, tensor.layout.tag).slots
    # The spare half of the last byte is padding. In a dynamic tensor it is past the part in use.
    if is_nibble(tensor.dtype) and tensor.shape == tensor.allocated:
        slots += slots % 2
    return slots if slots > prod(tensor.shape) else 0


def _clear(tensor: AnyTensor, slots: int) -> Dispatch:
    first_word = tensor.offset * tensor.dtype.itemsize * 8 // _WORD_BITS
    whole_words, last_bits = divmod(slots * bits_of(tensor.dtype), _WORD_BITS)
    push = as_words(first_word, whole_words, last_bits)
    return dispatch_groups(CLEAR, [whole(tensor)], cdiv(whole_words + 1, _GROUP_SIZE), _GROUP_SIZE, push=push)
