"""The twelve element types, and their bits."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tensor_conformance._errors import unknown

Array = NDArray[Any]
DType = np.dtype[Any]

_INTEGERS = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")
DTYPES: dict[str, DType] = {
    **{name: np.dtype(name) for name in _INTEGERS},
    "float16": np.dtype("float16"),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float32": np.dtype("float32"),
    "float64": np.dtype("float64"),
}
# numpy works out `dtype.name` anew on each use, which shows in a profile.
NAMES = {dtype: name for name, dtype in DTYPES.items()}
MANTISSA_BITS = {DTYPES["float16"]: 10, DTYPES["bfloat16"]: 7, DTYPES["float32"]: 23, DTYPES["float64"]: 52}
UNSIGNED = {dtype: np.dtype(f"u{dtype.itemsize}") for dtype in NAMES}


def as_dtype(value: Any) -> DType:
    """One of the twelve dtypes, given as a name, a numpy type or a dtype."""
    found = DTYPES.get(value) if isinstance(value, str) else next((d for d in NAMES if d == value), None)
    if found is None or value is None:
        raise ValueError(unknown("dtype", value, DTYPES))
    return found


def sign_bit(dtype: DType) -> int:
    return 1 << (8 * dtype.itemsize - 1)


def infinity_bits(dtype: DType) -> int:
    """Also the mask of a float's exponent."""
    return sign_bit(dtype) - (1 << MANTISSA_BITS[dtype])


def from_bits(bits: int, dtype: DType) -> Any:
    return np.array(bits, UNSIGNED[dtype]).view(dtype)[()]


def to_bits(value: Any, dtype: DType) -> int:
    return int(np.array(value, dtype).view(UNSIGNED[dtype]))
