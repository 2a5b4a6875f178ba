"""The one command buffer, recorded afresh for each case."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensor_conformance.backends.vulkan._runtime.api import NULL, Handle, check, ffi, lib, struct, vk
from tensor_conformance.backends.vulkan._runtime.device import Device
from tensor_conformance.backends.vulkan._runtime.job import Launch
from tensor_conformance.backends.vulkan._runtime.pipeline import COMPUTE
from tensor_conformance.backends.vulkan._runtime.resource import Resource
from tensor_conformance.backends.vulkan._spirv import Kind

TRANSFER = vk.VK_PIPELINE_STAGE_TRANSFER_BIT
SHADER = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
HOST = vk.VK_PIPELINE_STAGE_HOST_BIT

_FOREVER = (1 << 64) - 1
_BIND_POINT = vk.VK_PIPELINE_BIND_POINT_COMPUTE


class Commands(Resource):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._pool = self._create(
            "CommandPool", struct("VkCommandPoolCreateInfo", queueFamilyIndex=device.queue_family)
        )
        self._handles = ffi.new("VkCommandBuffer *")
        info = struct("VkCommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        check(lib.vkAllocateCommandBuffers(device.handle, info, self._handles))
        self.handle = self._handles[0]
        self.sampler = self._create("Sampler", struct("VkSamplerCreateInfo"))  # all defaults: the nearest texel
        self._fences = ffi.new("VkFence *", self._create("Fence", struct("VkFenceCreateInfo")))
        self._begin = struct("VkCommandBufferBeginInfo")
        self._submit = struct("VkSubmitInfo", commandBufferCount=1, pCommandBuffers=self._handles)
        self._barrier = struct(
            "VkMemoryBarrier",
            srcAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
            dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
        )

    def begin(self) -> None:
        check(lib.vkResetCommandPool(self._device.handle, self._pool, 0))
        check(lib.vkBeginCommandBuffer(self.handle, self._begin))

    def barrier(self, before: int, after: int) -> None:
        lib.vkCmdPipelineBarrier(self.handle, before, after, 0, 1, self._barrier, 0, NULL, 0, NULL)

    def launch_all(self, launches: Sequence[Launch], sets: Sequence[Any]) -> None:
        for number, (launch, descriptor_set) in enumerate(zip(launches, sets, strict=True)):
            if number and not launch.independent:
                self.barrier(SHADER, SHADER)
            pipeline = launch.pipeline
            lib.vkCmdBindPipeline(self.handle, _BIND_POINT, pipeline.handle)
            lib.vkCmdBindDescriptorSets(self.handle, _BIND_POINT, pipeline.layout, 0, 1, descriptor_set, 0, NULL)
            if launch.push:
                lib.vkCmdPushConstants(self.handle, pipeline.layout, COMPUTE, 0, len(launch.push), launch.push)
            lib.vkCmdDispatch(self.handle, *launch.groups)

    def submit_and_wait(self) -> None:
        check(lib.vkEndCommandBuffer(self.handle))
        self.submit_again()

    def submit_again(self) -> None:
        """Submits what was last recorded, and waits for it."""
        device = self._device
        check(lib.vkResetFences(device.handle, 1, self._fences))
        check(lib.vkQueueSubmit(device.queue, 1, self._submit, self._fences[0]))
        check(lib.vkWaitForFences(device.handle, 1, self._fences, True, _FOREVER))


class Descriptors(Resource):
    """Room for `capacity` sets, and as many descriptors of each kind."""

    def __init__(self, device: Device, capacity: int) -> None:
        super().__init__(device)
        sizes = ffi.new("VkDescriptorPoolSize[]", [(kind, capacity) for kind in Kind])
        info = struct("VkDescriptorPoolCreateInfo", maxSets=capacity, poolSizeCount=len(sizes), pPoolSizes=sizes)
        self._pool = self._create("DescriptorPool", info)
        self._allocate = struct("VkDescriptorSetAllocateInfo", descriptorPool=self._pool, descriptorSetCount=1)

    def reset(self) -> None:
        check(lib.vkResetDescriptorPool(self._device.handle, self._pool, 0))

    def write(self, launch: Launch) -> Any:
        """A pointer to a new set that holds the launch's bindings."""
        made = ffi.new("VkDescriptorSet *")
        self._allocate.pSetLayouts = launch.pipeline.set_layouts
        check(lib.vkAllocateDescriptorSets(self._device.handle, self._allocate, made))
        head = vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, NULL, made[0]
        writes = [
            (*head, slot.binding, 0, 1, slot.kind, info if slot.image else NULL, NULL if slot.image else info, NULL)
            for slot, info in launch.descriptors
        ]
        lib.vkUpdateDescriptorSets(self._device.handle, len(writes), writes, 0, NULL)
        return made


class Stopwatch(Resource):
    """Device timestamps round each of `laps` stretches of a command buffer."""

    def __init__(self, device: Device, laps: int) -> None:
        super().__init__(device)
        self._count = 2 * laps
        info = struct("VkQueryPoolCreateInfo", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=self._count)
        self._pool = self._create("QueryPool", info)

    def reset(self, commands: Handle) -> None:
        lib.vkCmdResetQueryPool(commands, self._pool, 0, self._count)
        self._next = 0

    def press(self, commands: Handle) -> None:
        """Stamps the time at which all earlier work has finished."""
        lib.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, self._pool, self._next)
        self._next += 1

    def seconds(self) -> list[float]:
        device, ticks = self._device, np.empty(self._count, np.uint64)
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        data = ffi.from_buffer(ticks)
        check(lib.vkGetQueryPoolResults(device.handle, self._pool, 0, self._count, ticks.nbytes, data, 8, flags))
        elapsed = (ticks[1::2] - ticks[::2]) & np.uint64((1 << device.timestamp_bits) - 1)
        return [int(lap) * device.timestamp_seconds for lap in elapsed]
