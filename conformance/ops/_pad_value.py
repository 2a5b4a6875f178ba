"""Pad values: numbers that are exact in a dtype and compare by their bits."""

import math
from typing import Any

import numpy as np

from tensor_conformance._dtypes import MANTISSA_BITS, NAMES, DType, to_bits
from tensor_conformance._fields import refuse

# A Python number, except that a NaN is a numpy scalar, because only that keeps its payload.
PadValue = Any


def check(field: str, value: object) -> PadValue:
    if isinstance(value, np.generic) and value.dtype in NAMES:
        return value if _is_nan(value) else value.item()
    if not isinstance(value, (int, float)):
        refuse(field, f"{value!r} is not a number")
    return value


def bind(field: str, value: PadValue, dtype: DType) -> PadValue:
    try:
        with np.errstate(all="ignore"):
            stored = check(field, np.array(value, dtype)[()])
    except (OverflowError, TypeError, ValueError):
        stored = None
    if stored is None or identity(stored) != identity(value):
        nearest = f"; the nearest is {stored!r}" if dtype in MANTISSA_BITS and stored is not None else ""
        refuse(field, f"{value!r} is not exact in {NAMES[dtype]}{nearest}")
    return stored


def identity(value: PadValue) -> object:
    """Equal for two values exactly where they have the same bits in every dtype that holds both."""
    if value is None:
        return None
    if not _is_nan(value):
        return value, value == 0 and math.copysign(1, value) < 0
    dtype = np.asarray(value).dtype
    bits, mantissa = to_bits(value, dtype), MANTISSA_BITS[dtype]
    return "nan", bits >> (8 * dtype.itemsize - 1), (bits % (1 << mantissa)) << (64 - mantissa)


def sort_of(value: PadValue) -> str:
    if _is_nan(value):
        return "nan"
    return {identity(0): "zero", identity(-0.0): "negative_zero"}.get(identity(value), "other")


def _is_nan(value: PadValue) -> bool:
    number = value.item() if isinstance(value, np.generic) else value
    return isinstance(number, float) and math.isnan(number)
