"""Vulkan compute: the `vulkan` backend, and the layer under it that puts any shader under test.

Importing this package needs no Vulkan loader. Only `setup` opens one.
"""

from tensor_conformance.backends.vulkan import executorch
from tensor_conformance.backends.vulkan._backend import VulkanBackend
from tensor_conformance.backends.vulkan._dispatch import Allocation, Dispatch, Scratch
from tensor_conformance.backends.vulkan._shader_backend import ShaderBackend
from tensor_conformance.shaders._shader import Shader, ShaderError

__all__ = ["Allocation", "Dispatch", "Scratch", "Shader", "ShaderBackend", "ShaderError", "VulkanBackend", "executorch"]
