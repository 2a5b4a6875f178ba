"""Asks a physical device what it has."""

from typing import Any

from tensor_conformance.backends.vulkan._requirements import CAPABILITIES, Offer
from tensor_conformance.backends.vulkan._runtime.api import NULL, Handle, ffi, lib, listed, struct, text, vk

_CORE_FEATURES = ("VkPhysicalDevice16BitStorageFeatures", "VkPhysicalDeviceVariablePointersFeatures")
# Each is enabled where it is offered, with all the features of its struct.
_EXTENSIONS = {
    "VK_KHR_8bit_storage": "VkPhysicalDevice8BitStorageFeatures",
    "VK_KHR_shader_float16_int8": "VkPhysicalDeviceShaderFloat16Int8Features",
    "VK_KHR_shader_integer_dot_product": "VkPhysicalDeviceShaderIntegerDotProductFeatures",
    "VK_KHR_shader_subgroup_extended_types": "VkPhysicalDeviceShaderSubgroupExtendedTypesFeatures",
    "VK_KHR_shader_atomic_int64": "VkPhysicalDeviceShaderAtomicInt64Features",
    "VK_KHR_uniform_buffer_standard_layout": "VkPhysicalDeviceUniformBufferStandardLayoutFeatures",
    "VK_KHR_vulkan_memory_model": "VkPhysicalDeviceVulkanMemoryModelFeatures",
    "VK_KHR_maintenance4": "VkPhysicalDeviceMaintenance4Features",
    "VK_KHR_workgroup_memory_explicit_layout": "VkPhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR",
    "VK_EXT_scalar_block_layout": "VkPhysicalDeviceScalarBlockLayoutFeatures",
    "VK_EXT_shader_atomic_float": "VkPhysicalDeviceShaderAtomicFloatFeaturesEXT",
    "VK_KHR_shader_float_controls": None,
    "VK_KHR_shader_non_semantic_info": None,
    "VK_EXT_shader_subgroup_ballot": None,
    "VK_EXT_shader_subgroup_vote": None,
    "VK_KHR_portability_subset": None,
}
_SPIRV_VERSIONS = {1: (1, 3), 2: (1, 5), 3: (1, 6)}  # by Vulkan's minor version, up to the one that we ask for
_SUBGROUP_BITS = [name for _, *names in CAPABILITIES.values() for name in names if name.startswith("VK_SUBGROUP")]
# Since Vulkan 1.3 a device may offer these for some formats only, by a flag of each format.
_BY_FORMAT = {"shaderStorageImageReadWithoutFormat": 1 << 31, "shaderStorageImageWriteWithoutFormat": 1 << 32}
_TENSOR_FORMATS = [
    getattr(vk, f"VK_FORMAT_R{bits}G{bits}B{bits}A{bits}_{numbers}")
    for bits in (8, 16, 32)
    for numbers in ("SINT", "UINT", "SFLOAT")
    if (bits, numbers) != (8, "SFLOAT")
]


class Survey:
    """`extensions` and `features` are what to open the device with. The structs live as long as this does."""

    def __init__(self, physical: Handle) -> None:
        self._physical = physical
        listing = listed(lib.vkEnumerateDeviceExtensionProperties, "VkExtensionProperties", physical, NULL)
        offered = {text(extension.extensionName) for extension in listing}
        self.extensions = sorted(offered & _EXTENSIONS.keys())

        self._feature_structs = {name: struct(name) for name in (*_CORE_FEATURES, *_EXTENSIONS.values()) if name}
        names = (*_CORE_FEATURES, *(_EXTENSIONS[extension] for extension in self.extensions))
        self.features = _chained(struct("VkPhysicalDeviceFeatures2"), *(self._feature_structs[n] for n in names if n))
        lib.vkGetPhysicalDeviceFeatures2(physical, self.features)
        # Robust access would slow shaders down and hide their stray writes.
        self.features.features.robustBufferAccess = False

        self._allocation = struct("VkPhysicalDeviceMaintenance3Properties")
        self._subgroups = struct("VkPhysicalDeviceSubgroupProperties")
        self._floats = struct("VkPhysicalDeviceFloatControlsProperties")
        self.driver = struct("VkPhysicalDeviceDriverProperties")
        optional = {"VK_KHR_shader_float_controls": self._floats, "VK_KHR_driver_properties": self.driver}
        others = (self._allocation, self._subgroups, *(optional[name] for name in optional.keys() & offered))
        self._head = _chained(struct("VkPhysicalDeviceProperties2"), *others)
        lib.vkGetPhysicalDeviceProperties2(physical, self._head)
        self.properties = self._head.properties

    def offer(self) -> Offer:
        minor = min(vk.VK_VERSION_MINOR(self.properties.apiVersion), max(_SPIRV_VERSIONS))
        structs = self.features.features, *(pointer[0] for pointer in self._feature_structs.values())
        features = {name: bool(value) for own in structs for name, value in _fields(own).items()}
        features |= {name: bool(value) for name, value in _fields(self._floats[0]).items() if name.startswith("shader")}
        features |= {name: name in self.extensions for name in _EXTENSIONS}
        features |= {f"VK_VERSION_1_{number}": number <= minor for number in _SPIRV_VERSIONS}
        # Vulkan requires that compute shaders have whichever of these the device has.
        features |= {name: bool(self._subgroups.supportedOperations & getattr(vk, name)) for name in _SUBGROUP_BITS}
        if features["VK_VERSION_1_3"]:
            flags = [self._flags_of(image_format) for image_format in _TENSOR_FORMATS]
            features |= {name: True for name, bit in _BY_FORMAT.items() if all(own & bit for own in flags)}
        limits = _fields(self.properties.limits) | _fields(self._allocation[0])
        return Offer(features, limits | {"subgroupSize": self._subgroups.subgroupSize}, _SPIRV_VERSIONS[minor])

    def _flags_of(self, image_format: int) -> int:
        flags = struct("VkFormatProperties3")
        head = _chained(struct("VkFormatProperties2"), flags)
        lib.vkGetPhysicalDeviceFormatProperties2(self._physical, image_format, head)
        return int(flags.optimalTilingFeatures)


def _fields(own: Any) -> dict[str, Any]:
    """Arrays become tuples."""
    values = {name: getattr(own, name) for name, _ in ffi.typeof(own).fields if name not in ("sType", "pNext")}
    return {name: tuple(value) if isinstance(value, ffi.CData) else value for name, value in values.items()}


def _chained(head: Any, *others: Any) -> Any:
    for other in others:
        other.pNext, head.pNext = head.pNext, ffi.cast("void *", other)
    return head
