"""The element types. Each is one record here, from which its data, special values and relaxations follow."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tensor_conformance._basics.errors import unknown

Array = NDArray[Any]
DType = np.dtype[Any]

_finfo: Any = ml_dtypes.finfo  # unlike numpy's, it knows every float here
_iinfo: Any = ml_dtypes.iinfo
_NAN_PAYLOAD = 0x15  # any bits will do that the canonical NaN lacks
# By width: to a kernel that moves integers as floats, these are signalling NaNs. No narrower float has a NaN.
_AS_FLOAT_SIGNALS = {2: 0x2, 4: 0x5, 8: 0x7D, 16: 0x7C01, 32: 0x7F800001, 64: 0x7FF0000000000001}


@dataclass(frozen=True, eq=False)
class ElementType:
    """Bits are Python integers, or arrays of `raw`. A complex number has its real part in the low half."""

    dtype: DType
    bits: int
    category: Literal["bool", "integer", "float", "complex"]
    has_infinity: bool = False
    has_nan: bool = False
    zeros: int = 2  # of a float. With one, its only NaN has the bits of -0. With none, it has no sign either.

    def __reduce__(self) -> tuple[Any, ...]:
        """Each is the only one of its name."""
        return element_type, (self.name,)

    @cached_property
    def name(self) -> str:
        return self.dtype.name  # numpy works it out anew on each use, which shows in a profile

    @cached_property
    def raw(self) -> DType:
        """Holds one element's bits, and compares by them. numpy has no unsigned integer of 16 bytes."""
        return np.dtype(f"u{self.dtype.itemsize}" if self.bits <= 64 else f"V{self.dtype.itemsize}")

    @cached_property
    def part(self) -> "ElementType":
        """The type of a complex number's halves. Any other is its own one part."""
        return TYPES[f"float{self.bits // 2}"] if self.category == "complex" else self

    @cached_property
    def is_packed(self) -> bool:
        """Several elements share a byte of storage."""
        return self.bits < 8

    @cached_property
    def slots_an_item(self) -> int:
        """Of the storage that a backend gets, whose items are bytes where elements are packed."""
        return max(8 // self.bits, 1)

    @property
    def is_in_numpy(self) -> bool:
        """Rather than in ml_dtypes."""
        return bool(self.dtype.type.__module__ == "numpy")

    @property
    def in_source(self) -> str:
        """Its scalar type, as a script names it."""
        return f"{'np' if self.is_in_numpy else 'ml_dtypes'}.{self.name}"

    @cached_property
    def is_float(self) -> bool:
        return self.category == "float"

    @property
    def sign(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def all_ones(self) -> int:
        return 1 if self.category == "bool" else (1 << self.bits) - 1

    @cached_property
    def mantissa_bits(self) -> int:
        return int(_finfo(self.dtype).nmant)

    @cached_property
    def largest(self) -> int:
        """A float's largest finite value. Its infinity, if it has one, comes next, and then its NaNs."""
        return self.to_bits(_finfo(self.dtype).max)

    @cached_property
    def integers(self) -> range:
        """Those that an integer type holds."""
        limits = _iinfo(self.dtype)
        return range(int(limits.min), int(limits.max) + 1)

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The least and the largest finite value of an integer type or a float."""
        if not self.is_float:
            return self.integers[0], self.integers[-1]
        return float(_finfo(self.dtype).min), float(_finfo(self.dtype).max)

    @cached_property
    def lowest_exponent(self) -> int:
        """Of a float's normal numbers."""
        return int(_finfo(self.dtype).minexp)

    @property
    def infinity(self) -> int:
        return self.largest + 1

    def is_nan(self, bits: Array) -> Array:
        if self.zeros < 2:
            return np.asarray(bits == self.full_nans[0])
        return (bits & (self.sign - 1)) > self.largest + self.has_infinity

    def is_zero(self, bits: Array) -> Array:
        """Of a float."""
        return np.isin(bits, (0, self.sign)[: self.zeros])

    def parts(self, bits: Array) -> Array:
        """A view with a further dim, for the parts of each element."""
        return bits[..., None].view(self.part.raw)

    def bits_of(self, values: Array) -> Array:
        # ml_dtypes leaves the high bits of a packed element's byte undefined.
        return np.asarray(values.view(self.raw) & self.all_ones) if self.is_packed else values.view(self.raw)

    def to_bits(self, value: Any) -> int:
        return as_integer(np.array(value, self.dtype)) & self.all_ones

    def from_bits(self, bits: int) -> Any:
        return self.as_raw(bits).view(self.dtype)[()]

    def as_raw(self, bits: int) -> Array:
        return np.frombuffer(bits.to_bytes(self.raw.itemsize, "little"), self.raw).reshape(())

    @cached_property
    def specials(self) -> tuple[int, ...]:
        """Those that conversions damage, the essential ones first. Their number is prime, so each meets every lane."""
        if self.category == "bool":
            return (1,)  # all True, since a position can happen to be False in every other pass
        if self.category == "integer":
            return self.all_ones, self.sign, self.sign - 1, 0, 1, self.sign + 1, _AS_FLOAT_SIGNALS[self.bits]
        if self.category == "complex":  # each special value in each half, beside another one
            halves = self.part.specials
            return tuple(real | halves[number - 1] << self.part.bits for number, real in enumerate(halves))
        return self._float_specials()

    @cached_property
    def full_nans(self) -> tuple[int, ...]:
        """Those with every mantissa bit set, as CUDA makes them. Rounding one carries into its sign."""
        if not self.part.has_nan:
            return ()
        if self.zeros < 2:
            return (self.to_bits(np.nan),)
        positive, negative = self.part.sign - 1, self.part.all_ones
        if self.category == "complex":
            return positive | negative << self.part.bits, negative | positive << self.part.bits
        return positive, negative

    def _float_specials(self) -> tuple[int, ...]:
        negative, smallest_normal = self.sign, 1 << self.mantissa_bits
        # A format without infinities or NaNs has its largest values in their place.
        infinity = self.infinity if self.has_infinity else self.largest
        quiet_nan = infinity | smallest_normal >> 1 if self.has_infinity else self.largest + self.has_nan
        with_payload = quiet_nan | _NAN_PAYLOAD % smallest_normal if self.has_infinity else quiet_nan
        signalling = infinity | 1
        essential = with_payload, negative, 1, self.to_bits(-4 / 3), infinity, negative | signalling, self.largest, 0
        largest_subnormal = smallest_normal - 1
        return (
            *essential,
            negative | infinity,
            negative | largest_subnormal,
            smallest_normal,
            self.to_bits(1),
            quiet_nan,
        )


def _integer(scalar: Any, bits: int) -> ElementType:
    return ElementType(np.dtype(scalar), bits, "integer")


def _float(scalar: Any, bits: int, *, has_infinity: bool = True, has_nan: bool = True, zeros: int = 2) -> ElementType:
    return ElementType(np.dtype(scalar), bits, "float", has_infinity, has_nan, zeros)


_ELEMENTS = (
    ElementType(np.dtype(bool), 8, "bool"),
    *(_integer(np.int8, 8), _integer(np.uint8, 8), _integer(np.int16, 16), _integer(np.uint16, 16)),
    *(_integer(np.int32, 32), _integer(np.uint32, 32), _integer(np.int64, 64)),
    *(_float(np.float16, 16), _float(ml_dtypes.bfloat16, 16), _float(np.float32, 32), _float(np.float64, 64)),
    _integer(np.uint64, 64),
    ElementType(np.dtype(np.complex64), 64, "complex"),
    ElementType(np.dtype(np.complex128), 128, "complex"),
    _float(ml_dtypes.float8_e4m3fn, 8, has_infinity=False),
    _float(ml_dtypes.float8_e5m2, 8),
    _integer(ml_dtypes.int4, 4),
    _integer(ml_dtypes.uint4, 4),
    _float(ml_dtypes.float4_e2m1fn, 4, has_infinity=False, has_nan=False),
    _float(ml_dtypes.float8_e4m3fnuz, 8, has_infinity=False, zeros=1),
    _float(ml_dtypes.float8_e5m2fnuz, 8, has_infinity=False, zeros=1),
    _float(ml_dtypes.float8_e8m0fnu, 8, has_infinity=False, zeros=0),
    _integer(ml_dtypes.int2, 2),
    _integer(ml_dtypes.uint2, 2),
)
TYPES = {element.name: element for element in _ELEMENTS}
# Those of a row that names none.
DEFAULT_DTYPES = (
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"),
    *("float16", "bfloat16", "float32", "float64"),
)
# The order in which a failure is easiest to read.
PLAINEST_DTYPES = sorted(TYPES, key=lambda name: (name != "float32", name != "int32", name == "bool"))
BY_DTYPE = {element.dtype: element for element in TYPES.values()}


def element_type(value: Any) -> ElementType:
    """Of a name, a numpy type or a dtype."""
    if isinstance(value, str):
        found = TYPES.get(value)
    elif isinstance(value, np.dtype):
        found = BY_DTYPE.get(value)
    else:
        found = next((element for element in TYPES.values() if value is not None and element.dtype == value), None)
    if found is None:
        raise ValueError(unknown("dtype", value, TYPES))
    return found


def as_integer(bits: Any) -> int:
    """Of one element of a `raw` array."""
    return int.from_bytes(bits.tobytes(), "little")


def resized_bits(bits: Array, raw: DType) -> Array:
    """In wider items with zeros above them, or back from those. The same array where the items are the same."""
    if bits.dtype == raw:
        return bits
    if bits.dtype.kind == "V":
        return np.asarray(bits[..., None].view(np.uint64)[..., 0].astype(raw))
    if raw.kind == "V":
        return np.stack([bits, np.zeros_like(bits)], axis=-1).astype(np.uint64, order="C").view(raw)[..., 0]
    return bits.astype(raw)


def packed(slots: Array, element: ElementType) -> Array:
    """The bytes that hold these slots of a packed type, the first in the lowest bits. Spare last bits are zero."""
    count, spare = element.slots_an_item, np.zeros(-len(slots) % element.slots_an_item, np.uint8)
    # A word for each byte of the result, as numpy is slow to step over bytes.
    words = np.concatenate([slots.view(np.uint8) & element.all_ones, spare]).view(f"u{count}")
    return np.asarray(reduce(or_, (words >> place * (8 - element.bits) for place in range(count))), np.uint8)


def unpacked(storage: Array, element: ElementType) -> Array:
    """A byte for each slot."""
    words = storage.astype(f"u{element.slots_an_item}")
    words = reduce(or_, (words << place * (8 - element.bits) for place in range(element.slots_an_item)))
    return np.asarray(words.view(np.uint8) & element.all_ones)
