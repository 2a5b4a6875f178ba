"""The bits that fill a case's memory: a function of the case, the step and the pass alone.

Every slot of every allocation, guards and padding included, has its own number. The position passes spell that
number out, one digit a pass, so a wrong element tells where it came from. The special passes then try the values
that conversions damage.
"""

from functools import cache
from math import prod

import numpy as np

from tensor_conformance._case import Case
from tensor_conformance._dtypes import MANTISSA_BITS, UNSIGNED, Array, DType, infinity_bits, sign_bit, to_bits

# Cut to a width and made odd, these keep numbers apart while they spread them over all the bits.
_SPREAD = 0x9E3779B97F4A7C15
_STIR = 0xD1B54A32D192ED03
_CHUNK = 1 << 16  # keeps temporaries in the cache, and memory use flat
_SIGNALLING_NANS = {1: 0x7D, 2: 0x7C01, 4: 0x7F800001, 8: 0x7FF0000000000001}
_ESSENTIAL = 8  # even a one-element case meets this many special values


class Data:
    def __init__(self, case: Case, step: int, slots: int) -> None:
        self._dtype = case.dtype
        self._key = case._digest() + step * _STIR
        self._digit_bits = 1 if case.dtype.kind == "b" else 8 * case.dtype.itemsize - (case.dtype in MANTISSA_BITS)
        self._elements = sum(prod(spec.shape) for spec in case.outputs)
        self._specials = special_values(case.dtype)
        self.position_passes = -(-(slots - 1).bit_length() // self._digit_bits)
        essential = min(_ESSENTIAL, len(self._specials))
        self.passes = self.position_passes + (-(-essential // self._elements) if self._elements else 0)

    def positions(self, slots: int, number: int) -> Array:
        """The digit of pass `number` for each slot. Floats are normal numbers with full mantissas."""
        bits = np.empty(slots, UNSIGNED[self._dtype])
        word = np.dtype(np.uint64 if self._dtype.itemsize == 8 else np.uint32)
        modulus = 1 << (8 * word.itemsize)
        width = self._digit_bits
        for start in range(0, slots, _CHUNK):
            slot = np.arange(start, min(start + _CHUNK, slots), dtype=word)
            code = slot * (_SPREAD >> (64 - width) | 1)
            if 0 < number < self.position_passes:
                code += (slot >> (width * number)) * (_STIR >> (64 - width) | 1)
            code += (self._key + number * _STIR * _STIR) % modulus
            code &= (1 << width) - 1
            if self._dtype in MANTISSA_BITS:
                # Makes the exponent's two top bits differ, which rules out zeros, subnormals, infinities and NaNs.
                code += (code & (1 << (width - 1))) + (1 << (width - 2))
            bits[start : start + _CHUNK] = code
        return bits

    def specials(self, slots: int, number: int, first: int) -> Array:
        """Special values in a cycle. A small case starts it at slot `first` and moves it on with each pass."""
        count = len(self._specials)
        turn = self._key if self._elements >= count else (number - self.position_passes) * self._elements
        shift = (turn - first) % count
        return np.tile(self._specials, slots // count + 2)[shift : shift + slots]


@cache
def special_values(dtype: DType) -> Array:
    """Bit patterns, the essential ones first. Their number is prime, so that each one visits every lane."""
    sign = sign_bit(dtype)
    ones = 2 * sign - 1
    if dtype.kind == "b":
        # All True, since a position can happen to be False in every other pass.
        values = [1]
    elif dtype in MANTISSA_BITS:
        infinity, smallest_normal = infinity_bits(dtype), 1 << MANTISSA_BITS[dtype]
        quiet = smallest_normal >> 1
        values = [
            *(infinity | quiet | 0x15, sign, 1, to_bits(-4 / 3, dtype), infinity, sign | infinity | 1, infinity - 1, 0),
            *(sign | infinity, sign | (smallest_normal - 1), smallest_normal, to_bits(1, dtype), infinity | quiet),
        ]
    else:
        # The last is a signalling NaN to a kernel that moves integers as floats of the same width.
        values = [ones, sign, sign - 1, 0, 1, sign + 1, _SIGNALLING_NANS[dtype.itemsize]]
    return np.array(values, UNSIGNED[dtype])
