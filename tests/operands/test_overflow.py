"""Values that the new dtype has no room for, the NaNs that rounding damages, and the rest of the range."""

from itertools import permutations
from math import inf, nan

import ml_dtypes
import numpy as np
import pytest

from tensor_conformance import Backend, Case, Supports, TensorSpec, ops
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._check.call import Call
from tensor_conformance._check.conversion_data import sweep_for
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.rounding import Rounding
from tensor_conformance._check.trial import Trial
from tensor_conformance._check.value_changes import excused
from tensor_conformance._exec.greeting import _rows
from tensor_conformance.ops.convert import converted

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

OUT_OF_RANGE = "a wrong result for a value that is out of range or not finite"
CLAMPED = "its value clamped to the range of the new dtype (the relaxation 'saturation')"
FLOATS = [name for name, element in TYPES.items() if element.part.has_nan]


def outcome_of(kernel, source, op, shape=(70,), ignoring=(), **keywords):
    op = ops.Convert(op) if isinstance(op, str) else op

    class Kernel(Backend):
        def run(self, op, inputs, outputs):
            outputs[0].assign(np.asarray(kernel(inputs[0].numpy(), outputs[0].dtype)))

    row = Supports(ops=["convert", "clone", "pad", "chain"], dtypes=list(TYPES), **keywords)
    return Trial(Kernel(), [row]).run((Case(op, source, [TensorSpec(shape)]),), explained=True, ignoring=ignoring)


def ends(to):
    element = TYPES[to.name]
    if element.is_float:
        return float(ml_dtypes.finfo(to).min), float(ml_dtypes.finfo(to).max)
    return element.integers[0], element.integers[-1]


def replacing_overflow(by):
    """A kernel that gives `by(number, least, largest)` for each number that is out of range."""

    def kernel(x, to):
        least, largest = ends(to)
        room = 16 if to == "float8_e4m3fn" else 0  # up to 464 is rounded into the range
        result = converted(x, TYPES[to.name])
        for place, number in enumerate(x.tolist()):
            if number > largest + room or number < least - room:
                result[place] = by(number, least, largest)
        return result

    return kernel


clamps = replacing_overflow(lambda number, least, largest: min(max(number, least), largest))
gives_zero = replacing_overflow(lambda *_: 0)
loses_the_sign = replacing_overflow(lambda number, least, largest: largest)


def astype(x, to):
    return converted(x, TYPES[to.name])


def test_the_data_goes_past_both_ends_of_every_range():
    for source, to in permutations(TYPES.values(), 2):
        plan = Plan(Case(ops.Convert(to.name), source.name, [TensorSpec((70,))]), 0)
        x = plan.inputs[0].bits(Call(plan, plan.data.passes - 1).before).view(source.dtype)
        if "bool" not in (source.category, to.category):
            (least, largest), (lowest, highest) = ends(to.part.dtype), ends(source.part.dtype)
            finite = [number.real for number in x.tolist() if np.isfinite(float(number.real))]
            assert (max(finite) > largest, min(finite) < least) == (highest > largest, lowest < least), plan.case


@pytest.mark.parametrize(
    ("kernel", "source", "to", "cause"),
    [
        (clamps, "int32", "int8", CLAMPED),
        (clamps, "int8", "uint64", CLAMPED),
        (clamps, "uint8", "int4", CLAMPED),
        (clamps, "int32", "float16", CLAMPED),
        (gives_zero, "int64", "int32", OUT_OF_RANGE),
        (gives_zero, "float32", "int32", OUT_OF_RANGE),
        (gives_zero, "float16", "uint8", OUT_OF_RANGE),
        (gives_zero, "float32", "float8_e4m3fn", OUT_OF_RANGE),
        (gives_zero, "int16", "float4_e2m1fn", OUT_OF_RANGE),
        (loses_the_sign, "float64", "int64", OUT_OF_RANGE),
        (loses_the_sign, "bfloat16", "float8_e5m2", OUT_OF_RANGE),
        (lambda x, to: np.where(np.isnan(x), 1, x).astype(to), "float32", "int16", OUT_OF_RANGE),
        (lambda x, to: np.where(np.isnan(x), -128, x).astype(to), "float32", "int8", CLAMPED),
    ],
)
def test_a_result_that_no_library_gives_fails(kernel, source, to, cause):
    fault = outcome_of(kernel, source, to).fault
    assert (fault.kind, fault.cause) == ("wrong_value", cause)
    assert fault.particulars == ("out_of_range",)


def test_a_known_failure_out_of_range_excuses_no_value_within_it():
    def also_rounds(x, to):
        return gives_zero(np.rint(x), to)

    assert outcome_of(gives_zero, "float32", "int32", ignoring=["out_of_range"]).status == "passed"
    assert outcome_of(also_rounds, "float32", "int32", ignoring=["out_of_range"]).fault.particulars == ()


@pytest.mark.parametrize("to", ["int8", "uint16", "int32", "uint64", "float8_e4m3fn", "float8_e5m2"])
def test_a_float_may_be_clamped_where_the_libraries_differ(to):
    outcome = outcome_of(clamps, "float32", to)
    assert (outcome.status, outcome.relaxed) == ("passed", ())


def test_a_chain_may_clamp_in_one_link_and_must_wrap_in_the_next():
    chain, int32 = ops.Chain([ops.Convert("int32"), ops.Clone(), ops.Convert("int8")]), np.dtype("int32")
    assert outcome_of(lambda x, to: clamps(x, int32).astype(to), "float32", chain).status == "passed"
    assert outcome_of(lambda x, to: clamps(x.astype(int32), to), "float32", chain).status == "failed"


def test_only_saturation_allows_an_integer_to_be_clamped():
    assert outcome_of(clamps, "int32", "int8", relax=["saturation"]).relaxed == ("saturation",)
    assert outcome_of(astype, "int32", "int8", relax=["saturation"]).status == "passed"
    assert outcome_of(clamps, "int32", "int8", relax=["nearest_integer", "truncation"]).status == "failed"


@pytest.mark.parametrize(
    ("source", "to"),
    [("int32", "int8"), ("float32", "uint8"), ("float32", "int32"), ("float32", "float16"), ("int32", "float8_e4m3fn")],
)
def test_a_row_that_saturates_must(source, to):
    assert outcome_of(clamps, source, to, (130,), saturates=True).status == "passed"
    fault = outcome_of(astype, source, to, saturates=True, relax=["double_rounding", "nearest_integer"]).fault
    assert fault.cause == OUT_OF_RANGE


def test_a_pad_value_has_the_leeway_of_any_other_value():
    def kernel(x, to):
        return clamps(np.append(x, np.float32(2**20)), to)

    chain = ops.Chain([ops.Pad((0,), (1,), 2**20), ops.Convert("float8_e5m2")])
    assert outcome_of(kernel, "float32", chain).status == "passed"
    assert outcome_of(lambda x, to: astype(np.append(x, np.float32(0)), to), "float32", chain).status == "failed"


def test_a_c_row_may_require_saturation():
    assert _rows('[{"ops": ["convert"], "saturates": true}]')[0].saturates


NUMBERS = [300, -300, 70000, -70000, 3e9, -3e9, 5e9, 1e30, inf, -inf, nan]
MOST, TOP = 2**32 - 1, 2**31


@pytest.mark.parametrize(
    ("to", "results"),
    [  # PyTorch 2.11 on x86 and on an H100, eager and compiled
        ("int8", [44, -44, 112, -112, 0, 0, 0, 0, 0, 0, 0]),
        ("int8", [44, -44, 112, -112, -1, 0, -1, -1, -1, 0, 0]),
        ("int8", [44, -44, -1, 0, -1, 0, -1, -1, -1, 0, 0]),
        ("uint8", [44, 212, 112, 144, 0, 0, 0, 255, 255, 0, 0]),
        ("int16", [300, -300, 32767, -32768, 32767, -32768, 32767, 32767, 32767, -32768, 0]),
        ("uint16", [300, 0, 4464, 0, 24064, 0, 65535, 65535, 65535, 0, 0]),
        ("int32", [300, -300, 70000, -70000, *[-TOP] * 7]),
        ("int32", [300, -300, 70000, -70000, TOP - 1, -TOP, TOP - 1, TOP - 1, TOP - 1, -TOP, 0]),
        ("uint32", [300, MOST - 299, 70000, MOST - 69999, 3e9, TOP, 0, 0, 0, TOP, TOP]),
        ("uint32", [300, MOST, 70000, MOST, 3e9, *[MOST] * 6]),
        ("uint32", [300, 0, 70000, 0, 3e9, 0, MOST, MOST, MOST, 0, 0]),
    ],
)
def test_what_real_processors_give_is_allowed(to, results):
    allowed = Rounding()(np.array(NUMBERS, np.float32), TYPES[to])
    assert np.any([one == results for one in allowed], axis=0).all()


def test_little_else_is_allowed():
    def allowed(number, source, to):
        return {str(one.item()) for one in Rounding()(np.array(number, source), TYPES[to])}

    assert allowed(300, "int32", "int8") == {"44"}
    assert allowed(300, "float32", "int8") == {"44", "127"}
    assert allowed(3e9, "float32", "int32") == {str(TOP - 1), str(-TOP)}
    assert allowed(-1e6, "float32", "float16") == {"-inf"}
    assert allowed(-1e6, "float32", "float8_e4m3fn") == {"-448.0", "nan"}
    assert allowed(-1e6, "float32", "float4_e2m1fn") == {"-6.0"}


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("op", [ops.Clone(), ops.Convert("float16")], ids=["clone", "convert"])
def test_even_one_element_meets_the_full_nans(name, op):
    plan, part = Plan(Case(op, name, [TensorSpec(())]), 0), TYPES[name].part
    calls = (Call(plan, number) for number in range(plan.data.passes))
    met = {int(plan.type.parts(plan.inputs[0].bits(call.before))[0]) for call in calls}
    only_nan = {"float8_e4m3fnuz": {0x80}, "float8_e5m2fnuz": {0x80}, "float8_e8m0fnu": {0xFF}}
    assert only_nan.get(name, {part.all_ones, part.all_ones >> 1}) <= met


def test_a_nan_that_is_rounded_like_a_number_fails():
    def kernel(x, to):
        quiet = x.view(np.uint32).astype(np.uint64) | np.where(np.isnan(x), 1 << 22, 0).astype(np.uint64)
        return ((quiet + 0x7FFF + (quiet >> 16) % 2) >> 16).astype(np.uint16).view(to)

    assert "from nan (0x" in outcome_of(kernel, "float32", "bfloat16").fault.details[0]


def test_the_imaginary_half_is_rounded_too():
    def kernel(x, to):
        result, truncated = x.astype(to), (x.imag.copy().view(np.uint64) >> 29 << 29).view(np.float64)
        result.imag = np.where(np.abs(x.imag - 1) < 0.1, truncated, result.imag)
        return result

    assert outcome_of(astype, "complex128", "complex64").status == "passed"
    assert outcome_of(kernel, "complex128", "complex64").status == "failed"


@pytest.mark.parametrize(
    ("source", "to", "low", "high"),
    [
        ("float8_e4m3fn", "float32", 3 * 2.0**-9, 4 * 2.0**-9),  # one entry of a table
        ("float8_e5m2", "bfloat16", 40960, 40961),
        ("float16", "float32", 2.0**-20, 2.0**-19),  # subnormals with one count of leading zeros
        ("float32", "float16", 2.0**-19, 2.0**-18),
        ("float64", "float32", 2.0**100, 2.0**101),
        ("float32", "int64", 2.0**40, 2.0**41),
        ("int64", "float32", 2.0**40, 2.0**41),
    ],
)
def test_a_fault_at_one_magnitude_is_found(source, to, low, high):
    def kernel(x, to):
        magnitude = np.abs(x.astype(np.float64))
        return np.where((low <= magnitude) & (magnitude < high), np.zeros((), to), x.astype(to))

    assert outcome_of(kernel, source, to, (3, 65)).status == "failed"


def test_the_sweep_means_the_same_to_the_reference_and_to_exact_arithmetic():
    for source, to in list(permutations(TYPES.values(), 2))[::7]:
        x = sweep_for((source, to)).view(source.dtype)
        bits = to.bits_of(converted(x, to))
        agree = [excused(["nan_payload"], to.bits_of(one), bits, to)[0] for one in Rounding()(x, to)]
        assert np.any(agree, axis=0).all(), (source.name, to.name)
