"""Each form of signature, in this process: a right kernel passes, and each fault is caught by the boundary cases."""

import pickle
from dataclasses import dataclass
from functools import cache
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensor_conformance import (
    Backend,
    Case,
    Choice,
    In,
    Offsets,
    Out,
    Supports,
    TensorSpec,
    layouts,
    signature,
    strategies,
)
from tensor_conformance._formats.case_reader import stored_in
from tensor_conformance._formats.case_writer import to_file
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance.strategies._past_32_bits import sparse_cases
from tensor_conformance.strategies._space import Space
from tensor_conformance.testing import check, kernel_test

from . import forms
from .forms import KERNELS

FAULTS = [(name, fault) for name, kernel in KERNELS.items() for fault in kernel.faults]


def elements(case):
    return max(prod(spec.shape) for spec in (*case.inputs, *case.outputs))


@cache
def cases_of(name):
    return [case for case in strategies.boundaries(KERNELS[name].backend().capabilities) if elements(case) < 20_000]


def sizes_of(name, size):
    return {getattr(case.op, size) for case in cases_of(name)}


def message_of(name, fault):
    backend = KERNELS[name].backend(fault)
    with pytest.raises(AssertionError) as failure:
        for case in cases_of(name):
            check(backend, case)
    return str(failure.value)


@pytest.mark.parametrize("name", KERNELS)
def test_a_right_kernel_passes(name):
    backend = KERNELS[name].backend()
    assert cases_of(name)
    for case in cases_of(name)[:: 1 + len(cases_of(name)) // 50]:
        check(backend, case)


@pytest.mark.parametrize(("name", "fault"), FAULTS)
def test_a_fault_is_caught(name, fault):
    assert message_of(name, fault).startswith(KERNELS[name].faults[fault])


@pytest.mark.parametrize("name", KERNELS)
def test_a_case_survives_a_file_and_the_way_to_a_worker(name, tmp_path):
    vocabulary, file = Vocabulary((KERNELS[name].op,)), tmp_path / "case.json"
    for case in cases_of(name)[:: 1 + len(cases_of(name)) // 8]:
        file.write_text(to_file((case,), ""))
        assert stored_in([file])[0].parse(vocabulary).example() == (case,) == (pickle.loads(pickle.dumps(case)),)


@pytest.mark.parametrize("name", ["unzip", "select", "put_rows", "roll_rows", "top_square"])
def test_the_public_strategies_give_cases_and_sequences(name):
    backend = KERNELS[name].backend()

    @settings(max_examples=6)
    @given(strategies.cases(backend.capabilities), strategies.sequences(backend.capabilities))
    def passes(case, steps):
        check(backend, case)
        check(backend, *steps)

    passes()


def test_a_failure_names_the_source_in_the_authors_words():
    assert "even[" in (message := message_of("unzip", "swapped")) and "should be x[" in message


def test_a_static_size_has_few_values():
    assert 2 < len(sizes_of("top_square", "N") - {0}) <= 5


def test_a_choice_with_no_lasting_name_goes_by_its_place():
    assert sizes_of("pad_two", "config") == {"#0", "#1"}
    first, second = (lambda: 1), (lambda: 2)
    op = signature(out=Out("", dtype="int64"), function=Choice(first, second))(named(lambda function: function()))
    assert op(function=second) == op(function="#1") != op(function=first)


def named(function):
    function.__name__ = "mine"
    return function


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("shape", [(1, 70_000), (300, 300), (20_000, 3)])
def test_sums_of_small_values_are_exact_at_any_length(dtype, shape):
    op = forms.row_sums(R=shape[0], C=shape[1])
    check(KERNELS["row_sums"].backend(), Case(op, dtype, [TensorSpec(shape)]))


def test_a_function_of_values_is_not_asked_for_an_empty_operand():
    places = In("N", dtype="int32", values=lambda N: st.integers(0, N - 1))
    op = signature(places=places, out=Out("N", dtype="int32"))(named(lambda places: places))
    assert Supports(ops=[op], dtypes=["int32"]).admits(Case(op(N=0), "int32", [TensorSpec((0,), values=())]))


def test_values_may_be_a_strategy():
    op = signature(x=In("3", values=st.integers(5, 6)), out=Out("3"))(named(lambda x: x))

    @settings(max_examples=5)
    @given(strategies.cases(Supports(ops=[op], dtypes=["int8"])))
    def has_its_values(case):
        assert len(case.inputs[0].values) == 3 and set(case.inputs[0].values) <= {5, 6}

    has_its_values()


@pytest.mark.parametrize("dtype", ["int4", "float4_e2m1fn", "complex128", "float8_e4m3fn", "bool"])
def test_any_dtype_is_moved_through_a_plain_backend(dtype):
    class Mine(Backend):
        capabilities = (Supports(ops=[forms.mask_rows], dtypes=[dtype], layouts=[layouts.Buffer, layouts.Texture]),)
        is_right = True

        def run(self, op, inputs, outputs):
            (x, fill, keep), (out, copy) = inputs, outputs
            assert x.shape == (op.R, op.C) and (fill is None) != op.has_fill and (copy is None) != op.has_copy
            rows = x.numpy()
            rows[~keep.numpy()] = np.zeros((), x.dtype) if fill is None else fill.numpy()
            out.assign(rows if self.is_right else rows[::-1])
            if copy is not None:
                copy.assign(x.numpy())

    backend, cases = Mine(), [case for case in strategies.boundaries(Mine.capabilities) if elements(case) < 500][::8]
    check(backend, *cases)
    backend.is_right = False
    with pytest.raises(AssertionError, match=r"out\["):
        check(backend, *cases)


@pytest.mark.parametrize("layout", [layouts.Buffer(), layouts.Strided])
def test_dynamic_shapes_give_views_of_larger_allocations(layout):
    keywords = {"dtypes": ["float32"], "dynamic_shapes": True, "layouts": [layout]}
    backend = KERNELS["mask_rows"]._replace(keywords=keywords).backend()

    @settings(max_examples=15)
    @given(strategies.sequences(backend.capabilities))
    def passes(steps):
        check(backend, *steps)

    passes()


def test_an_offset_past_32_bits_is_reached():
    def narrow(x, out, H):
        rows = (np.arange(H) * x.strides[0]).astype(np.int32).astype(int) // x.strides[0]
        out[...] = x[np.clip(rows, 0, None)].T

    right = KERNELS["transpose"]._replace(keywords={"dtypes": ["uint16"], "past_32_bits": True}).backend()
    case = Case(forms.transpose(H=3, W=2), "uint16", [TensorSpec((3, 2), layouts.Strided((1 << 30, 1)))])
    check(right, case)
    with pytest.raises(AssertionError, match=r"should be x\[1,0\]"):
        check(kernel_test(forms.transpose, dtypes=["uint16"], past_32_bits=True)(narrow)(), case)


def test_each_strided_operand_is_taken_past_32_bits():
    @signature(
        x=In("H W", strided="H"), a=Out("H W", strided="H"), b=Out("H W", strided="H"), c=Out("H W", strided="H")
    )
    def copies(x):
        return x, x, x

    row = Supports(ops=[copies], dtypes=["uint16"], past_32_bits=True)
    cases = [case for kind in ("buffer", "strided") for case in sparse_cases(Space([row], "copies", kind))]
    spans = np.array([[x.layout.storage_size(x.shape) for x in (*case.inputs, *case.outputs)] for case in cases])
    assert (spans > 1 << 30).any(0).all() and (spans > 1 << 30).any(1).all()


def test_an_own_layout_hides_the_built_in_one():
    @dataclass(frozen=True)
    class Backwards(layouts.Layout):
        kind = "tiled"

        def storage_size(self, shape):
            return prod(shape)

        def positions(self, shape):
            return np.arange(prod(shape))[::-1].reshape(shape)

    row = Supports(ops=["clone"], dtypes=["int8"], layouts=[Backwards], max_rank=1)
    assert {case.inputs[0].layout for case in strategies.boundaries(row)} == {Backwards()}


def test_an_own_op_hides_the_built_in_one():
    row = Supports(ops=[forms.transpose, "transpose", "flip"], dtypes=["float32"], max_rank=2)
    assert {type(case.op) for case in strategies.boundaries(row, op="transpose")} == {forms.transpose}


@signature(table=In("C"), starts=Offsets("B+1", total="N", longest="C"), out=Out("N"))
def first_columns(table, starts):
    return np.concatenate([table[:0], *(table[:length] for length in np.diff(starts))])


def test_sizes_that_bound_each_other_are_long_together():
    cases = strategies.boundaries(Supports(ops=[first_columns], dtypes=["int8"]))
    assert max(max(np.diff(case.inputs[1].values or [0]), default=0) for case in cases) > 1024


def test_a_result_that_is_returned_beside_a_listed_output_is_said_to_be_ignored():
    backend = kernel_test(first_columns, dtypes=["int8"])(lambda table, out: table.copy())()
    case = Case(first_columns(C=2, B=1, N=2), "int8", [TensorSpec([2]), TensorSpec([2], values=[0, 2])])
    with pytest.raises(AssertionError, match="the returned result is ignored"):
        check(backend, case)


@signature(x=In("N"), y=Out("N"))
def same(x):
    return x


def test_a_stray_read_that_lands_on_its_own_output_is_no_missing_write():
    distances = []

    def reads_far(x, y):
        distances.append((y.ctypes.data - x.ctypes.data) // x.itemsize)
        y[...] = np.lib.stride_tricks.as_strided(x, [2, len(x)], [distances[0] * x.itemsize, x.itemsize])[1]

    with pytest.raises(AssertionError, match=r"^wrong_value"):
        check(kernel_test(same)(reads_far)(), Case(same(N=3), "float32", [TensorSpec([3])]))
