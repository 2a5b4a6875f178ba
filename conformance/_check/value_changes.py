"""Named ways in which a value can change in transit. Rows may accept some; diagnosis recognises them all."""

from collections.abc import Callable, Collection

import numpy as np

from tensor_conformance._basics.dtypes import Array, ElementType

DETOURS = ("float64", "float32", "float16", "int32", "int16", "int8")  # that kernels take, the least lossy first


def _magnitude(bits: Array, element: ElementType) -> Array:
    return bits & (element.sign - 1)


def _nan_payload(expected: Array, actual: Array, element: ElementType) -> Array:
    return element.is_nan(expected) & element.is_nan(actual)


def _nan_to_inf(expected: Array, actual: Array, element: ElementType) -> Array:
    same_sign_infinity: Array = actual == (expected & element.sign) | element.infinity
    return element.is_nan(expected) & same_sign_infinity & element.has_infinity


def _signed_zero(expected: Array, actual: Array, element: ElementType) -> Array:
    return element.is_zero(expected) & element.is_zero(actual)


def _subnormals(expected: Array, actual: Array, element: ElementType) -> Array:
    magnitude = _magnitude(expected, element)
    flushed: Array = (magnitude > 0) & (magnitude < 1 << element.mantissa_bits) & element.is_zero(actual)
    return flushed


_RELAXATIONS: dict[str, tuple[Callable[[Array, Array, ElementType], Array], str]] = {
    "nan_payload": (_nan_payload, "its NaN payload changed"),
    "nan_to_inf": (_nan_to_inf, "its NaN turned into an infinity"),
    "signed_zero": (_signed_zero, "its sign of zero changed"),
    "subnormals": (_subnormals, "its subnormal flushed to zero"),
}
RELAXABLE = tuple(_RELAXATIONS)


def excused(
    relaxations: Collection[str], expected: Array, actual: Array, element: ElementType
) -> tuple[Array, list[str]]:
    """Where `actual` differs from `expected` only in ways that the relaxations name, and those that it took.

    Each half of a complex number is excused by itself.
    """
    expected, actual = element.parts(expected), element.parts(actual)
    wrong, used = expected != actual, []
    for name in (name for name in relaxations if name in _RELAXATIONS and element.part.is_float):
        accepted = wrong & _RELAXATIONS[name][0](expected, actual, element.part)
        if accepted.any():
            used.append(name)
            wrong &= ~accepted
    return np.asarray(~wrong.any(axis=-1)), used


def special_changes(expected: Array, actual: Array, element: ElementType) -> list[str]:
    """The relaxations that would excuse all the differences between them; none, if some would be left."""
    is_right, used = excused(_RELAXATIONS, expected, actual, element)
    return used if is_right.all() else []


def describe_change(expected: Array, actual: Array, element: ElementType) -> str | None:
    """One rule that turns all the `expected` bits into the `actual` ones, as words to follow "with"."""
    if special_changes(expected, actual, element):
        name = special_changes(expected[:1], actual[:1], element)[0]
        return f"{_RELAXATIONS[name][1]} (the relaxation {name!r})"
    if element.category == "bool":
        return None
    if element.category == "complex":
        return _describe_halves(element.parts(expected), element.parts(actual), element.part)
    differing = int(np.bitwise_or.reduce(expected ^ actual))
    low = differing.bit_length()
    if element.is_float and low <= element.mantissa_bits and not (actual & ((1 << low) - 1)).any():
        return f"its low {low} bits lost"
    if conversion := _describe_conversion(expected.view(element.dtype), actual.view(element.dtype), element):
        return conversion
    kept = (differing & -differing).bit_length() - 1
    if kept >= 8 and not (actual >> kept).any():
        return f"its high {element.bits - kept} bits lost"
    if differing.bit_count() <= element.bits // 2 and len(expected) > 1:
        return f"changes within the bits {differing:#x}"
    return None


def _describe_halves(expected: Array, actual: Array, part: ElementType) -> str | None:
    if (expected == actual[:, ::-1]).all():
        return "its real and imaginary parts swapped"
    wrong = expected != actual
    if not wrong[:, 0].any() and not actual[:, 1].any():
        return "its imaginary part lost"
    if not wrong[:, 0].any() and (expected[:, 1] ^ actual[:, 1] == part.sign).all():
        return "its imaginary part negated"
    return describe_change(expected[wrong], actual[wrong], part)


def _describe_conversion(values: Array, results: Array, element: ElementType) -> str | None:
    with np.errstate(all="ignore"):
        # Conversions of NaNs and of huge floats vary from device to device, so they are left out.
        ordinary = np.abs(values.astype(np.float64)) < (2.0**31 if element.is_float else np.inf)

        def accounts_for_it(converted: Array) -> bool:
            return bool((converted != values)[ordinary].any() and (converted == results)[ordinary].all())

        if element.is_float and accounts_for_it(np.trunc(values)):
            return "its fraction lost, as if it went through an integer"
        detour = next((name for name in DETOURS if accounts_for_it(values.astype(name).astype(element.dtype))), None)
    return detour and f"its value converted to {detour} and back"
