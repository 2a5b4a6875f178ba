"""What a shader asks of a device, and whether the device has it. A driver may crash on a shader that asks for more."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

from tensor_conformance.backends.vulkan._shared_memory import shared_bytes
from tensor_conformance.backends.vulkan._spirv import Interface, Kind

_CAPABILITY = 17  # the opcode


class Offer(NamedTuple):
    """All that an open device has, under Vulkan's own names."""

    features: Mapping[str, bool]
    limits: Mapping[str, Any]
    spirv_version: tuple[int, int]


def _in_any_width(feature: str) -> tuple[str, ...]:
    return tuple(f"{feature}Float{bits}" for bits in (16, 32, 64))


# By number: each SPIR-V capability that a compute shader can have here, then the features of which it needs any one.
CAPABILITIES: dict[int, tuple[str, ...]] = {
    0: ("Matrix",),
    1: ("Shader",),
    9: ("Float16", "shaderFloat16"),
    10: ("Float64", "shaderFloat64"),
    11: ("Int64", "shaderInt64"),
    12: ("Int64Atomics", "shaderBufferInt64Atomics", "shaderSharedInt64Atomics"),
    22: ("Int16", "shaderInt16"),
    25: ("ImageGatherExtended", "shaderImageGatherExtended"),
    28: ("UniformBufferArrayDynamicIndexing", "shaderUniformBufferArrayDynamicIndexing"),
    29: ("SampledImageArrayDynamicIndexing", "shaderSampledImageArrayDynamicIndexing"),
    30: ("StorageBufferArrayDynamicIndexing", "shaderStorageBufferArrayDynamicIndexing"),
    31: ("StorageImageArrayDynamicIndexing", "shaderStorageImageArrayDynamicIndexing"),
    39: ("Int8", "shaderInt8"),
    41: ("SparseResidency", "shaderResourceResidency"),
    42: ("MinLod", "shaderResourceMinLod"),
    43: ("Sampled1D",),
    44: ("Image1D",),
    46: ("SampledBuffer",),
    47: ("ImageBuffer",),
    49: ("StorageImageExtendedFormats",),
    50: ("ImageQuery",),
    51: ("DerivativeControl",),
    55: ("StorageImageReadWithoutFormat", "shaderStorageImageReadWithoutFormat"),
    56: ("StorageImageWriteWithoutFormat", "shaderStorageImageWriteWithoutFormat"),
    61: ("GroupNonUniform", "VK_SUBGROUP_FEATURE_BASIC_BIT"),
    62: ("GroupNonUniformVote", "VK_SUBGROUP_FEATURE_VOTE_BIT"),
    63: ("GroupNonUniformArithmetic", "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT"),
    64: ("GroupNonUniformBallot", "VK_SUBGROUP_FEATURE_BALLOT_BIT"),
    65: ("GroupNonUniformShuffle", "VK_SUBGROUP_FEATURE_SHUFFLE_BIT"),
    66: ("GroupNonUniformShuffleRelative", "VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT"),
    67: ("GroupNonUniformClustered", "VK_SUBGROUP_FEATURE_CLUSTERED_BIT"),
    68: ("GroupNonUniformQuad", "VK_SUBGROUP_FEATURE_QUAD_BIT"),
    4423: ("SubgroupBallotKHR", "VK_EXT_shader_subgroup_ballot"),
    4428: ("WorkgroupMemoryExplicitLayoutKHR", "workgroupMemoryExplicitLayout"),
    4429: ("WorkgroupMemoryExplicitLayout8BitAccessKHR", "workgroupMemoryExplicitLayout8BitAccess"),
    4430: ("WorkgroupMemoryExplicitLayout16BitAccessKHR", "workgroupMemoryExplicitLayout16BitAccess"),
    4431: ("SubgroupVoteKHR", "VK_EXT_shader_subgroup_vote"),
    4433: ("StorageBuffer16BitAccess", "storageBuffer16BitAccess"),
    4434: ("UniformAndStorageBuffer16BitAccess", "uniformAndStorageBuffer16BitAccess"),
    4435: ("StoragePushConstant16", "storagePushConstant16"),
    4436: ("StorageInputOutput16", "storageInputOutput16"),
    4437: ("DeviceGroup",),
    4441: ("VariablePointersStorageBuffer", "variablePointersStorageBuffer"),
    4442: ("VariablePointers", "variablePointers"),
    4448: ("StorageBuffer8BitAccess", "storageBuffer8BitAccess"),
    4449: ("UniformAndStorageBuffer8BitAccess", "uniformAndStorageBuffer8BitAccess"),
    4450: ("StoragePushConstant8", "storagePushConstant8"),
    4464: ("DenormPreserve", *_in_any_width("shaderDenormPreserve")),
    4465: ("DenormFlushToZero", *_in_any_width("shaderDenormFlushToZero")),
    4466: ("SignedZeroInfNanPreserve", *_in_any_width("shaderSignedZeroInfNanPreserve")),
    4467: ("RoundingModeRTE", *_in_any_width("shaderRoundingModeRTE")),
    4468: ("RoundingModeRTZ", *_in_any_width("shaderRoundingModeRTZ")),
    5301: ("ShaderNonUniform", "VK_VERSION_1_2"),
    5345: ("VulkanMemoryModel", "vulkanMemoryModel"),
    5346: ("VulkanMemoryModelDeviceScope", "vulkanMemoryModelDeviceScope"),
    6016: ("DotProductInputAll", "shaderIntegerDotProduct"),
    6017: ("DotProductInput4x8Bit", "shaderIntegerDotProduct"),
    6018: ("DotProductInput4x8BitPacked", "shaderIntegerDotProduct"),
    6019: ("DotProduct", "shaderIntegerDotProduct"),
    6033: ("AtomicFloat32AddEXT", "shaderBufferFloat32AtomicAdd", "shaderSharedFloat32AtomicAdd"),
    6034: ("AtomicFloat64AddEXT", "shaderBufferFloat64AtomicAdd", "shaderSharedFloat64AtomicAdd"),
}

# The kinds of binding that count against each limit.
_BINDING_LIMITS = {
    "maxPerStageDescriptorStorageBuffers": ("storage buffers", [Kind.STORAGE_BUFFER]),
    "maxPerStageDescriptorUniformBuffers": ("uniform buffers", [Kind.UNIFORM_BUFFER]),
    "maxPerStageDescriptorStorageImages": ("storage images", [Kind.STORAGE_IMAGE]),
    "maxPerStageDescriptorSampledImages": ("sampled images", [Kind.SAMPLED_IMAGE, Kind.SAMPLER]),
    "maxPerStageDescriptorSamplers": ("samplers", [Kind.SAMPLER]),
    "maxPerStageResources": ("bindings", list(Kind)),
}


def unmet_needs(interface: Interface, constants: Mapping[int, int], offer: Offer) -> Iterator[str]:
    """Each in words to follow "needs". `constants` are words, by id."""
    module = interface.module
    if module.version > offer.spirv_version:
        yield "SPIR-V {}.{}, and the device takes up to {}.{}".format(*module.version, *offer.spirv_version)
    for (number,) in module.instructions[_CAPABILITY]:
        if number not in CAPABILITIES:
            yield f"SPIR-V capability {number}, which the suite never enables"
            continue
        name, *features = CAPABILITIES[number]
        if features and not any(offer.features[feature] for feature in features):
            yield f"the capability {name}, and the device lacks {' and '.join(features)}"

    sizes = interface.group_sizes(constants)
    longest, most = offer.limits["maxComputeWorkGroupSize"], offer.limits["maxComputeWorkGroupInvocations"]
    if prod(sizes) > most or any(size > limit for size, limit in zip(sizes, longest, strict=True)):
        yield f"the local size {sizes}, past the device's limits of {list(longest)}, and {most} in all"

    counts = Counter(slot.kind for slot in interface.slots)
    amounts = {limit: (sum(counts[kind] for kind in kinds), what) for limit, (what, kinds) in _BINDING_LIMITS.items()}
    amounts["maxComputeSharedMemorySize"] = shared_bytes(module, constants), "bytes of shared memory"
    for limit, (amount, what) in amounts.items():
        if amount > offer.limits[limit]:
            yield f"{amount} {what}, and the device's limit is {offer.limits[limit]} ({limit})"
