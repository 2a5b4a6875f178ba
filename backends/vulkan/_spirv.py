"""Reads from SPIR-V what a shader expects to be given, so that authors need not repeat it and cannot get it wrong."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from tensor_conformance.backends.vulkan._spirv_module import SPEC_ID, VARIABLE, Module, string_in
from tensor_conformance.shaders._shader import ShaderError

# Numbers from the SPIR-V specification.
_ENTRY_POINT, _EXECUTION_MODE, _EXECUTION_MODE_ID = 15, 16, 331
_FLOAT, _IMAGE, _SAMPLED_IMAGE, _STRUCT = 22, 25, 27, 30
_BUFFER_BLOCK, _BUILT_IN, _BINDING, _DESCRIPTOR_SET = 3, 11, 33, 34
_WORKGROUP_SIZE, _LOCAL_SIZE, _LOCAL_SIZE_ID = 25, 17, 38
_PUSH_CONSTANT_CLASS, _STORAGE_BUFFER_CLASS = 9, 12
_COMPUTE_MODEL = 5


class Kind(IntEnum):
    """The values are those of `VkDescriptorType`."""

    SAMPLER = 1
    SAMPLED_IMAGE = 2
    STORAGE_IMAGE = 3
    UNIFORM_BUFFER = 6
    STORAGE_BUFFER = 7


class ImageType(NamedTuple):
    axes: int
    numbers: str  # "SFLOAT", "SINT" or "UINT", as in the name of a `VkFormat`


class Texel(NamedTuple):
    lanes: int
    lane_bytes: int


# The float, signed and unsigned image formats of each.
_FORMATS = {
    Texel(4, 4): (1, 21, 30),
    Texel(4, 2): (2, 22, 31),
    Texel(4, 1): (23, 32),
    Texel(2, 4): (6, 25, 35),
    Texel(2, 2): (7, 26, 36),
    Texel(2, 1): (27, 37),
    Texel(1, 4): (3, 24, 33),
    Texel(1, 2): (9, 28, 38),
    Texel(1, 1): (29, 39),
}
_TEXELS = {0: None} | {number: texel for texel, numbers in _FORMATS.items() for number in numbers}  # 0 is unstated


class Slot(NamedTuple):
    binding: int
    kind: Kind
    image: ImageType | None = None
    texel: Texel | None = None  # where the shader states a format


class LocalAxis(NamedTuple):
    size: int
    constant_id: int | None  # of the specialization constant that overrides the size


class Interface(NamedTuple):
    slots: tuple[Slot, ...]
    local_size: tuple[LocalAxis, ...]
    has_push_constants: bool
    module: Module

    def group_sizes(self, constants: Mapping[int, int]) -> list[int]:
        """The local size under these specialization constants."""
        return [size if name is None else constants.get(name, size) for size, name in self.local_size]


def reflect(code: bytes) -> Interface:
    module = Module(code)
    entry_points = [(model, string_in(rest)) for model, _, *rest in module.instructions[_ENTRY_POINT]]
    if (_COMPUTE_MODEL, b"main") not in entry_points:
        raise ShaderError("it has no compute entry point named main")
    variables = module.instructions[VARIABLE]
    slots = {_slot(module, *operands[:3]) for operands in variables if _BINDING in module.decorations[operands[1]]}
    pushes = any(operands[2] == _PUSH_CONSTANT_CLASS for operands in variables)
    # A binding may be declared several times, as blocks of different types.
    by_binding = {slot.binding: slot for slot in slots}
    return Interface(tuple(by_binding[binding] for binding in sorted(by_binding)), _local_size(module), pushes, module)


def _slot(module: Module, pointer: int, variable: int, storage_class: int) -> Slot:
    binding = module.decorations[variable][_BINDING]
    if module.decorations[variable].get(_DESCRIPTOR_SET):
        raise ShaderError(f"binding {binding} is not in descriptor set 0, the only one that is bound")
    pointee = module.pointee(pointer)
    opcode, operands = module.types[pointee]
    if opcode == _STRUCT:
        is_storage = storage_class == _STORAGE_BUFFER_CLASS or _BUFFER_BLOCK in module.decorations[pointee]
        return Slot(binding, Kind.STORAGE_BUFFER if is_storage else Kind.UNIFORM_BUFFER)
    if opcode not in (_IMAGE, _SAMPLED_IMAGE):
        raise ShaderError(f"binding {binding} is not a single buffer, image or combined image sampler")

    image = operands if opcode == _IMAGE else module.types[operands[0]][1]
    lane_type, dim, _, arrayed, multisampled, sampled, image_format = image[:7]
    if dim not in (1, 2) or arrayed or multisampled or image_format not in _TEXELS:
        raise ShaderError(f"binding {binding} is not a 2-D or 3-D image of plain float or integer lanes")
    lane_opcode, lane_operands = module.types[lane_type]
    numbers = "SFLOAT" if lane_opcode == _FLOAT else "SINT" if lane_operands[1] else "UINT"
    kind = Kind.SAMPLER if opcode == _SAMPLED_IMAGE else Kind.SAMPLED_IMAGE if sampled == 1 else Kind.STORAGE_IMAGE
    return Slot(binding, kind, ImageType(dim + 1, numbers), _TEXELS[image_format])


def _local_size(module: Module) -> tuple[LocalAxis, ...]:
    operands = {name: rest for name, (_, rest) in module.constants.items()}
    # The built-in, where there is one, takes precedence over the execution modes.
    names = [operands[name] for name in operands if module.decorations[name].get(_BUILT_IN) == _WORKGROUP_SIZE]
    names += [rest for _, mode, *rest in module.instructions[_EXECUTION_MODE_ID] if mode == _LOCAL_SIZE_ID]
    if names:
        return tuple(LocalAxis(operands[name][0], module.decorations[name].get(SPEC_ID)) for name in names[0])
    for _, mode, *sizes in module.instructions[_EXECUTION_MODE]:
        if mode == _LOCAL_SIZE:
            return tuple(LocalAxis(size, None) for size in sizes)
    raise ShaderError("it states no local size")
