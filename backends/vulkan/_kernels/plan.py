"""A dispatch without its tensors, so that it can be worked out once for all the passes of a case."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tensor_conformance.backends.vulkan._dispatch import Binding, Dispatch
from tensor_conformance.backends.vulkan._kernels.grid import dispatch_groups
from tensor_conformance.shaders._shader import Shader


class Plan(NamedTuple):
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
