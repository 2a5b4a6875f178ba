"""What the dispatches of all our shaders share."""

import struct
from collections.abc import Mapping, Sequence
from math import isqrt
from typing import NamedTuple

from tensor_conformance import layouts
from tensor_conformance.backends.vulkan._dispatch import Allocation, Binding, Dispatch
from tensor_conformance.backends.vulkan._geometry import addressing, cdiv, is_nibble
from tensor_conformance.backends.vulkan._kernels.view import AnyTensor, View
from tensor_conformance.shaders._shader import Shader


def dispatch_groups(
    shader: Shader,
    bindings: Sequence[Binding],
    groups: int,
    group_size: int,
    *,
    constants: Mapping[int, int] | None = None,
    push: bytes = b"",
) -> Dispatch:
    """A line of groups, split into the rows of a square. Even short lines are, so that small cases test the split."""
    row = isqrt(groups - 1) + 1
    size = row * group_size, cdiv(groups, row)
    return Dispatch(shader, bindings, size, local_size=group_size, constants=constants or {}, push=push)


def is_texture(tensor: AnyTensor) -> bool:
    return isinstance(tensor.layout, layouts.Texture)


def has_tag_blocks(tensor: AnyTensor) -> bool:
    return isinstance(tensor.layout, layouts.Tagged) and any(addressing(tensor.shape, tensor.layout).blocks)


def guard_slots(tensor: AnyTensor) -> int:
    """`offset` counts bytes where two elements share one."""
    return 2 * tensor.offset if is_nibble(tensor.dtype) else tensor.offset


def whole(tensor: AnyTensor) -> Binding:
    """A binding that has both guards in range, so that a write before a buffer shows as well as one after it."""
    if isinstance(tensor, View):
        return tensor.memory
    return tensor if is_texture(tensor) else Allocation(tensor)


def as_words(*values: int) -> bytes:
    """Modulo 2^32, as the shaders' own arithmetic is."""
    return struct.pack(f"{len(values)}I", *[value & 0xFFFFFFFF for value in values])


class Launch(NamedTuple):
    """A dispatch without its tensors, so that it can be worked out once for all the passes of a case."""

    shader: Shader
    groups: int
    group_size: int
    constants: Mapping[int, int]
    blocks: Sequence[bytes] = ()
    push: bytes = b""

    def dispatch(self, target: Binding, source: Binding) -> Dispatch:
        bindings = [target, source, *self.blocks]
        return dispatch_groups(
            self.shader, bindings, self.groups, self.group_size, constants=self.constants, push=self.push
        )
