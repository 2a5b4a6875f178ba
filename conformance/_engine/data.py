"""The bits that fill a case's memory: a function of the case, the step and the pass alone.

Every slot of every allocation, guards and padding included, has its own number. The position passes spell that
number out, one digit a pass, so a wrong element tells where it came from. The special passes then try the values
that conversions damage. The halves of a complex number count as two slots.
"""

from functools import cache
from math import prod

import numpy as np

from tensor_conformance._case import Case
from tensor_conformance._dtypes import Array, ElementType

# Cut to a width and made odd, these keep numbers apart while they spread them over all the bits.
_SPREAD = 0x9E3779B97F4A7C15
_STIR = 0xD1B54A32D192ED03
_CHUNK = 1 << 16  # keeps temporaries in the cache, and memory use flat
_ESSENTIAL = 8  # even a one-element case meets this many special values


class Data:
    def __init__(self, case: Case, step: int, slots: int) -> None:
        self._type, part = case._type, case._type.part
        self._key = case._digest + step * _STIR
        self._parts = self._type.bits // part.bits
        # A float gives up one bit to stay a normal number.
        self._digit_bits = 1 if part.category == "bool" else part.bits - part.is_float
        self._elements = sum(prod(spec.shape) for spec in case.outputs)
        self._specials = _special_values(self._type)
        self.position_passes = -(-(slots * self._parts - 1).bit_length() // self._digit_bits)
        essential = min(_ESSENTIAL, len(self._specials))
        self.passes = self.position_passes + (-(-essential // self._elements) if self._elements else 0)

    def positions(self, slots: int, number: int) -> Array:
        """The digit of pass `number` for each slot. Floats are normal numbers with full mantissas."""
        part, width = self._type.part, self._digit_bits
        bits = np.empty(slots * self._parts, part.raw)
        word = np.dtype(np.uint64 if part.bits == 64 else np.uint32)
        modulus = 1 << (8 * word.itemsize)
        for start in range(0, len(bits), _CHUNK):
            slot = np.arange(start, min(start + _CHUNK, len(bits)), dtype=word)
            code = slot * (_SPREAD >> (64 - width) | 1)
            if 0 < number < self.position_passes:
                code += (slot >> (width * number)) * (_STIR >> (64 - width) | 1)
            code += (self._key + number * _STIR * _STIR) % modulus
            code &= (1 << width) - 1
            if part.is_float:
                # Makes the exponent's two top bits differ, which rules out zeros, subnormals, infinities and NaNs.
                code += (code & (1 << (width - 1))) + (1 << (width - 2))
            bits[start : start + _CHUNK] = code
        return bits.view(self._type.raw)

    def specials(self, slots: int, number: int, first: int) -> Array:
        """Special values in a cycle. A small case starts it at slot `first` and moves it on with each pass."""
        count = len(self._specials)
        turn = self._key if self._elements >= count else (number - self.position_passes) * self._elements
        shift = (turn - first) % count
        return np.tile(self._specials, slots // count + 2)[shift : shift + slots]


@cache
def _special_values(element: ElementType) -> Array:
    return np.stack([element.as_raw(bits) for bits in element.specials])
