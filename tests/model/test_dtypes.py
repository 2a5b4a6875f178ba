import ml_dtypes
import numpy as np
import pytest

from tensor_conformance import Backend, Case, Supports, TensorSpec, layouts, ops
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._check.value_changes import excused
from tensor_conformance.testing import check

NARROW_FLOATS = [name for name, element in TYPES.items() if element.is_float and element.bits <= 16]


def backend(run, **keywords):
    rows = [Supports(dtypes=list(TYPES), layouts=[layouts.Buffer(), layouts.Strided], **keywords)]
    return type("Mine", (Backend,), {"capabilities": rows, "run": lambda self, op, x, out: run(x[0], out[0])})()


def clone(dtype, shape=(5,), layout=None):
    return Case(ops.Clone(), dtype, [TensorSpec(shape)], layout)


@pytest.mark.parametrize("name", NARROW_FLOATS)
def test_the_record_knows_every_nan_and_infinity(name):
    element = TYPES[name]
    bits = np.arange(element.all_ones + 1).astype(element.raw)
    with np.errstate(invalid="ignore"):
        values = bits.view(element.dtype).astype(np.float64)
    assert (element.is_nan(bits) == np.isnan(values)).all()
    assert (element.has_nan, element.has_infinity) == (np.isnan(values).any(), np.isinf(values).any())
    assert values[element.largest] == values[np.isfinite(values)].max()


@pytest.mark.parametrize("name", [name for name, element in TYPES.items() if element.is_float])
def test_special_values_hold_all_that_the_format_has(name):
    element = TYPES[name]
    with np.errstate(invalid="ignore"):
        values = np.array([element.from_bits(bits) for bits in element.specials[:8]]).astype(np.float64)
    assert (np.isnan(values).any(), np.isinf(values).any()) == (element.has_nan, element.has_infinity)
    assert {element.sign, 0, 1, element.largest} <= set(element.specials[:8])


@pytest.mark.parametrize("relaxation", ["nan_payload", "nan_to_inf", "signed_zero", "subnormals"])
def test_no_relaxation_takes_one_finite_fp8_value_for_another(relaxation):
    element = TYPES["float8_e4m3fn"]
    expected, actual = (np.array([element.to_bits(value)], np.uint8) for value in (416, 288))
    assert not excused([relaxation], expected, actual, element)[0].any()


def test_each_half_of_a_complex_number_is_checked_and_relaxed_by_itself():
    def changing(change):
        return lambda x, out: out.assign(change(x.numpy()))

    def without_negative_zeros(x):
        halves = x.view(x.real.dtype)
        return np.where(halves == 0, 0, halves).view(x.dtype)

    for dtype in "complex64", "complex128":
        check(backend(changing(without_negative_zeros), relax=["signed_zero"]), clone(dtype, (13,)))
        with pytest.raises(AssertionError, match="its sign of zero changed"):
            check(backend(changing(without_negative_zeros)), clone(dtype, (13,)))
        with pytest.raises(AssertionError, match="its imaginary part negated"):
            check(backend(changing(np.conj)), clone(dtype))


@pytest.mark.parametrize("name", ["int4", "uint4", "float4_e2m1fn"])
def test_four_bit_storage_is_packed_with_the_even_slot_low(name):
    def run(x, out):
        nibbles = x.numpy().view(np.uint8) & 0xF
        assert (x.dtype, x.storage.dtype, x.storage.size) == (getattr(ml_dtypes, name), np.uint8, 3)
        assert x.allocation[x.offset :].ctypes.data == x.storage.ctypes.data
        assert x.storage[:2].tolist() == (nibbles[0:4:2] | nibbles[1:4:2] << 4).tolist()
        out.storage[:] = x.storage  # the spare half of the last byte too, which is padding

    check(backend(run), clone(name))


@pytest.mark.parametrize("name", ["int2", "uint2"])
def test_two_bit_storage_has_four_slots_a_byte_with_the_first_lowest(name):
    def run(x, out):
        a, b, c, d, last = (x.numpy().view(np.uint8) & 3).tolist()
        assert (x.storage.size, x.storage[0], x.storage[1] & 3) == (2, a | b << 2 | c << 4 | d << 6, last)
        out.storage[:] = x.storage

    check(backend(run), clone(name))


@pytest.mark.parametrize(("name", "other"), [("float8_e4m3fnuz", np.nan), ("float8_e8m0fnu", 2.0)])
def test_the_bits_of_a_negative_zero_are_no_zero_in_a_format_that_has_none(name, other):
    element = TYPES[name]
    expected, actual = np.array([element.to_bits(other)], np.uint8), np.zeros(1, np.uint8)
    assert expected[0] == element.sign and not excused(["signed_zero"], expected, actual, element)[0].any()


def test_a_neighbouring_nibble_in_a_gap_is_guarded():
    def whole_bytes(x, out):
        out.storage[:] = x.numpy().view(np.uint8)

    with pytest.raises(AssertionError, match=r"out_of_bounds(.|\n)*a gap of out, at storage\[1\]"):
        check(backend(whole_bytes), clone("uint4", (3,), layouts.Strided((2,))))


def test_negative_strides_are_opt_in_and_count_from_the_offset():
    backwards = layouts.Strided((-3, 1), 4)
    assert backwards.positions((2, 2)).tolist() == [[4, 5], [1, 2]] and backwards.storage_size((2, 2)) == 6
    case = clone("int8", (2, 2), backwards)
    rows = [Supports(layouts=[layouts.Buffer, layouts.Strided], negative_strides=flag) for flag in (False, True)]
    assert [row.admits(case) for row in rows] == [False, True]
