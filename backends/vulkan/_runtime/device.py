"""A logical device with one compute queue, and every feature that shaders may need."""

from collections.abc import Sequence
from typing import Any

from tensor_conformance import Unavailable
from tensor_conformance.backends.vulkan._limits import Limits
from tensor_conformance.backends.vulkan._requirements import Offer
from tensor_conformance.backends.vulkan._runtime.api import NULL, Handle, ffi, lib, listed, text, vk
from tensor_conformance.backends.vulkan._runtime.offer import Survey

_NARROW_STORAGE = {1: "storageBuffer8BitAccess", 2: "storageBuffer16BitAccess"}  # by width in bytes


class Device:
    def __init__(self, physical: Handle) -> None:
        self.physical = physical
        families = listed(lib.vkGetPhysicalDeviceQueueFamilyProperties, "VkQueueFamilyProperties", physical)
        self.queue_family = _best_family(families)
        self.timestamp_bits: int = families[self.queue_family].timestampValidBits

        survey = Survey(physical)
        properties = survey.properties
        version = text(survey.driver.driverInfo) or f"{properties.driverVersion:#x}"
        self.description = f"{text(properties.deviceName)}, driver {version}"
        self.pipeline_cache_id = bytes(properties.pipelineCacheUUID)
        self.timestamp_seconds: float = properties.limits.timestampPeriod * 1e-9
        self.offer = survey.offer()
        self.limits = _limits(self.offer, is_cpu=properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU)
        memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
        self._memory_flags = [memory.memoryTypes[index].propertyFlags for index in range(memory.memoryTypeCount)]
        self._open(survey)

    def _open(self, survey: Survey) -> None:
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.queue_family, queueCount=1, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(
            pNext=survey.features, pQueueCreateInfos=[queue], ppEnabledExtensionNames=survey.extensions
        )
        try:
            self.handle = vk.vkCreateDevice(self.physical, info, None)
        except vk.VkError as error:
            raise Unavailable(f"the Vulkan device cannot be opened ({type(error).__name__})") from error
        self.queue = vk.vkGetDeviceQueue(self.handle, self.queue_family, 0)

    def memory_type(self, allowed: int, *choices: int) -> tuple[int, int]:
        """The index and flags of a memory type in the mask `allowed`, with the first set of flags that any has."""
        return next(
            (index, flags)
            for wanted in choices
            for index, flags in enumerate(self._memory_flags)
            if allowed >> index & 1 and flags & wanted == wanted
        )

    def format_features(self, image_format: int) -> int:
        """The `VkFormatFeatureFlags` of an image in this format."""
        properties = ffi.new("VkFormatProperties *")
        lib.vkGetPhysicalDeviceFormatProperties(self.physical, image_format, properties)
        return int(properties.optimalTilingFeatures)

    def close(self) -> None:
        lib.vkDestroyDevice(self.handle, NULL)


def _best_family(families: Sequence[Any]) -> int:
    """Prefers one with a clock, and then one that cannot draw.

    On a queue that can draw, NVIDIA's driver gives all the groups on a processor 48 KiB of shared memory between them.
    """
    merits = {
        index: (family.timestampValidBits > 0, not family.queueFlags & vk.VK_QUEUE_GRAPHICS_BIT)
        for index, family in enumerate(families)
        if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT
    }
    if not merits:
        raise Unavailable("the Vulkan device has no compute queue")
    return max(merits, key=merits.__getitem__)


def _limits(offer: Offer, *, is_cpu: bool) -> Limits:
    limits = offer.limits
    return Limits(
        is_cpu=is_cpu,
        element_widths=(*(width for width, name in _NARROW_STORAGE.items() if offer.features[name]), 4, 8, 16),
        buffer_bytes=min(limits["maxStorageBufferRange"], limits["maxMemoryAllocationSize"]),
        uniform_bytes=limits["maxUniformBufferRange"],
        memory_bytes=limits["maxMemoryAllocationSize"],
        push_bytes=limits["maxPushConstantsSize"],
        image_extent={2: limits["maxImageDimension2D"], 3: limits["maxImageDimension3D"]},
        groups=limits["maxComputeWorkGroupCount"],
        local_size=limits["maxComputeWorkGroupSize"],
        invocations=limits["maxComputeWorkGroupInvocations"],
        shared_bytes=limits["maxComputeSharedMemorySize"],
    )
