"""A SPIR-V module, cut into its instructions."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tensor_conformance.shaders._shader import ShaderError

# Numbers from the SPIR-V specification.
_MAGIC = (0x07230203).to_bytes(4, "little")
_HEADER_WORDS = 5
_TYPES = range(19, 34)
_CONSTANTS = range(41, 53)
_DECORATE = 71
VARIABLE = 59
SPEC_ID = 1


class Module:
    """Types, constants and decorations are by their ids. The first two hold an opcode and its further operands."""

    def __init__(self, code: bytes) -> None:
        if not code.startswith(_MAGIC) or len(code) % 4 or len(code) < 4 * _HEADER_WORDS:
            raise ShaderError("it is not SPIR-V")
        words: list[int] = np.frombuffer(code, "<u4").tolist()
        self.version = divmod(words[1] >> 8, 256)
        self.instructions: dict[int, list[list[int]]] = defaultdict(list)
        position = _HEADER_WORDS
        while position < len(words):
            length, opcode = divmod(words[position], 1 << 16)
            if not 0 < length <= len(words) - position:
                raise ShaderError("its SPIR-V is damaged or cut short")
            self.instructions[opcode].append(words[position + 1 : position + length])
            position += length

        self.types = {name: (opcode, rest) for opcode in _TYPES for name, *rest in self.instructions[opcode]}
        self.constants = {name: (opcode, rest) for opcode in _CONSTANTS for _, name, *rest in self.instructions[opcode]}
        self.decorations: dict[int, dict[int, int]] = defaultdict(dict)
        for target, decoration, *values in self.instructions[_DECORATE]:
            self.decorations[target][decoration] = values[0] if values else 0

    def pointee(self, pointer: int) -> int:
        return self.types[pointer][1][1]


def string_in(words: Sequence[int]) -> bytes:
    return np.array(words, "<u4").tobytes().partition(b"\0")[0]
