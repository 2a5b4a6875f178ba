"""How much shared memory a shader declares, which may depend on its specialization constants."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from tensor_conformance.backends.vulkan._geometry import cdiv
from tensor_conformance.backends.vulkan._spirv_module import SPEC_ID, VARIABLE, Module
from tensor_conformance.shaders._shader import ShaderError

# Numbers from the SPIR-V specification.
_WORKGROUP_CLASS, _BLOCK = 4, 2
_BOOL, _INT, _FLOAT, _VECTOR, _MATRIX, _ARRAY, _STRUCT = 20, 21, 22, 23, 24, 28, 30
_TRUE, _COMPOSITES, _OPERATION = (41, 48), (44, 51), 52
_SHUFFLE, _EXTRACT = 79, 81
_WORD = 1 << 32


def _signed(operation: Callable[..., float]) -> Callable[..., int]:
    return lambda *words: int(operation(*(word - _WORD if word >= _WORD // 2 else word for word in words)))


# What a specialization constant may be computed by, on 32-bit words. By opcode.
_OPERATIONS: dict[int, Callable[..., int]] = {
    113: operator.pos,  # the conversions
    114: operator.pos,
    126: operator.neg,
    128: operator.add,
    130: operator.sub,
    132: operator.mul,
    134: operator.floordiv,
    135: _signed(operator.truediv),
    137: operator.mod,
    138: _signed(math.fmod),
    139: _signed(operator.mod),
    164: operator.eq,  # on bools
    165: operator.ne,
    166: operator.or_,
    167: operator.and_,
    168: operator.not_,
    169: lambda condition, a, b: a if condition else b,
    170: operator.eq,
    171: operator.ne,
    172: operator.gt,
    173: _signed(operator.gt),
    174: operator.ge,
    175: _signed(operator.ge),
    176: operator.lt,
    177: _signed(operator.lt),
    178: operator.le,
    179: _signed(operator.le),
    194: operator.rshift,
    195: _signed(lambda a, b: a >> b % 32),
    196: lambda a, b: a << b % 32,
    197: operator.or_,
    198: operator.xor,
    199: operator.and_,
    200: operator.invert,
}


class _Room(NamedTuple):
    nbytes: int
    alignment: int

    @property
    def stride(self) -> int:
        return cdiv(self.nbytes, self.alignment) * self.alignment


def shared_bytes(module: Module, constants: Mapping[int, int]) -> int:
    """The shared memory that it declares, by the rules of a storage buffer.

    Vulkan gives those as the most that a driver may take.
    """
    variables = (operands for operands in module.instructions[VARIABLE] if operands[2] == _WORKGROUP_CLASS)
    types = [module.pointee(pointer) for pointer, *_ in variables]
    rooms = [_room(module, constants, name) for name in types]
    if any(_BLOCK in module.decorations[name] for name in types):  # explicit blocks all start at the same place
        return max(room.nbytes for room in rooms)
    return _in_a_row(sorted(rooms, key=lambda room: -room.alignment)).nbytes


def _room(module: Module, constants: Mapping[int, int], name: int) -> _Room:
    opcode, operands = module.types[name]
    if opcode == _STRUCT:
        members = _in_a_row(_room(module, constants, member) for member in operands)
        return _Room(members.stride, members.alignment)
    if opcode in (_VECTOR, _MATRIX, _ARRAY):
        item = _room(module, constants, operands[0])
        count = _value(module, constants, operands[1]) if opcode == _ARRAY else operands[1]
        alignment = item.alignment * (count + count % 2) if opcode == _VECTOR else item.alignment
        return _Room(count * item.stride, alignment)
    nbytes = operands[0] // 8 if opcode in (_INT, _FLOAT) else 4 if opcode == _BOOL else 8  # or a pointer
    return _Room(nbytes, nbytes)


def _in_a_row(rooms: Iterable[_Room]) -> _Room:
    whole = _Room(0, 1)
    for room in rooms:
        start = _Room(whole.nbytes, room.alignment).stride
        whole = _Room(start + room.nbytes, max(whole.alignment, room.alignment))
    return whole


def _value(module: Module, constants: Mapping[int, int], name: int) -> Any:
    """A word, or a list for a vector."""
    opcode, operands = module.constants[name]
    if (constant_id := module.decorations[name].get(SPEC_ID, -1)) in constants:
        return constants[constant_id]
    if opcode in _COMPOSITES:
        return [_value(module, constants, part) for part in operands]
    if opcode != _OPERATION:
        return operands[0] if operands else int(opcode in _TRUE)
    operation, *operands = operands
    if operation == _EXTRACT:
        value = _value(module, constants, operands[0])
        for index in operands[1:]:
            value = value[index]
        return value
    if operation == _SHUFFLE:
        lanes = [lane for vector in operands[:2] for lane in _value(module, constants, vector)]
        return [lanes[index] for index in operands[2:]]
    return _computed(operation, *(_value(module, constants, operand) for operand in operands))


def _computed(operation: int, *values: Any) -> Any:
    if isinstance(values[-1], list):  # only the condition of a selection can be a scalar beside vectors
        vectors = [value if isinstance(value, list) else [value] * len(values[-1]) for value in values]
        return [_computed(operation, *lanes) for lanes in zip(*vectors, strict=True)]
    if operation not in _OPERATIONS:
        raise ShaderError(f"the length of a shared array comes from opcode {operation}, which is not for integers")
    try:
        return _OPERATIONS[operation](*values) % _WORD
    except (ZeroDivisionError, ValueError):
        return 0  # a division by zero is undefined, and harmless on the side of a selection that is not taken
