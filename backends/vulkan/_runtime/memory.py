"""Buffers and images with their memory."""

from typing import Any, Self

import numpy as np

from tensor_conformance import Unsupported
from tensor_conformance.backends.vulkan._runtime.api import (
    NULL,
    Handle,
    OutOfMemory,
    check,
    create,
    ffi,
    lib,
    struct,
    vk,
)
from tensor_conformance.backends.vulkan._runtime.device import Device
from tensor_conformance.backends.vulkan._runtime.resource import Resource

_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_MAPPED = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_CACHED = _MAPPED | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
_BUFFER_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_IMAGE_USAGE = vk.VK_IMAGE_USAGE_SAMPLED_BIT | vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
_WHOLE_IMAGE = {"aspectMask": vk.VK_IMAGE_ASPECT_COLOR_BIT, "levelCount": 1, "layerCount": 1}

# Shaders always see an image in this layout, the only one in which it can be bound twice.
GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL
_INCOMING, _OUTGOING = vk.VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL, vk.VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL
_ALL_STAGES = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT


class _Backed(Resource):
    @classmethod
    def make(cls, device: Device, *arguments: Any) -> Self:
        try:
            return super().make(device, *arguments)
        except OutOfMemory:
            raise Unsupported("the Vulkan device is out of memory") from None

    def _back(self, kind: str, handle: Handle, *choices: int) -> tuple[Handle, int]:
        """Gives a buffer or image memory of its own. Returns that, and its property flags."""
        device = self._device.handle
        needs = ffi.new("VkMemoryRequirements *")
        getattr(lib, f"vkGet{kind}MemoryRequirements")(device, handle, needs)
        index, flags = self._device.memory_type(needs.memoryTypeBits, *choices)
        info = struct("VkMemoryAllocateInfo", allocationSize=needs.size, memoryTypeIndex=index)
        memory = self._own(lib.vkFreeMemory, create(lib.vkAllocateMemory, "VkDeviceMemory", device, info))
        check(getattr(lib, f"vkBind{kind}Memory")(device, handle, memory, 0))
        self.nbytes += needs.size
        return memory, flags


class Buffer(_Backed):
    """The host sees `mapped`, the bytes of `staging`. Shaders see `handle`: the same buffer where memory is unified."""

    def __init__(self, device: Device, size: int, for_shaders: bool) -> None:
        super().__init__(device)
        info = struct("VkBufferCreateInfo", size=size, usage=_BUFFER_USAGE)
        self.staging = self.handle = self._create("Buffer", info)
        memory, flags = self._back("Buffer", self.staging, _CACHED | _LOCAL, _CACHED, _MAPPED)
        address = ffi.new("void **")
        check(lib.vkMapMemory(self._device.handle, memory, 0, size, 0, address))
        self.mapped = np.frombuffer(ffi.buffer(address[0], size), np.uint8)
        self.is_staged = for_shaders and not flags & _LOCAL
        if self.is_staged:
            self.handle = self._create("Buffer", info)
            self._back("Buffer", self.handle, _LOCAL, 0)


class Image(_Backed):
    def __init__(self, device: Device, axes: int, image_format: int, extents: tuple[int, ...]) -> None:
        super().__init__(device)
        # Every device can sample all our formats, and store in those of four lanes.
        self.is_storable = bool(device.format_features(image_format) & vk.VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT)
        info = struct(
            "VkImageCreateInfo",
            imageType=vk.VK_IMAGE_TYPE_3D if axes == 3 else vk.VK_IMAGE_TYPE_2D,
            format=image_format,
            extent=extents,
            mipLevels=1,
            arrayLayers=1,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            usage=_IMAGE_USAGE | (vk.VK_IMAGE_USAGE_STORAGE_BIT if self.is_storable else 0),
        )
        self.handle = self._create("Image", info)
        self._back("Image", self.handle, _LOCAL, 0)
        view = struct(
            "VkImageViewCreateInfo",
            image=self.handle,
            viewType=vk.VK_IMAGE_VIEW_TYPE_3D if axes == 3 else vk.VK_IMAGE_VIEW_TYPE_2D,
            format=image_format,
            subresourceRange=_WHOLE_IMAGE,
        )
        self.view = self._create("ImageView", view)
        layers = {"aspectMask": vk.VK_IMAGE_ASPECT_COLOR_BIT, "layerCount": 1}
        self._region = ffi.new("VkBufferImageCopy *", {"imageSubresource": layers, "imageExtent": extents})
        self._barrier = struct(
            "VkImageMemoryBarrier",
            srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
            image=self.handle,
            subresourceRange=_WHOLE_IMAGE,
        )

    def record_upload(self, commands: Handle, source: Buffer) -> None:
        self._change_layout(commands, vk.VK_IMAGE_LAYOUT_UNDEFINED, _INCOMING)
        lib.vkCmdCopyBufferToImage(commands, source.staging, self.handle, _INCOMING, 1, self._region)
        self._change_layout(commands, _INCOMING, GENERAL)

    def record_download(self, commands: Handle, target: Buffer) -> None:
        self._change_layout(commands, GENERAL, _OUTGOING)
        lib.vkCmdCopyImageToBuffer(commands, self.handle, _OUTGOING, target.staging, 1, self._region)

    def _change_layout(self, commands: Handle, old: int, new: int) -> None:
        self._barrier.oldLayout, self._barrier.newLayout = old, new
        lib.vkCmdPipelineBarrier(commands, _ALL_STAGES, _ALL_STAGES, 0, 0, NULL, 0, NULL, 1, self._barrier)
