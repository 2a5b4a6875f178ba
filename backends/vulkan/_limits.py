"""What a device can do, as plain data that needs no Vulkan loader."""

from math import prod
from typing import NamedTuple

from tensor_conformance.backends.vulkan._geometry import LANES

INSTALL_HINT = (
    "Install your GPU's Vulkan driver, or the software driver lavapipe "
    "(Debian and Ubuntu: apt install libvulkan1 mesa-vulkan-drivers)."
)


class Limits(NamedTuple):
    is_cpu: bool
    element_widths: tuple[int, ...]  # in bytes, that shaders can store in a buffer
    buffer_bytes: int
    uniform_bytes: int
    memory_bytes: int  # in one allocation
    push_bytes: int
    image_extent: dict[int, int]  # by the number of axes
    groups: tuple[int, ...]
    local_size: tuple[int, ...]
    invocations: int  # in one group
    shared_bytes: int

    def image_size(self, used: tuple[int, ...], margin: int, width: int) -> tuple[int, ...] | None:
        """The extents of an image for `used` texels and a margin, or None if the device cannot make one."""
        most = self.image_extent[len(used)]
        extents = [max(extent + margin, 1) for extent in used]
        if margin and self.is_cpu:
            # lavapipe compiles a shader again for each pattern of powers of two among its images' extents.
            extents = [max(n + 1, 3) if n.bit_count() == 1 and n < most else n for n in extents]
        return tuple(extents) if max(extents) <= most and prod(extents) * LANES * width <= self.memory_bytes else None
