"""The right results for a number that a dtype has no room for. An `Overflow` lists them, the usual one first."""

import math
from collections.abc import Callable

from tensor_conformance._basics.dtypes import TYPES, ElementType

# Takes the number, which may be an infinity or a NaN, its dtype, and the dtype that it is converted to.
Overflow = Callable[[float, ElementType, ElementType], list[float]]

_REGISTERS = ("int16", "int32", "uint32", "int64")  # a cast to a narrower integer converts to one of these, and wraps


def as_libraries_do(number: float, source: ElementType, to: ElementType) -> list[float]:
    """Each that numpy, ONNX or PyTorch gives."""
    if not to.is_float:
        return _of_a_cast(number, to) if source.is_float else [_wrapped(int(number), to)]
    if math.isnan(number):
        return [-0.0, 0.0, to.ends[1]]  # to float4: ml_dtypes gives a zero, and ONNX the largest value
    if not to.has_nan:
        return [_clamped(number, to)]
    unbounded = math.copysign(math.inf, number) if to.has_infinity else math.nan
    # To an 8-bit float, ONNX saturates by default, and so does PyTorch on a GPU once it is compiled.
    return [unbounded, _clamped(number, to)] if to.bits == 8 else [unbounded]


def saturated(number: float, source: ElementType, to: ElementType) -> list[float]:
    """The nearest end of the range. That leaves open what becomes of a NaN, and whether an infinity stays."""
    if math.isnan(number):
        return [*as_libraries_do(number, source, to), *to.ends]
    return [number, _clamped(number, to)] if math.isinf(number) and to.has_infinity else [_clamped(number, to)]


def can_overflow(source: ElementType, to: ElementType) -> bool:
    if {source.category, to.category} - {"float", "integer"}:
        return False
    (least, largest), (lowest, highest) = source.ends, to.ends
    return least < lowest or largest > highest


def _of_a_cast(number: float, to: ElementType) -> list[float]:
    """From a float to an integer. C and ONNX leave it undefined, so the libraries give what the processor does."""
    results = [_clamped(number, to)]
    is_wide = to.bits >= 32
    if is_wide and to.integers[0] < 0:
        registers = [to]
    elif is_wide:
        results += to.ends  # x86 gives all ones with AVX-512, and zero without
        registers = [TYPES[f"int{to.bits}"], TYPES["int64"]]
    else:
        registers = [TYPES[name] for name in _REGISTERS]
    for register in registers:
        if math.isfinite(number) and int(number) in register.integers:
            results.append(_wrapped(int(number), to))
            continue
        results.append(_wrapped(register.sign, to))  # on x86, and for some NaNs on a GPU
        if not is_wide:
            results.append(_wrapped(int(_clamped(number, register)), to))  # on Arm and GPUs
    return results


def _clamped(number: float, to: ElementType) -> float:
    least, largest = to.ends
    return 0 if math.isnan(number) else min(max(number, least), largest)


def _wrapped(number: int, to: ElementType) -> int:
    least = to.integers[0]
    return (number - least) % (1 << to.bits) + least
