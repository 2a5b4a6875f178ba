import sys
from dataclasses import dataclass
from math import prod

import numpy as np
import pytest
from hypothesis import strategies as st

from benchmarks import missed_32_bits as missed
from tensor_conformance import Backend, Case, In, Index, InOut, Out, Supports, TensorSpec, ops, signature
from tensor_conformance._check import dense, dense_storage, free_memory, pages
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.trial import Trial
from tensor_conformance._model.footprint import is_dense, largest_tensor
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.strategies._dense_cases import heavy_cases, light_cases, miniature
from tensor_conformance.strategies._past_32_bits import first_light_cases, sparse_cases
from tensor_conformance.strategies._space import Space
from tensor_conformance.testing import check, kernel_test

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, dense tensors take all of their memory")

LAST_SLOT = (1 << 25) + 5
FAR_SLOT = Case(
    missed.set_kv(T=2, D=64, S=LAST_SLOT + 1),
    "bfloat16",
    [TensorSpec([2, 64]), TensorSpec([2], dtype="int32", values=[3, LAST_SLOT])],
)
ONLY_SIZES = ("--skip", "search", "--skip", "sequences", "--skip", "sweep")
TAKE = """
    from tensor_conformance.testing import kernel_test

    @signature(x=In("N"), ids=Index("T", below="N"), out=Out("T"))
    def take(x, ids):
        return x[ids]

    @kernel_test(take, dtypes=["uint8"], {keywords})
    def Mine(x, ids, out):
        {body}
        out[...] = x[ids]
"""


def space_of(op, **keywords):
    return Space([Supports(ops=[op], past_32_bits=True, **keywords)], getattr(op, "name", op), "buffer")


def run_take(project, body="", keywords=""):
    backend = project.plugin(TAKE.format(body=body, keywords=keywords))
    return project.conformance("run", "-b", backend, *ONLY_SIZES, "--profile", "quick")


def test_every_limit_is_passed_in_the_narrowest_dtype():
    cases = list(heavy_cases(space_of(missed.pad_rows, dtypes=["float32", "float16"])))
    assert all(is_dense(case) and case.dtype == "float16" for case in cases)
    assert largest_tensor(cases[0]) >> 31 == 1
    assert {largest_tensor(case).bit_length() for case in cases} == {31, 32, 33}
    assert not list(heavy_cases(Space([Supports()], "permute", "buffer")))


@pytest.mark.parametrize("op", ["slice", "copy_offset", "concat", "take"])
def test_an_output_passes_the_limit(op):
    cases = list(heavy_cases(space_of(op)))
    assert any(prod(case.outputs[0].shape) > 1 << 31 for case in cases)
    assert all(miniature(case, 64) for case in cases)


def test_an_op_that_does_not_state_its_shapes():
    @dataclass(frozen=True)
    class EveryOther(ops.Op):
        name = "every_other"

        def reference(self, inputs):
            return [inputs[0][..., ::2]]

        @classmethod
        def arguments(cls, shape):
            return st.just(cls())

    case = next(heavy_cases(space_of(EveryOther, min_rank=1)))
    (*outer, last), (output,) = case.inputs[0].shape, case.outputs
    assert output.shape == (*outer, (last + 1) // 2) and prod(output.shape) > 1 << 31


def test_indices_reach_the_far_end_and_are_large_themselves():
    cases = list(light_cases(space_of(missed.embed, dtypes=["float16"])))
    assert all(max(case.inputs[1].values) == case.op.V - 1 and case.op.T < 10 for case in cases)
    assert any(case.op.V < 1 << 31 and case.op.V * case.op.D > 1 << 32 for case in cases)
    assert any(case.op.V > 1 << 32 for case in cases)
    assert 60 < largest_tensor(cases[0]) / largest_tensor(miniature(cases[0], 64)) < 70


@pytest.mark.parametrize(("dtype", "powers"), [("int8", [31]), ("float16", [30, 31]), ("float32", [29, 31])])
def test_the_light_cases_of_a_short_run_pass_the_limit_in_bytes_and_in_elements(dtype, powers):
    cases = first_light_cases(space_of(missed.embed, dtypes=[dtype]))
    assert [(case.op.D * max(case.inputs[1].values)).bit_length() - 1 for case in cases] == powers


def test_a_miniature_keeps_the_few_indices_of_a_light_case():
    for case in light_cases(space_of("gather", dtypes=["int8"], index_dtypes=["int64"])):
        assert miniature(case, 4096).inputs[1].shape == case.inputs[1].shape


def test_a_built_in_op_has_far_indices_along_its_outer_dim():
    cases = list(light_cases(space_of("index_copy", dtypes=["float16"], min_rank=2, max_rank=2)))
    rows = [case for case in cases if case.op.dim == 0 and case.inputs[1].dtype == "int32"]
    assert any(max(case.inputs[1].values) * case.inputs[0].shape[1] > 1 << 32 for case in rows)


@on_linux
def test_a_wrapped_slot_is_found_in_little_memory(monkeypatch):
    monkeypatch.setattr(free_memory, "free_bytes", lambda: 1 << 29)
    check(missed.right_set_kv(), FAR_SLOT)
    with pytest.raises(AssertionError, match=rf"unwritten: 64 of (.|\n)*the first is cache\[{LAST_SLOT},0\]"):
        check(missed.sglang_14224(), FAR_SLOT)


@on_linux
def test_a_reference_whose_own_arithmetic_would_wrap_blames_nobody():
    @signature(new=In("T D"), slots=Index("T", below="S", unique=True, dtype="int32"), cache=InOut("S D"))
    def set_kv(new, slots, cache, D):
        cache.reshape(-1)[(slots * D)[:, None] + np.arange(D)] = new

    right = kernel_test(set_kv, dtypes=["bfloat16"])(missed.storing(np.int64))
    check(right(), Case(set_kv(**FAR_SLOT.op._sizes), "bfloat16", FAR_SLOT.inputs))


@on_linux
@pytest.mark.parametrize("error", [None, RuntimeError("DefaultCPUAllocator: can't allocate memory")])
def test_a_kernel_that_wants_too_much_memory_is_refused_it(error):
    @kernel_test(missed.set_kv, dtypes=["bfloat16"])
    def greedy(cache):
        if error:
            raise error
        np.empty(4 * cache.nbytes, np.uint8)

    with pytest.raises(MemoryError):
        check(greedy(), FAR_SLOT)


def test_a_heavy_case_asks_for_its_memory_first(monkeypatch):
    space = space_of("permute")
    monkeypatch.setattr(free_memory, "free_bytes", lambda: 1 << 30)
    outcome = Trial(NumpyBackend(), space.rows).run((next(heavy_cases(space)),))
    assert outcome.status == "no_memory" and "0.8 GB are free" in outcome.reason


@signature(x=In("N", values="small"), sums=Out("2 N"), some=Out("N", partial=True))
def computes(x, some):
    some[::2] = x[::2]
    return np.stack([x + x, x])


class Computing(Backend):
    def run(self, op, inputs, outputs):
        x = inputs[0].numpy()
        outputs[0].assign(np.stack([2 * x, x]))
        outputs[1].assign(x)


@pytest.mark.parametrize("do_writes_show", [True, False])
@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda x, out: None, None),
        (lambda x, out: np.put(out.storage.view(np.uint8), -5, out.storage.view(np.uint8)[-5] ^ 2), "wrong_value"),
        (lambda x, out: np.put(out.allocation.view(np.uint8), 0, ~out.allocation.view(np.uint8)[0]), "out_of_bounds"),
        (lambda x, out: np.put(x.storage.view(np.uint8), 0, ~x.storage.view(np.uint8)[0]), "input_modified"),
    ],
)
@pytest.mark.parametrize(
    ("backend", "case"),
    [
        (NumpyBackend, Case(ops.Permute((1, 0)), "int8", [TensorSpec([3000, 107])])),
        (NumpyBackend, Case(ops.IndexCopy(0, (90_000, 4)), "int8", [TensorSpec([3, 4]), TensorSpec([3])])),
        (Computing, Case(computes(N=70_001), "float32", [TensorSpec([70_001])])),
    ],
)
def test_the_check_of_dense_cases_on_small_ones(monkeypatch, backend, case, spoil, kind, do_writes_show):
    def invoke(inputs, outputs):
        backend().run(case.op, inputs, outputs)
        spoil(inputs[0], outputs[0])

    if not do_writes_show:
        monkeypatch.setattr(pages, "written", lambda pages: None)
    fault = dense.check_dense(Plan(case, 0), invoke, (), set())
    assert (fault and fault.kind) == kind


def test_small_numbers_cancel_however_often_they_repeat():
    period = dense_storage.period_for(Plan(Case(computes(N=9), "float32", [TensorSpec([9])]), 0), 0).view(np.float32)
    assert period.any() and period.sum(dtype=np.float64) == 0


def test_turning_it_off_is_named(project):
    finished = run_take(project, keywords="past_32_bits=False")
    assert finished.status == 0 and "offsets past 32 bits" in finished.output, finished.output


@on_linux
@pytest.mark.parametrize(("keywords", "status"), [("", 0), ("past_32_bits=True", 2)])
def test_a_machine_without_the_memory_blames_nobody(project, keywords, status):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))"
    finished = run_take(project, body=limit, keywords=keywords)
    assert finished.status == status and not finished.failures, finished.output
    assert "this machine has too little memory" in finished.output


@pytest.mark.slow
def test_a_slow_kernel_is_never_given_the_case(project):
    finished = run_take(project, body="assert x.size < 1 << 31; sum(0 for _ in range(x.size))")
    assert finished.status == 0 and "past 32 bits (it would take too long)" in finished.output, finished.output
    assert finished.output.splitlines()[-1].startswith("Conforms as far as tested")


@pytest.mark.slow
@pytest.mark.parametrize("name", [*missed.FAULTY, "right_set_kv", "right_pad_rows"])
def test_each_modelled_fault_is_found_by_default(project, name):
    finished = project.conformance("run", "-b", f"{missed.__file__}:{name}", *ONLY_SIZES, "--shrink-time", "0")
    assert finished.status == (name in missed.FAULTY), finished.output


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_checksums_tell_a_tensor_from_its_negation(dtype):
    x = np.arange(1024).astype(dtype)
    assert dense_storage.checksums(x) != dense_storage.checksums(-x)


def test_a_vast_view_has_whole_tiles_past_the_limit():
    @signature(x=In("H W", strided="H"), y=Out("W H"))
    def turn(x):
        return x.T

    cases = sparse_cases(Space([Supports(ops=[turn], dtypes=["int8"], past_32_bits=True)], "turn", "strided"))
    views = [case.inputs[0] for case in cases]
    for tile in 16, 32, 128:
        assert max((x.shape[0] - 1) // tile * tile * x.layout.strides[0] for x in views) >= 1 << 32
