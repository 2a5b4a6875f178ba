"""The input of a case that converts: values that survive every dtype on the way, and values that test the rounding."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import count

import numpy as np

from tensor_conformance._basics.dtypes import TYPES, Array, ElementType
from tensor_conformance._check.rounding import Rounding, largest, least, smallest_normal, step_at
from tensor_conformance._check.value_changes import excused
from tensor_conformance.ops.convert import converted, is_defined

Types = tuple[ElementType, ...]  # of the input, and after each conversion

_WIDEST = TYPES["float32"]  # digits of its width tell all slots apart in one pass
_MOST_SPECIALS = 61  # a case of one element takes a pass for each
_SWEPT = 383  # a prime, and more than there are 8-bit values, or powers of two in float32
_CACHED = 1024  # more than there are pairs of dtypes
_POWERS = 128  # of two, about 1, for the digits of a type that has no others
_SCALED_BITS, _LEAST_SCALED_BITS = 2, 3  # that a scale may add; and that digits keep, or dividing would leave none
_FRACTIONS = (0.5, 1.5, 2.5, 0.75, 3.25)  # ties either way, and one on each side, should a kernel round them


class Alphabet:
    """The values that stand for digits. Each is exact in all the types, so no two become one.

    Where a float `is_scaled` on its way to an integer, they leave room for that: clamping would hide a wrong scale.
    """

    def __init__(self, types: Types, is_scaled: bool = False) -> None:
        self._source, self._stays_complex = types[0], all(element.category == "complex" for element in types)
        parts = [element.part for element in types]
        self._are_floats = all(part.is_float for part in parts)
        self._powers: list[int] = []  # as exponents, where some type has nothing but powers of two
        if not all(part.zeros for part in parts):
            held = [n for n in range(-_POWERS // 2, _POWERS // 2) if all(_is_normal(n, part) for part in parts)]
            self._powers, self.bits = held, max(len(held).bit_length() - 1, 1)
        elif self._are_floats:
            self._mantissa_bits = min(part.mantissa_bits for part in (*parts, _WIDEST))
            # Normal numbers, short of the highest exponent, which some formats share with their NaN.
            lowest = max(_exponent(smallest_normal(part)) for part in (*parts, _WIDEST))
            highest = min(_exponent(largest(part)) for part in (*parts, _WIDEST))
            exponent_bits = (highest - lowest).bit_length() - 1
            self._first = max(lowest, -(1 << exponent_bits - 1))
            self.bits = 1 + exponent_bits + self._mantissa_bits
        else:
            lows, highs = zip(*map(_exact_integers, parts), strict=True)
            self.bits = min((min(highs) - max(lows) + 1).bit_length() - 1, _WIDEST.bits - 1)
            if is_scaled and parts[0].is_float:
                self.bits = max(self.bits - _SCALED_BITS, min(self.bits, _LEAST_SCALED_BITS))
            self._first = -(1 << self.bits - 1) if max(lows) < 0 else 0

    def values(self, digits: Array) -> Array:
        """As bits of the input's type."""
        digits = digits.astype(np.int32)
        if self._powers:
            numbers = np.ldexp(1.0, np.take(self._powers, digits, mode="wrap"))
        elif self._are_floats:
            sign, steps = 1 - 2 * (digits & 1), 1 << self._mantissa_bits
            exponent, mantissa = np.divmod(digits >> 1, steps)
            numbers = np.ldexp(sign * (1 + mantissa / steps), self._first + exponent)
        else:
            numbers = (digits + self._first).astype(np.float64)
        values = converted(numbers * (1 - 1j) if self._stays_complex else numbers, self._source)
        return self._source.bits_of(values)


alphabet_for = lru_cache(_CACHED)(Alphabet)


def _exponent(number: Fraction) -> int:
    return math.frexp(number)[1] - 1


def _is_normal(exponent: int, element: ElementType) -> bool:
    """Whether the type holds this power of two, and not as a subnormal."""
    if element.category == "bool":
        return exponent == 0
    return (smallest_normal(element) or 1) <= Fraction(2) ** exponent <= largest(element)


def _exact_integers(element: ElementType) -> tuple[int, int]:
    """The range in which it holds them all."""
    if element.category == "bool":
        return 0, 1
    most = min(1 << element.mantissa_bits + 1, int(largest(element))) if element.is_float else int(largest(element))
    return max(-most - (not element.is_float), int(least(element))), most


@lru_cache(_CACHED)
def specials_for(types: Types, *, first_edition: bool = False) -> Array:
    """As bits of the input's type. The first edition has no full NaN, and nothing that is out of range."""
    source = types[0]
    numbers = [number for to in types[1:] for number in _telling(source.part, to.part)]
    candidates = [*source.specials, *_as_bits(numbers, source), source.to_bits(0)]
    if not first_edition:
        too_large = [number for to in types[1:] for number in _out_of_range(source.part, to.part)]
        candidates = [*source.full_nans, *_as_bits(too_large, source), *candidates]
        if all(element.category == "complex" for element in types):  # the imaginary half must be rounded too
            candidates = [
                bits | bits << source.part.bits if bits <= source.part.all_ones else bits for bits in candidates
            ]
    if source.category == "complex":
        candidates.insert(0, source.to_bits(1j))  # true, and yet with no real part
    values = np.stack([source.as_raw(bits) for bits in dict.fromkeys(candidates)])
    is_usable = _astype_is_right(values.view(source.dtype), types, only_in_range=first_edition)
    return in_a_prime_cycle(values[is_usable][:_MOST_SPECIALS])


@lru_cache(_CACHED)
def sweep_for(types: Types) -> Array:
    """Ordinary values all over the range, as bits: every one of a narrow type, and otherwise some of each magnitude."""
    part, counts = types[0].part, np.arange(_SWEPT, dtype=np.uint64)
    noise = np.random.PCG64(0).random_raw(_SWEPT)
    if part.bits <= 8:
        bits = (counts & part.all_ones).astype(part.raw)
    elif part.is_float:
        numbers = [element.part for element in types if element.category != "bool"]
        lowest = max(_exponent(step_at(Fraction(0), element)) for element in numbers) - 2
        highest = min(_exponent(largest(element)) for element in numbers)
        exponents = np.linspace(lowest, highest, _SWEPT).round().astype(int)
        magnitudes = np.ldexp(1 + (noise >> 12) / 2**52, exponents)
        bits = part.bits_of(converted(np.where(noise % 2, -magnitudes, magnitudes), part))
    else:  # shifting keeps the sign
        bits = (noise.view(np.int64) >> (63 - counts % part.bits).view(np.int64)).astype(part.raw)
    return np.stack([bits, bits[::-1]], axis=1).view(types[0].raw)[:, 0] if part is not types[0] else bits


def in_a_prime_cycle(values: Array) -> Array:
    """With the first few again, until their number is prime: then each meets every lane."""
    prime = next(n for n in count(max(len(values), 3)) if all(n % factor for factor in range(2, n)))
    return np.resize(values, prime)


def _as_bits(numbers: Sequence[Fraction], element: ElementType) -> list[int]:
    """Of those that it holds."""
    part = element.part
    return [element.to_bits(float(n) if part.is_float else int(n)) for n in numbers if _holds(part, n)]


def _holds(element: ElementType, number: Fraction) -> bool:
    if element.category == "bool":
        return False  # it has both its values among its own special ones
    return least(element) <= number <= largest(element) and number % step_at(number, element) == 0


def _telling(source: ElementType, to: ElementType) -> Iterator[Fraction]:
    """Numbers on which conversions differ. The source's type need not hold them all."""
    if source.category == "bool":
        return
    if to.category == "bool":  # true, though the low byte or word is zero, or the whole part is
        yield from map(Fraction, (1 << 8, 1 << 16, 1 << 32, 0.25, -1))
    elif to.is_float:
        for tie in _ties(source, to):
            yield from (tie, tie + step_at(tie, source), tie - step_at(tie, source))
        yield from (largest(to), least(to), smallest_normal(to), step_at(Fraction(0), to))
        yield 3 * Fraction(2) ** _exponent(largest(to))  # with the first exponent that is too large, and a mantissa
        # Past a tie by one bit from the top of those that are dropped, and by one from their middle.
        tie = next(_ties(source, to))
        dropped = _exponent(step_at(tie, to) / step_at(tie, source))
        yield from (tie + step_at(tie, source) * 2**bit for bit in (dropped - 2, dropped // 2) if bit > 0)
    else:
        yield from (sign * Fraction(fraction) for fraction in _FRACTIONS for sign in (1, -1))
        yield 1 - step_at(Fraction(1, 2), source)
        for end in min(largest(source), largest(to)), max(least(source), least(to)):
            for number in end, Fraction(int(end / 3)):  # the second has busy bits, which a detour through a float loses
                yield int(number / step_at(number, source)) * step_at(number, source)


def _out_of_range(source: ElementType, to: ElementType) -> Iterator[Fraction]:
    """On each side of the range of `to`: just outside it, further out with busy bits, and as far as `source` goes."""
    if "bool" in (source.category, to.category):
        return
    past = step_at(largest(to), to)
    for number in (largest(to) + past, least(to) - past, largest(to) * 7 / 3, -largest(to) * 7 / 3):
        yield _away_from_zero(number, source)
    for number in largest(source) / 3, least(source) / 3, largest(source), least(source):
        if not least(to) <= number <= largest(to):
            yield _away_from_zero(number, source)


def _away_from_zero(number: Fraction, element: ElementType) -> Fraction:
    """The next multiple of the type's step there."""
    step = step_at(Fraction(int(number)), element)
    return math.ceil(abs(number) / step) * step * (-1 if number < 0 else 1)


def _ties(source: ElementType, to: ElementType) -> Iterator[Fraction]:
    """Numbers halfway between two values of `to`."""
    # Between integers there is room for a tie only high up.
    top = min(largest(source), largest(to))
    base = Fraction(1) if source.is_float else Fraction(2) ** _exponent(top / 2)
    step, tiny = step_at(base, to), step_at(Fraction(0), to)
    for sign in 1, -1:
        yield sign * (base + step / 2)  # whose even neighbour is nearer to zero
        yield sign * (base + 3 * step / 2)  # and further from it
    yield 2 * base - step / 2  # carries into the exponent
    yield largest(to) + step_at(largest(to), to) / 2  # the least that overflows
    yield from (tiny / 2, -3 * tiny / 2, smallest_normal(to) - tiny / 2)  # at each end of the subnormals


def _astype_is_right(values: Array, types: Types, *, only_in_range: bool) -> Array:
    """Where the reference gives a result that exact arithmetic allows: ml_dtypes rounds some values twice."""
    is_right = np.ones(len(values), bool)
    for to in types[1:]:
        if only_in_range:
            is_right &= [is_defined(value, to) for value in values]
        allowed, values = Rounding()(values, to), converted(values, to)
        is_right &= np.any([excused(["nan_payload"], to.bits_of(one), to.bits_of(values), to)[0] for one in allowed], 0)
    return is_right
