"""A logical device with one compute queue, and every feature that shaders may need."""

from typing import Any

from tensor_conformance import Unavailable
from tensor_conformance.backends.vulkan._limits import Limits
from tensor_conformance.backends.vulkan._runtime.api import NULL, Handle, ffi, lib, listed, struct, text, vk

_STORAGE_16 = "VkPhysicalDevice16BitStorageFeatures"
_STORAGE_8 = "VkPhysicalDevice8BitStorageFeatures"
_CORE_FEATURES = (_STORAGE_16, "VkPhysicalDeviceVariablePointersFeatures")
_EXTENSION_FEATURES = {
    "VK_KHR_8bit_storage": _STORAGE_8,
    "VK_KHR_shader_float16_int8": "VkPhysicalDeviceShaderFloat16Int8Features",
    "VK_KHR_shader_integer_dot_product": "VkPhysicalDeviceShaderIntegerDotProductFeatures",
    "VK_KHR_shader_subgroup_extended_types": "VkPhysicalDeviceShaderSubgroupExtendedTypesFeatures",
    "VK_KHR_shader_atomic_int64": "VkPhysicalDeviceShaderAtomicInt64Features",
    "VK_KHR_uniform_buffer_standard_layout": "VkPhysicalDeviceUniformBufferStandardLayoutFeatures",
    "VK_KHR_vulkan_memory_model": "VkPhysicalDeviceVulkanMemoryModelFeatures",
    "VK_KHR_maintenance4": "VkPhysicalDeviceMaintenance4Features",
    "VK_EXT_scalar_block_layout": "VkPhysicalDeviceScalarBlockLayoutFeatures",
}
_PORTABILITY = "VK_KHR_portability_subset"


class Device:
    def __init__(self, physical: Handle) -> None:
        self.physical = physical
        offered = listed(lib.vkEnumerateDeviceExtensionProperties, "VkExtensionProperties", physical, NULL)
        extensions = {text(extension.extensionName) for extension in offered}

        families = listed(lib.vkGetPhysicalDeviceQueueFamilyProperties, "VkQueueFamilyProperties", physical)
        computing = [index for index, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
        if not computing:
            raise Unavailable("the Vulkan device has no compute queue")
        self.queue_family = computing[0]
        self.timestamp_bits: int = families[self.queue_family].timestampValidBits

        features = self._open(extensions)
        self.queue = vk.vkGetDeviceQueue(self.handle, self.queue_family, 0)
        self._read_properties(extensions, features)
        memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
        self._memory_flags = [memory.memoryTypes[index].propertyFlags for index in range(memory.memoryTypeCount)]

    def _open(self, extensions: set[str]) -> dict[str, Any]:
        names = [*_CORE_FEATURES, *(name for extension, name in _EXTENSION_FEATURES.items() if extension in extensions)]
        features = {name: struct(name) for name in names}
        head = _chained(struct("VkPhysicalDeviceFeatures2"), *features.values())
        lib.vkGetPhysicalDeviceFeatures2(self.physical, head)
        # Robust access would slow shaders down and hide their stray writes.
        head.features.robustBufferAccess = False
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.queue_family, queueCount=1, pQueuePriorities=[1.0])
        enabled = sorted(extensions & {*_EXTENSION_FEATURES, _PORTABILITY})
        info = vk.VkDeviceCreateInfo(pNext=head, pQueueCreateInfos=[queue], ppEnabledExtensionNames=enabled)
        try:
            self.handle = vk.vkCreateDevice(self.physical, info, None)
        except vk.VkError as error:
            raise Unavailable(f"the Vulkan device cannot be opened ({type(error).__name__})") from error
        return features

    def _read_properties(self, extensions: set[str], features: dict[str, Any]) -> None:
        allocation, driver = (
            struct("VkPhysicalDeviceMaintenance3Properties"),
            struct("VkPhysicalDeviceDriverProperties"),
        )
        names_driver = "VK_KHR_driver_properties" in extensions
        head = _chained(struct("VkPhysicalDeviceProperties2"), allocation, *[driver] * names_driver)
        lib.vkGetPhysicalDeviceProperties2(self.physical, head)
        properties, limits = head.properties, head.properties.limits

        version = text(driver.driverInfo) or f"{properties.driverVersion:#x}"
        self.description = f"{text(properties.deviceName)}, driver {version}"
        self.timestamp_seconds: float = limits.timestampPeriod * 1e-9
        narrow = {
            1: _STORAGE_8 in features and features[_STORAGE_8].storageBuffer8BitAccess,
            2: features[_STORAGE_16].storageBuffer16BitAccess,
        }
        self.limits = Limits(
            is_cpu=properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
            element_widths=(*(width for width, offered in narrow.items() if offered), 4, 8, 16),
            buffer_bytes=min(limits.maxStorageBufferRange, allocation.maxMemoryAllocationSize),
            uniform_bytes=limits.maxUniformBufferRange,
            memory_bytes=allocation.maxMemoryAllocationSize,
            push_bytes=limits.maxPushConstantsSize,
            image_extent={2: limits.maxImageDimension2D, 3: limits.maxImageDimension3D},
            groups=tuple(limits.maxComputeWorkGroupCount),
            local_size=tuple(limits.maxComputeWorkGroupSize),
            invocations=limits.maxComputeWorkGroupInvocations,
            shared_bytes=limits.maxComputeSharedMemorySize,
        )

    def memory_type(self, allowed: int, *choices: int) -> tuple[int, int]:
        """The index and flags of a memory type in the mask `allowed`, with the first set of flags that any has."""
        return next(
            (index, flags)
            for wanted in choices
            for index, flags in enumerate(self._memory_flags)
            if allowed >> index & 1 and flags & wanted == wanted
        )

    def close(self) -> None:
        lib.vkDestroyDevice(self.handle, NULL)


def _chained(head: Any, *others: Any) -> Any:
    for other in others:
        other.pNext, head.pNext = head.pNext, ffi.cast("void *", other)
    return head
