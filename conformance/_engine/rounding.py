"""Conversions in exact arithmetic, as the contract has them and in the other ways that hardware does them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from tensor_conformance._dtypes import BY_DTYPE, Array, ElementType
from tensor_conformance.ops.convert import converted

Direction = Callable[[Fraction], int]  # takes a magnitude to a whole number of steps

to_nearest_even: Direction = round
toward_zero: Direction = math.floor
away_from_zero: Direction = math.ceil


def ties_away(steps: Fraction) -> int:
    return math.floor(steps + Fraction(1, 2))


@cache
def largest(element: ElementType) -> Fraction:
    return Fraction(float(element.from_bits(element.largest)) if element.is_float else element.integers[-1])


def least(element: ElementType) -> Fraction:
    return -largest(element) if element.is_float else Fraction(element.integers[0])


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
    """One way to convert. The defaults are the contract's."""

    to_float: Direction = to_nearest_even
    to_integer: Direction = toward_zero
    keeps_finite: bool = False  # an overflow gives the largest finite value
    clamps_infinity: bool = False  # and so does an infinity
    flushes_to: float | None = None  # for what is subnormal in either type; -0.0 stands for a zero of its own sign

    def __call__(self, x: Array, to: ElementType) -> Array:
        """Takes its time for each different value."""
        source = BY_DTYPE[x.dtype]
        different, places = np.unique(x.reshape(-1).view(source.raw), return_inverse=True)
        results = converted(different.view(x.dtype), to)
        for position, value in enumerate(different.view(x.dtype).tolist()):
            parts = [self._rounded(part, source.part, to.part) for part in (value.real, value.imag)]
            if to.category == "complex":
                results[position] = complex(*parts)
            elif to.category == "bool":
                results[position] = any(parts)
            elif to.is_float or math.isfinite(parts[0]):
                results[position] = parts[0] if to.is_float else int(parts[0])
        return results[places].reshape(x.shape)

    def _rounded(self, number: float, source: ElementType, to: ElementType) -> float:
        if not math.isfinite(number):
            is_clamped = self.clamps_infinity and math.isinf(number) and to.is_float
            return math.copysign(largest(to), number) if is_clamped else number
        magnitude = abs(Fraction(number))
        if self.flushes_to is not None and 0 < magnitude < max(smallest_normal(source), smallest_normal(to)):
            return number * 0.0 if math.copysign(1, self.flushes_to) < 0 else 0.0
        if to.category == "bool":
            return number
        if not to.is_float:
            whole = self.to_integer(magnitude) * (-1 if number < 0 else 1)
            return int(min(max(least(to), Fraction(whole)), largest(to)))
        step = step_at(magnitude, to)
        rounded = self.to_float(magnitude / step) * step
        overflow = largest(to) if self.keeps_finite or not to.has_infinity else math.inf
        return math.copysign(rounded if rounded <= largest(to) else overflow, number)
