"""What the ops with coordinates, scales and several dtypes add to the model."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest

from tensor_conformance import Backend, Case, In, Supports, TensorSpec, ops, strategies
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._check.call import Call
from tensor_conformance._check.plan import Plan
from tensor_conformance._model.soundness import require_sound
from tensor_conformance._report.scripts.expected import expected_lines
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.ops._values import Coordinates
from tensor_conformance.strategies._claims import Feature, counts_for
from tensor_conformance.strategies._first_cases import case_with
from tensor_conformance.strategies._space import Space
from tensor_conformance.testing import check

from ..each_op import RUNTIME_OPS


def case_of(op, dtype, shape):
    return Case(op, dtype, [TensorSpec(one) for one in op.input_shapes(shape)])


@pytest.mark.parametrize("op", RUNTIME_OPS)
def test_the_formula_of_a_script_gives_what_the_reference_does(op):
    row = Supports(ops=[op], dtypes=["float16", "int16", "int4"], pad_modes=["constant", "reflect"], max_rank=4)
    space, choices = Space([row], op, None), Fixed(0)
    cases = [case for size in ["small"] * 7 + ["empty"] if (case := space.draw(choices, size))]
    assert len(cases) >= 6
    for case in cases:
        call = Call(plan := Plan(case, 0), 0)
        names = {region.name: region.bits(call.before).copy().view(region.type.dtype) for region in plan.regions}
        source = "\n".join(["import ml_dtypes, numpy as np", *expected_lines(case, list(names)[:-1], "out")])
        exec(source, names)
        assert np.array_equal(plan.outputs[0].type.bits_of(names["expected"]), call.expected[0]), source


def test_coordinates_stay_below_their_own_limits_and_name_no_place_twice():
    rule, choices = Coordinates((6, 2), np.dtype("int8"), (2, 300), are_distinct=True), Fixed(0)
    drawn = [rule.drawn(choices, True) for _ in range(40)]
    for values in *drawn, rule.fitted(np.full((6, 2), 500)):
        rule.check(values)
        assert len({tuple(place) for place in rule.from_the_start(values).tolist()}) == 6
    assert np.max(drawn, (0, 1)).tolist() == [1, 127] and np.min(drawn, (0, 1))[0] == -2
    with pytest.raises(ValueError, match="the index 2 is out of range for extent 2"):
        rule.check(np.full((6, 2), 2))


def test_a_single_start_comes_anywhere_in_its_range():
    rule, choices = Coordinates((2,), np.dtype("int32"), (3, 4), may_be_negative=False), Fixed(0)
    assert {tuple(rule.drawn(choices, True)) for _ in range(200)} == set(product(range(3), range(4)))


@pytest.mark.parametrize("e8m0_scale", [False, True])
def test_no_two_scales_have_the_same_values_in_all_passes(e8m0_scale):
    plan = Plan(case_of(ops.Dequantize("float16", (1,), 2, e8m0_scale=e8m0_scale), "int8", (30, 20)), 0)
    scales = plan.inputs[1]
    series = np.stack([scales.bits(Call(plan, number).before).ravel() for number in range(plan.data.position_passes)])
    assert len(np.unique(series, axis=1).T) == 300
    assert set(series.view(scales.type.dtype).astype(float).ravel()) == {0.25, 0.5, 1, 2, 4}


@pytest.mark.parametrize(
    ("op_type", "dtype", "to"), [(ops.Dequantize, "int8", "float32"), (ops.Quantize, "float32", "int16")]
)
def test_a_report_names_the_scale_that_was_taken(op_type, dtype, to):
    class NextScale(NumpyBackend):
        def run(self, op, inputs, outputs):
            x, scale = (tensor.numpy() for tensor in inputs)
            scale[2] = scale[3]
            outputs[0].assign(op.reference([x, scale])[0])

    with pytest.raises(
        AssertionError, match=r"out\[2,0\] should .* in0\[2,0\] and has the scale in1\[3\] in place of in1\[2\]"
    ):
        check(NextScale(), case_of(op_type(to, (0,)), dtype, (9, 4)))


def test_a_dtype_that_only_the_scales_have_counts_as_run():
    row = Supports(ops=["dequantize"], dtypes=["float4_e2m1fn", "float8_e8m0fnu", "bfloat16"], max_rank=2)
    feature = Feature("dtypes", "float8_e8m0fnu")
    case = case_with(Space([row], "dequantize", "buffer"), feature, 0)
    assert case.op.e8m0_scale and counts_for(feature, case)


def test_quantize_rounds_ties_to_even_before_the_zero_point_and_clamps():
    x = np.float32([1, 3, -1, 1000, -np.inf])
    (result,) = ops.Quantize("int8", zero_point=True).reference([x, np.array(2, np.float32), np.array(5, np.int8)])
    assert result.tolist() == [5, 7, 5, 127, -128]


def test_a_close_call_covers_every_place_that_float32_gets_wrong():
    op, flagged = ops.Resize((1,)), 0
    for old, new in product(range(1, 50), repeat=2):
        exact = ops.Resize((new,)).reference([np.arange(old)])[0]
        at = np.arange(new, dtype=np.float32)
        ways = at * (np.float32(old) / np.float32(new)), at / (np.float32(new) / np.float32(old))
        flagged += (is_close := old != new and op._has_a_close_call(old, new))
        assert is_close or all((way.astype(int) == exact).all() for way in ways), (old, new)
    assert flagged < 49 * 49 // 2 and not op._has_a_close_call(7, 14)


def test_every_operand_of_a_mixed_concat_has_a_dtype_of_the_row():
    row = Supports(ops=["mixed_concat"], dtypes=["int32", "float32", "float64"])
    mixes = {(*sorted({case._type_of(x).name for x in case.inputs}), case.op.to) for case in strategies.boundaries(row)}
    assert {("float32", "int32", "float32"), ("float32", "int32", "float64")} <= mixes
    assert {name for mix in mixes for name in mix} == set(row.dtypes)
    pieces = [TensorSpec((2,)), TensorSpec((2,), dtype="int8")]
    assert not row.admits(Case(ops.MixedConcat("float32", 0), "int32", pieces))


@pytest.mark.parametrize(
    ("op", "dtype", "reason"),
    [
        (ops.Bitcast("int16"), "float32", "does not go from float32 to int16"),
        (ops.MixedConcat("int32", 0), "float32", "does not go from float32 to int32"),
        (ops.Quantize("float8_e5m2", zero_point=True), "float32", "only integers have one"),
        (ops.PadOrCrop((-3,), (-2,)), "int8", "less than nothing"),
        (ops.DynamicSlice((5,)), "int8", "does not fit"),
    ],
)
def test_an_impossible_case_is_refused(op, dtype, reason):
    with pytest.raises(ValueError, match=reason):
        case_of(op, dtype, (4,))


def test_a_constant_pad_may_cut_past_the_other_end():
    check(NumpyBackend(), case := case_of(ops.PadOrCrop((3,), (-5,), 7), "int8", (4,)))
    assert case.op.reference([np.arange(4)])[0].tolist() == [7, 7]


@dataclass(frozen=True)
class ScaleRows(ops.Retyping):
    name, least_rank, computes = "scale_rows", 1, True
    input_counts = range(2, 3)
    input_roles = In(None), ops.Parameter(None, dtype="to", values="powers_of_two")

    @classmethod
    def gives(cls, source, to):
        return (source.name, to.name) == ("int8", "float32")

    @classmethod
    def draw(cls, choices, frame):
        op = cls(cls.drawn_dtype(choices, frame))
        return op, op.input_shapes(frame.input_shape(choices))

    def input_shapes(self, shape):
        return [shape, shape[-1:]]

    def infer_shapes(self, shapes):
        if not shapes[0] or list(shapes) != self.input_shapes(shapes[0]):
            raise ValueError("each column needs a scale")
        return [shapes[0]]

    def reference(self, inputs):
        return [inputs[0].astype(TYPES[self.to].dtype) * inputs[1]]


def test_an_op_of_your_own_may_have_scales_and_change_the_dtype():
    class Mine(Backend):
        capabilities = (Supports(ops=[ScaleRows], dtypes=["int8", "float32"], max_rank=2),)
        shift = 0

        def run(self, op, inputs, outputs):
            outputs[0].assign(np.roll(inputs[1].numpy(), self.shift) * inputs[0].numpy())

    require_sound(Mine.capabilities)
    backend, space = Mine(), Space(Mine.capabilities, "scale_rows", None)
    cases = [space.draw(Fixed(number), "small") for number in range(6)]
    check(backend, *cases)
    backend.shift = 1
    with pytest.raises(AssertionError, match="has the scale"):
        check(backend, *cases)
