"""Conversions in exact arithmetic, as the contract has them and in the other ways that hardware does them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, ElementType
from tensor_conformance._check.overflow import Overflow, as_libraries_do
from tensor_conformance.ops import Op
from tensor_conformance.ops._base import may_convert
from tensor_conformance.ops._links import links_of
from tensor_conformance.ops.convert import converted

Direction = Callable[[Fraction], int]  # takes a magnitude to a whole number of steps
Way = Callable[[Array, ElementType], list[Array]]  # to convert. Each element may be as in any of these arrays.

_CACHED_VALUES = 1 << 16  # every case of one pair of dtypes has the same few hundred

to_nearest_even: Direction = round
toward_zero: Direction = math.floor
away_from_zero: Direction = math.ceil


def ties_away(steps: Fraction) -> int:
    return math.floor(steps + Fraction(1, 2))


@cache
def largest(element: ElementType) -> Fraction:
    return Fraction(element.ends[1])


def least(element: ElementType) -> Fraction:
    return Fraction(element.ends[0])


def smallest_normal(element: ElementType) -> Fraction:
    """Zero for a type that has no subnormals."""
    return Fraction(2) ** element.lowest_exponent if element.is_float else Fraction(0)


def step_at(number: Fraction, element: ElementType) -> Fraction:
    """The distance between the type's neighbouring values, from this magnitude up."""
    if not element.is_float:
        return Fraction(1)
    magnitude = max(abs(number), smallest_normal(element))
    # Every number here is a whole one over a power of two.
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    return Fraction(2) ** (exponent - element.mantissa_bits)


@dataclass(frozen=True)
class Rounding:
    """One `Way` to convert. The defaults are the contract's."""

    to_float: Direction = to_nearest_even
    to_integer: Direction = toward_zero
    overflow: Overflow = as_libraries_do
    keeps_finite: bool = False  # no finite number is rounded past the largest float
    flushes_to: str | None = None  # "zero" or "signed zero", for what is subnormal in either type
    first_to: ElementType | None = None  # a float to round to first, if it is finer than the target

    def __call__(self, x: Array, to: ElementType) -> list[Array]:
        """Takes its time for each different value."""
        if self.first_to and _is_finer(self.first_to, to):
            x = converted(x, self.first_to)
        source = BY_DTYPE[x.dtype]
        different, places = np.unique(x.reshape(-1).view(source.raw), return_inverse=True)
        results = [_results_of(self, bits.tobytes(), source, to) for bits in different]
        turns = range(max(map(len, results), default=1))
        columns = (b"".join([own[turn % len(own)] for own in results]) for turn in turns)
        return [np.frombuffer(column, to.dtype)[places].reshape(x.shape) for column in columns]

    def of_number(self, number: float, source: ElementType, to: ElementType) -> list[float]:
        if math.isfinite(number):
            if self.flushes_to and to.zeros and 0 < abs(number) < max(smallest_normal(source), smallest_normal(to)):
                return [number * 0.0 if self.flushes_to == "signed zero" else 0.0]
            if to.category != "bool":
                return self._of_finite(number, source, to)
        is_kept = to.category == "bool" or (math.isnan(number) and to.has_nan)
        return [number] if is_kept else self.overflow(number, source, to)

    def _of_finite(self, number: float, source: ElementType, to: ElementType) -> list[float]:
        magnitude = abs(Fraction(number))
        if not to.is_float:
            whole = self.to_integer(magnitude) * (-1 if number < 0 else 1)
            return [whole] if whole in to.integers else self.overflow(whole, source, to)
        if not to.zeros:
            return self._to_a_power_of_two(number, source, to)
        step = step_at(magnitude, to)
        rounded = self.to_float(magnitude / step) * step
        if rounded <= largest(to) or self.keeps_finite:
            return [math.copysign(min(rounded, largest(to)), number)]
        return self.overflow(number, source, to)

    def _to_a_power_of_two(self, number: float, source: ElementType, to: ElementType) -> list[float]:
        """ONNX rounds up by default, and others to the nearest. PyTorch drops a sign, where others have no result."""
        magnitude = abs(Fraction(number))
        step = step_at(magnitude, to)
        neighbours = [way(magnitude / step) * step for way in (away_from_zero, toward_zero)]
        results = [float(power) for power in neighbours if least(to) <= power <= largest(to)]
        return results if least(to) <= number <= largest(to) else [*self.overflow(number, source, to), *results]


@lru_cache(_CACHED_VALUES)
def _results_of(rounding: Rounding, bits: bytes, source: ElementType, to: ElementType) -> list[bytes]:
    value = np.frombuffer(bits, source.dtype).item()
    reals, imaginaries = (rounding.of_number(part, source.part, to.part) for part in (value.real, value.imag))
    numbers: Sequence[complex] = reals
    if to.category == "complex":
        numbers = [complex(real, imaginary) for real in reals for imaginary in imaginaries]
    elif to.category == "bool":
        numbers = [any(reals + imaginaries)]
    return list(dict.fromkeys(np.array(number, to.dtype).tobytes() for number in numbers))


def _is_finer(middle: ElementType, to: ElementType) -> bool:
    """Whether it has every value of `to` and more, so that rounding twice still gives a neighbour."""
    if not to.is_float or middle.mantissa_bits <= to.mantissa_bits:
        return False
    return largest(middle) >= largest(to) and smallest_normal(middle) <= smallest_normal(to)


def results_by(way: Way, op: Op, x: Array) -> list[Array]:
    """What a conversion, or a chain that has some, may give for `x`."""
    results = [x]
    for link in links_of(op):
        if may_convert(type(link)):
            every = (result for before in results for result in way(before, BY_DTYPE[link.result_dtype(before.dtype)]))
            results = list({result.tobytes(): np.asarray(result) for result in every}.values())
        else:
            results = [np.asarray(link.reference([before])[0]) for before in results]
    return results
