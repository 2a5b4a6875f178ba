"""Arrays and dtypes as source code, bit for bit."""

import re
import textwrap

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, Array, DType

_WIDTH = 90  # leaves room for what stands before the array on its first line


def dtype_literal(dtype: DType) -> str:
    return BY_DTYPE[dtype].in_source


def literal(array: Array) -> str:
    """Source for the array: as numbers, or as bits where there is a NaN, whose payload no number can spell."""
    element, dtype = BY_DTYPE[array.dtype], dtype_literal(array.dtype)
    if not array.size:
        return f"np.empty({array.shape}, {dtype})"
    bits = np.ascontiguousarray(array).reshape(-1).view(element.part.raw)
    if element.category == "complex" or (element.has_nan and element.is_nan(bits).any()):
        return f"{bits_literal(bits)}.view({dtype}){reshaping(array.shape)}"
    numbers = array.astype(np.float64) if element.is_float else array
    text = re.sub(r"\binf\b", "np.inf", repr(numbers.tolist()))
    return f"np.array({_wrapped(text)}, {dtype})"


def bits_literal(bits: Array) -> str:
    """Source for an array of elements' bits, in hex."""
    if bits.dtype.kind == "V":  # complex128, as pairs of words
        return f'{bits_literal(bits.ravel().view(np.uint64))}.view("V16"){reshaping(bits.shape)}'
    words = _wrapped(", ".join(f"{word:#x}" for word in bits.ravel().tolist()))
    if not bits.ndim:
        return f"np.array({words}, np.{bits.dtype})"
    return f"np.array([{words}], np.{bits.dtype}){reshaping(bits.shape)}"


def reshaping(shape: tuple[int, ...]) -> str:
    """What follows a flat array to give it this shape."""
    return "" if len(shape) == 1 else f".reshape({', '.join(map(str, shape)) or '()'})"


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=" " * 4, break_on_hyphens=False)
