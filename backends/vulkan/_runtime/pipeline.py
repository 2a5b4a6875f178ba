"""A shader with one set of specialization constants, ready to launch."""

import struct as packing
from contextlib import closing

import numpy as np

from tensor_conformance import Unsupported, Violation
from tensor_conformance.backends.vulkan._cache import CachedFile
from tensor_conformance.backends.vulkan._library import LoadedShader
from tensor_conformance.backends.vulkan._requirements import unmet_needs
from tensor_conformance.backends.vulkan._runtime.api import NULL, OutOfMemory, check, ffi, lib, struct, vk
from tensor_conformance.backends.vulkan._runtime.device import Device
from tensor_conformance.backends.vulkan._runtime.resource import Resource
from tensor_conformance.shaders._shader import ShaderError

COMPUTE = vk.VK_SHADER_STAGE_COMPUTE_BIT

_CACHE_HEADER_BYTES = 32  # all that a driver gives which keeps nothing in a pipeline cache


def as_word(value: float) -> int:
    """The four bytes of a specialization constant."""
    if isinstance(value, float | np.floating):
        return int.from_bytes(packing.pack("<f", value), "little")
    if not -(1 << 31) <= value < 1 << 32:
        raise ShaderError(f"the specialization constant {value} does not fit in 32 bits")
    return int(value) % (1 << 32)


def _settle_local_size(program: LoadedShader, wanted: tuple[int, ...], words: dict[int, int]) -> list[int]:
    """Returns the local size, having added to `words` the constants that set it."""
    for name, axis, size in zip("xyz", program.interface.local_size, wanted, strict=False):
        if axis.constant_id is not None:
            words[axis.constant_id] = size
        elif size != axis.size:
            raise ShaderError(f"{program.name} fixes its local size along {name} at {axis.size}, not {size}")
    sizes = program.interface.group_sizes(words)
    if min(sizes) < 1:
        raise ShaderError(f"{program.name}: the local size {sizes} is not positive")
    return sizes


class Pipeline(Resource):
    def __init__(
        self, device: Device, program: LoadedShader, local_size: tuple[int, ...], constants: tuple[tuple[int, int], ...]
    ) -> None:
        super().__init__(device)
        words = dict(constants)
        self.local_size = _settle_local_size(program, local_size, words)
        if needs := list(unmet_needs(program.interface, words, device.offer)):
            raise Unsupported(f"{program.name} needs {'; and '.join(needs)}")

        slots = [(slot.binding, slot.kind, 1, COMPUTE) for slot in program.interface.slots]
        bindings = ffi.new("VkDescriptorSetLayoutBinding[]", slots)
        info = struct("VkDescriptorSetLayoutCreateInfo", bindingCount=len(slots), pBindings=bindings)
        self.set_layouts = ffi.new("VkDescriptorSetLayout[]", [self._create("DescriptorSetLayout", info)])
        push = ffi.new("VkPushConstantRange *", (COMPUTE, 0, device.limits.push_bytes))
        info = struct(
            "VkPipelineLayoutCreateInfo",
            setLayoutCount=1,
            pSetLayouts=self.set_layouts,
            pushConstantRangeCount=1,
            pPushConstantRanges=push,
        )
        self.layout = self._create("PipelineLayout", info)
        try:
            self._compile(program.code, words)
        except (OutOfMemory, vk.VkError) as error:
            raise Violation("error", f"the driver failed to compile {program.name}: {error}") from None

    def _compile(self, code: bytes, words: dict[int, int]) -> None:
        info = struct("VkShaderModuleCreateInfo", codeSize=len(code), pCode=ffi.from_buffer("uint32_t[]", code))
        module = self._create("ShaderModule", info)
        entries = ffi.new("VkSpecializationMapEntry[]", [(name, 4 * place, 4) for place, name in enumerate(words)])
        values = ffi.new("uint32_t[]", list(words.values()))
        specialization = ffi.new("VkSpecializationInfo *", (len(words), entries, 4 * len(words), values))
        entry_point = ffi.new("char[]", b"main")
        stage = struct(
            "VkPipelineShaderStageCreateInfo",
            stage=COMPUTE,
            module=module,
            pName=entry_point,
            pSpecializationInfo=specialization,
        )
        info = struct("VkComputePipelineCreateInfo", stage=stage[0], layout=self.layout)
        made = ffi.new("VkPipeline *")
        entry = CachedFile(self._device.description, self._device.pipeline_cache_id, code, words)
        with closing(_PipelineCache.make(self._device, entry)) as cache:
            check(lib.vkCreateComputePipelines(self._device.handle, cache.handle, 1, info, NULL, made))
            self.handle = self._own(lib.vkDestroyPipeline, made[0])
            cache.save()


class _PipelineCache(Resource):
    """The driver's own record of one pipeline, which is kept on disk."""

    def __init__(self, device: Device, entry: CachedFile) -> None:
        super().__init__(device)
        self._entry, self._stored = entry, entry.read()
        data = ffi.from_buffer(self._stored)
        info = struct("VkPipelineCacheCreateInfo", initialDataSize=len(self._stored), pInitialData=data)
        self.handle = self._create("PipelineCache", info)

    def save(self) -> None:
        size = ffi.new("size_t *")
        check(lib.vkGetPipelineCacheData(self._device.handle, self.handle, size, NULL))
        if size[0] > max(len(self._stored), _CACHE_HEADER_BYTES):
            data = bytearray(size[0])
            check(lib.vkGetPipelineCacheData(self._device.handle, self.handle, size, ffi.from_buffer(data)))
            self._entry.write(bytes(data[: size[0]]))
