"""The bits that fill a case's memory: a function of the case, the step and the pass alone.

Every slot of every allocation, guards and padding included, has its own number. The position passes spell that
number out, one digit a pass, so a wrong element tells where it came from. The special passes then try the values
that conversions damage, and a conversion's last ones sweep its range. The halves of a complex number count
as two slots.
"""

from collections.abc import Iterator
from functools import cache
from math import prod

import numpy as np

from tensor_conformance._basics.dtypes import Array, DType, ElementType
from tensor_conformance._check.conversion_data import alphabet_for, in_a_prime_cycle, specials_for, sweep_for
from tensor_conformance._model.case import Case

# Cut to a width and made odd, these keep numbers apart while they spread them over all the bits.
_SPREAD = 0x9E3779B97F4A7C15
_STIR = 0xD1B54A32D192ED03
_CHUNK = 1 << 16  # keeps temporaries in the cache, and memory use flat
_ESSENTIAL = 8  # even a one-element case meets this many special values and the full NaNs, or all of a conversion's
_LEAST_SWEPT = 128  # elements; a smaller conversion would need too many passes for the sweep
_INDEX_BITS = 31


class Data:
    def __init__(self, case: Case, step: int, slots: int, *, first_edition: bool = False) -> None:
        """`first_edition` gives the bits of release 0.1.0, which its files of results are the answers to."""
        self._type, types = case._type, (case._type, *case._conversions())
        self._key = case._digest + step * _STIR
        read, written = (
            sum(prod(s.shape) for s in side) for side in (case._data_tensors[: -len(case.outputs)], case.outputs)
        )
        self._elements = min(read or written, written)  # the most special values that one pass can show
        self._alphabet = alphabet_for(types) if types[1:] else None
        if self._alphabet:
            self._specials = specials_for(types, first_edition=first_edition)
            digit_bits, numbers = self._alphabet.bits, slots
            essential = len(self._specials)
        else:
            full_nans = () if first_edition else self._type.full_nans
            self._specials, digit_bits = _special_values(self._type, full_nans), _digit_bits(self._type.part)
            numbers = slots * self._type.bits // self._type.part.bits
            essential = min(_ESSENTIAL + len(full_nans), len(self._specials))
        self.position_passes = -(-(numbers - 1).bit_length() // digit_bits)
        self.passes = self._first_sweep = self.position_passes + self._passes_for(essential)
        if self._alphabet and self._elements >= _LEAST_SWEPT and not first_edition:
            self._sweep = sweep_for(types)
            self.passes += self._passes_for(len(self._sweep))

    def _passes_for(self, values: int) -> int:
        return -(-values // self._elements) if self._elements else 0

    def inputs(self, slots: range, number: int) -> Array:
        """For the data that goes in."""
        if self._alphabet is None:
            return self.positions(self._type, slots, number)
        chunks = self._digits(slots, number, self._alphabet.bits)
        return np.concatenate([self._alphabet.values(code) for _, code in chunks])

    def positions(self, element: ElementType, slots: range, number: int) -> Array:
        """The digit of pass `number` for each slot. Floats are normal numbers with full mantissas."""
        part, width = element.part, _digit_bits(element.part)
        parts = element.bits // part.bits
        bits = np.empty(len(slots) * parts, part.raw)
        for chunk, code in self._digits(range(slots.start * parts, slots.stop * parts), number, width):
            if part.is_float:
                # Makes the exponent's two top bits differ, which rules out zeros, subnormals, infinities and NaNs.
                code += (code & (1 << (width - 1))) + (1 << (width - 2))
            bits[chunk] = code
        return bits.view(element.raw)

    def stray_indices(self, slots: range, number: int, reach: int) -> Array:
        """For all round an index tensor. They are in range, since a device may drop an access that is far outside."""
        return np.concatenate([code % max(reach, 1) for _, code in self._digits(slots, number, _INDEX_BITS)])

    def specials(self, slots: int, number: int, first: int) -> Array:
        """Special values in a cycle. A small case starts it at slot `first` and moves it on with each pass."""
        is_sweep = self._first_sweep <= number < self.passes
        values, first_pass = (self._sweep, self._first_sweep) if is_sweep else (self._specials, self.position_passes)
        count = len(values)
        turn = self._key if self._elements >= count else (number - first_pass) * self._elements
        shift = (turn - first) % count
        return np.tile(values, slots // count + 2)[shift : shift + slots]

    def _digits(self, slots: range, number: int, width: int) -> Iterator[tuple[slice, Array]]:
        """In chunks, each with its place among these slots."""
        spread, modulus = _odd_cut(_SPREAD, width), 1 << width
        word = np.min_scalar_type(modulus - 1)  # the narrower, the quicker
        for start in slots[::_CHUNK]:
            chunk = range(start, min(start + _CHUNK, slots.stop))
            first = start * spread + self._key + number * _STIR * _STIR
            code = _multiples(spread, word)[: len(chunk)] + first % modulus
            if 0 < number < self.position_passes:
                code += _shifted(chunk, width * number, word) * _odd_cut(_STIR, width)
            code &= modulus - 1
            yield slice(start - slots.start, start - slots.start + _CHUNK), code


def _odd_cut(constant: int, width: int) -> int:
    """Its highest bits, made odd."""
    return constant >> (64 - width) | 1


@cache
def _multiples(factor: int, word: DType) -> Array:
    """A chunk of them, from 0. They wrap round, which leaves the low bits right."""
    multiples: Array = np.arange(_CHUNK).astype(word) * factor
    return multiples


def _shifted(numbers: range, shift: int, word: DType) -> Array:
    whole = np.arange(numbers.start, numbers.stop, dtype=np.min_scalar_type(numbers.stop))
    return np.asarray(whole >> shift, word)


def _digit_bits(part: ElementType) -> int:
    """A float gives up one bit to stay a normal number."""
    return 1 if part.category == "bool" else part.bits - part.is_float


@cache
def _special_values(element: ElementType, full_nans: tuple[int, ...]) -> Array:
    values = np.stack([element.as_raw(bits) for bits in (*full_nans, *element.specials)])
    return in_a_prime_cycle(values) if full_nans else values
