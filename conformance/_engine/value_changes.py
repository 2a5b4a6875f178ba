"""Named ways in which a value can change in transit. Rows may accept some; diagnosis recognises them all."""

from collections.abc import Callable

import numpy as np

from tensor_conformance._dtypes import MANTISSA_BITS, Array, DType, infinity_bits, sign_bit


def _magnitude(bits: Array, dtype: DType) -> Array:
    return bits & (sign_bit(dtype) - 1)


def _is_nan(bits: Array, dtype: DType) -> Array:
    return _magnitude(bits, dtype) > infinity_bits(dtype)


def _nan_payload(expected: Array, actual: Array, dtype: DType) -> Array:
    return _is_nan(expected, dtype) & _is_nan(actual, dtype)


def _nan_to_inf(expected: Array, actual: Array, dtype: DType) -> Array:
    same_sign_infinity: Array = actual == (expected & sign_bit(dtype)) | infinity_bits(dtype)
    return _is_nan(expected, dtype) & same_sign_infinity


def _signed_zero(expected: Array, actual: Array, dtype: DType) -> Array:
    both_zero: Array = _magnitude(expected | actual, dtype) == 0
    return both_zero


def _subnormals(expected: Array, actual: Array, dtype: DType) -> Array:
    magnitude = _magnitude(expected, dtype)
    flushed: Array = (magnitude > 0) & (magnitude < 1 << MANTISSA_BITS[dtype]) & (_magnitude(actual, dtype) == 0)
    return flushed


_RELAXATIONS: dict[str, tuple[Callable[[Array, Array, DType], Array], str]] = {
    "nan_payload": (_nan_payload, "its NaN payload changed"),
    "nan_to_inf": (_nan_to_inf, "its NaN turned into an infinity"),
    "signed_zero": (_signed_zero, "its sign of zero changed"),
    "subnormals": (_subnormals, "its subnormal flushed to zero"),
}


def accepted(relaxation: str, expected: Array, actual: Array, dtype: DType) -> Array:
    """Where `actual` differs from `expected` in just the way that the relaxation names."""
    if dtype not in MANTISSA_BITS:
        return np.zeros(actual.shape, bool)
    return _RELAXATIONS[relaxation][0](expected, actual, dtype)


def describe_change(expected: Array, actual: Array, dtype: DType) -> str | None:
    """One rule that turns all the `expected` bits into the `actual` ones, as words to follow "with"."""
    named = {name: accepted(name, expected, actual, dtype) for name in _RELAXATIONS}
    if np.logical_or.reduce(list(named.values())).all():
        name = next(name for name, mask in named.items() if mask[0])
        return f"{_RELAXATIONS[name][1]} (the relaxation {name!r})"
    if dtype.kind == "b":
        return None
    width = 8 * dtype.itemsize
    differing = int(np.bitwise_or.reduce(expected ^ actual))
    low = differing.bit_length()
    if low < width and not (actual & ((1 << low) - 1)).any() and dtype in MANTISSA_BITS and low <= MANTISSA_BITS[dtype]:
        return f"its low {low} bits lost"
    with np.errstate(all="ignore"):
        values, results = expected.view(dtype), actual.view(dtype)
        if dtype in MANTISSA_BITS and _same_where_ordinary(np.trunc(values), values, results):
            return "its fraction lost, as if it went through an integer"
        for narrower in ("float64", "float32", "float16", "int32", "int16", "int8"):
            if _same_where_ordinary(values.astype(narrower).astype(dtype), values, results):
                return f"its value converted to {narrower} and back"
    kept = (differing & -differing).bit_length() - 1
    if kept >= 8 and not (actual >> kept).any():
        return f"its high {width - kept} bits lost"
    if differing.bit_count() <= width // 2 and len(expected) > 1:
        return f"changes within the bits {differing:#x}"
    return None


def _same_where_ordinary(converted: Array, values: Array, results: Array) -> bool:
    """Conversions of NaNs and of huge floats vary from device to device, so they are left out."""
    ordinary = np.abs(values.astype(np.float64)) < (2.0**31 if values.dtype in MANTISSA_BITS else np.inf)
    return bool((converted != values)[ordinary].any() and (converted == results)[ordinary].all())
