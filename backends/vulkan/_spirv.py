"""Reads from SPIR-V what a shader expects to be given, so that authors need not repeat it and cannot get it wrong."""

from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tensor_conformance.shaders._shader import ShaderError

# Numbers from the SPIR-V specification.
_MAGIC = (0x07230203).to_bytes(4, "little")
_HEADER_WORDS = 5
_ENTRY_POINT, _EXECUTION_MODE, _EXECUTION_MODE_ID, _VARIABLE, _DECORATE = 15, 16, 331, 59, 71
_FLOAT, _IMAGE, _SAMPLED_IMAGE, _STRUCT = 22, 25, 27, 30
_TYPES = range(19, 34)
_CONSTANTS = (43, 44, 50, 51)
_SPEC_ID, _BUFFER_BLOCK, _BUILT_IN, _BINDING, _DESCRIPTOR_SET = 1, 3, 11, 33, 34
_WORKGROUP_SIZE, _LOCAL_SIZE, _LOCAL_SIZE_ID = 25, 17, 38
_PUSH_CONSTANT_CLASS, _STORAGE_BUFFER_CLASS = 9, 12
_COMPUTE_MODEL = 5
_LANE_BYTES = {0: None, 1: 4, 2: 2, 21: 4, 22: 2, 23: 1, 30: 4, 31: 2, 32: 1}  # by image format; 0 is unstated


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


class Slot(NamedTuple):
    binding: int
    kind: Kind
    image: ImageType | None = None
    lane_bytes: int | None = None  # where the shader states a format


class LocalAxis(NamedTuple):
    size: int
    constant_id: int | None  # of the specialization constant that overrides the size


class Interface(NamedTuple):
    slots: tuple[Slot, ...]
    local_size: tuple[LocalAxis, ...]
    has_push_constants: bool


def reflect(code: bytes) -> Interface:
    module = _Module(code)
    if not any(model == _COMPUTE_MODEL and name == b"main" for model, name in module.entry_points()):
        raise ShaderError("it has no compute entry point named main")
    variables = module.instructions[_VARIABLE]
    slots = {module.slot(*operands[:3]) for operands in variables if _BINDING in module.decorations[operands[1]]}
    pushes = any(operands[2] == _PUSH_CONSTANT_CLASS for operands in variables)
    # A binding may be declared several times, as blocks of different types.
    by_binding = {slot.binding: slot for slot in slots}
    return Interface(tuple(by_binding[binding] for binding in sorted(by_binding)), module.local_size(), pushes)


class _Module:
    def __init__(self, code: bytes) -> None:
        if not code.startswith(_MAGIC) or len(code) % 4:
            raise ShaderError("it is not SPIR-V")
        words: list[int] = np.frombuffer(code, "<u4").tolist()
        self.instructions: dict[int, list[list[int]]] = defaultdict(list)
        position = _HEADER_WORDS
        while position < len(words):
            length, opcode = divmod(words[position], 1 << 16)
            if not 0 < length <= len(words) - position:
                raise ShaderError("its SPIR-V is damaged or cut short")
            self.instructions[opcode].append(words[position + 1 : position + length])
            position += length

        self.types = {name: (opcode, rest) for opcode in _TYPES for name, *rest in self.instructions[opcode]}
        self.constants = {name: rest for opcode in _CONSTANTS for _, name, *rest in self.instructions[opcode]}
        self.decorations: dict[int, dict[int, int]] = defaultdict(dict)
        for target, decoration, *values in self.instructions[_DECORATE]:
            self.decorations[target][decoration] = values[0] if values else 0

    def entry_points(self) -> list[tuple[int, bytes]]:
        points = self.instructions[_ENTRY_POINT]
        return [(model, np.array(rest, "<u4").tobytes().partition(b"\0")[0]) for model, _, *rest in points]

    def slot(self, pointer: int, variable: int, storage_class: int) -> Slot:
        binding = self.decorations[variable][_BINDING]
        if self.decorations[variable].get(_DESCRIPTOR_SET):
            raise ShaderError(f"binding {binding} is not in descriptor set 0, the only one that is bound")
        _, (_, pointee) = self.types[pointer]
        opcode, operands = self.types[pointee]
        if opcode == _STRUCT:
            is_storage = storage_class == _STORAGE_BUFFER_CLASS or _BUFFER_BLOCK in self.decorations[pointee]
            return Slot(binding, Kind.STORAGE_BUFFER if is_storage else Kind.UNIFORM_BUFFER)
        if opcode not in (_IMAGE, _SAMPLED_IMAGE):
            raise ShaderError(f"binding {binding} is not a single buffer, image or combined image sampler")

        image = operands if opcode == _IMAGE else self.types[operands[0]][1]
        lane_type, dim, _, arrayed, multisampled, sampled, image_format = image[:7]
        if dim not in (1, 2) or arrayed or multisampled or image_format not in _LANE_BYTES:
            raise ShaderError(f"binding {binding} is not a 2-D or 3-D image of four float or integer lanes")
        lane_opcode, lane_operands = self.types[lane_type]
        numbers = "SFLOAT" if lane_opcode == _FLOAT else "SINT" if lane_operands[1] else "UINT"
        kind = Kind.SAMPLER if opcode == _SAMPLED_IMAGE else Kind.SAMPLED_IMAGE if sampled == 1 else Kind.STORAGE_IMAGE
        return Slot(binding, kind, ImageType(dim + 1, numbers), _LANE_BYTES[image_format])

    def local_size(self) -> tuple[LocalAxis, ...]:
        # The built-in, where there is one, takes precedence over the execution modes.
        names = [self.constants[n] for n in self.constants if self.decorations[n].get(_BUILT_IN) == _WORKGROUP_SIZE]
        names += [rest for _, mode, *rest in self.instructions[_EXECUTION_MODE_ID] if mode == _LOCAL_SIZE_ID]
        if names:
            return tuple(LocalAxis(self.constants[name][0], self.decorations[name].get(_SPEC_ID)) for name in names[0])
        for _, mode, *sizes in self.instructions[_EXECUTION_MODE]:
            if mode == _LOCAL_SIZE:
                return tuple(LocalAxis(size, None) for size in sizes)
        raise ShaderError("it states no local size")
