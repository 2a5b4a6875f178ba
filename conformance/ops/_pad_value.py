"""Pad values: numbers that are exact in a dtype and compare by their bits."""

import cmath
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import BY_DTYPE, TYPES, DType, ElementType
from tensor_conformance._basics.fields import refuse

# A Python number, except that a NaN is a numpy scalar, because only that keeps its payload.
PadValue = Any

_PLAIN_INTEGERS, _PLAIN_FLOATS = (7, 1, 0, 100), (7.0, -1.5, 0.0, 0.375)
_BUSY_BITS = 0x3FA5C39E5B7D1F63  # cut to any width, an ordinary float or integer in which no byte is zero or repeats
_SMALLEST_NORMAL = 1 << 52  # of float64, as bits
# A float, one that is often widened, and one that no float holds.
_WITH_SPECIAL_VALUES = ("float32", "float16", "int64")
_SPECIAL_VALUES = 7  # of each: the essential ones


def check(field: str, value: object) -> PadValue:
    if isinstance(value, np.generic) and value.dtype in BY_DTYPE:
        return value if _is_nan(value) else value.item()
    if not isinstance(value, (int, float, complex)):
        refuse(field, f"{value!r} is not a number")
    return value


def bind(field: str, value: PadValue, element: ElementType) -> PadValue:
    """The one form that the value has in this type."""
    if not element.zeros and identity(value) == identity(0):
        return check(field, element.from_bits(0))  # what memory holds that was cleared
    stored = _stored(value, element)
    if stored is None or identity(stored) != identity(value):
        nearest = f"; the nearest is {stored!r}" if element.part.is_float and stored is not None else ""
        refuse(field, f"{value!r} is not exact in {element.name}{nearest}")
    return stored


def _stored(value: PadValue, element: ElementType) -> PadValue:
    if np.iscomplexobj(value) and element.category != "complex":
        return None
    try:
        with np.errstate(all="ignore"):
            return check("", np.array(value, element.dtype)[()])
    except (OverflowError, TypeError, ValueError):
        return None


def identity(value: PadValue) -> object:
    """Equal for two values exactly where they have the same bits in every dtype that holds both."""
    if value is None:
        return None
    if isinstance(value, (complex, np.complexfloating)):
        real, imaginary = identity(check("", value.real)), identity(check("", value.imag))
        return real if imaginary == identity(0) else (real, imaginary)
    if not _is_nan(value):
        return value, value == 0 and math.copysign(1, value) < 0
    element = BY_DTYPE[np.asarray(value).dtype]
    bits, width = element.to_bits(value), element.mantissa_bits
    # A format with no infinity has one NaN of each sign, which stands for the plain quiet one.
    mantissa = bits % (1 << width) if element.has_infinity else 1 << width >> 1
    return "nan", bits // element.sign if element.zeros == 2 else 0, mantissa << (64 - width)


def exact_identity(value: PadValue) -> object:
    """It also holds in a backend's process, where subnormals may compare equal to zero."""
    if value is None:
        return None
    parts = (value.real, value.imag) if isinstance(value, (float, complex)) else ()
    magnitudes = (int.from_bytes(struct.pack(">d", abs(part))) for part in parts)
    return identity(value), *((n, bits) for n, bits in enumerate(magnitudes) if 0 < bits < _SMALLEST_NORMAL)


def sort_of(value: PadValue) -> str:
    if _is_nan(value):
        return "nan"
    return {identity(0): "zero", identity(-0.0): "negative_zero"}.get(identity(value), "other")


def _is_nan(value: PadValue) -> bool:
    number = value.item() if isinstance(value, np.generic) else value
    return isinstance(number, (float, complex)) and cmath.isnan(number)


def draw(choices: Choices, dtype: DType) -> PadValue:
    """Seldom zero, which hides a value that was packed for another dtype."""
    element = BY_DTYPE[dtype]
    if element.category == "bool":
        return not choices.one_in(4)
    if choices.below(2) == 0:
        plain = _PLAIN_FLOATS if element.part.is_float else _PLAIN_INTEGERS
        return choices.pick([value for value in plain if _stored(value, element) == value] or [1.0])
    if choices.below(2) == 0:
        return element.from_bits(_busy_bits(element))
    return choices.pick(specials(element))


def _busy_bits(element: ElementType) -> int:
    busy = _BUSY_BITS >> (64 - element.part.bits)
    return busy if element.part is element else busy | (busy ^ 1) << element.part.bits


def with_every_bit(element: ElementType) -> list[PadValue]:
    """Two ordinary values with opposite bits. A kernel that keeps its value in a narrower type changes one of them."""
    bits = _busy_bits(element) & element.all_ones
    return [element.from_bits(bits), element.from_bits(bits ^ element.all_ones)]


def specials(element: ElementType) -> list[PadValue]:
    """All but the signalling NaNs, which would not survive the host's own conversions."""
    part = element.part

    def signals(bits: int) -> bool:
        halves = element.parts(element.as_raw(bits))
        return part.has_infinity and bool((part.is_nan(halves) & (halves >> (part.mantissa_bits - 1) & 1 == 0)).any())

    return [element.from_bits(bits) for bits in element.specials if not signals(bits)]


def telling(dtypes: Sequence[str]) -> Iterator[tuple[str, PadValue]]:
    """For boundary cases, each with its dtype."""
    for dtype in _WITH_SPECIAL_VALUES:
        yield from ((dtype, value) for value in specials(TYPES[dtype])[:_SPECIAL_VALUES])
    for dtype in dtypes:
        yield from ((dtype, value) for value in with_every_bit(TYPES[dtype]))
