"""What a backend must do with an invalid call, and with its inputs."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tensor_conformance import (
    Backend,
    Case,
    CompiledBackend,
    In,
    NativeBackend,
    NativeCode,
    Out,
    Refused,
    Supports,
    TensorSpec,
    ops,
    signature,
)
from tensor_conformance._check import pages
from tensor_conformance._check.trial import Trial
from tensor_conformance._diagnose.condition import Condition
from tensor_conformance._diagnose.known import Known
from tensor_conformance._exec.greeting import _rows
from tensor_conformance._model.backend import with_defaults
from tensor_conformance._model.breach import Breach
from tensor_conformance._report.scripts.confirming import plainest_script
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.testing import kernel_test

VALID = Case(ops.Take(0), "int32", [TensorSpec((3,)), TensorSpec((2,), values=[2, 0])])
BAD_DIM = VALID._with_breach(Breach("dim_out_of_range", {"dim": 1}))
BAD_INDEX = VALID._with_breach(Breach("index_out_of_range", {"in1.values[0]": 3}))
BAD_OUTPUT = VALID._with_breach(Breach("output_shape", {"out.shape": [3]}))


def fault(backend, case):
    outcome = Trial(backend, with_defaults(backend, backend.capabilities)).run((case,), explained=True)
    assert outcome.status in ("passed", "failed")
    return outcome.fault


def calling(kernel, **keywords):
    class Mine(Backend):
        capabilities = (Supports(ops=["take"], **{"refuses": True, **keywords}),)

        def run(self, op, inputs, outputs):
            kernel(*inputs, *outputs)

    return Mine()


def refusing(x, ids, out):
    out.storage[:] = 0
    raise Refused("no")


def scribbling(x, ids, out):
    out.allocation[out.offset + out.storage.size] += 1


def scribbling_and_refusing(x, ids, out):
    scribbling(x, ids, out)
    raise Refused("no")


def clamping(x, ids, out):
    out.assign(x.numpy().take(ids.numpy(), mode="clip"))


def wrapping(x, ids, out):
    out.assign(x.numpy().take(ids.numpy(), mode="wrap"))


def raising(x, ids, out):
    raise ValueError("no")


def unchecked_on_a_device(x, ids, out):
    out.assign(x.allocation.copy()[x.offset + ids.numpy()])


@pytest.mark.parametrize(
    ("kernel", "case", "bad_indices", "kind"),
    [
        (refusing, BAD_DIM, None, None),
        (refusing, VALID, None, "error"),
        (raising, BAD_DIM, None, "error"),
        (clamping, BAD_DIM, None, "not_refused"),
        (clamping, BAD_OUTPUT, None, "not_refused"),
        (scribbling_and_refusing, BAD_DIM, None, "out_of_bounds"),
        (refusing, BAD_INDEX, "refuse", None),
        (clamping, BAD_INDEX, "refuse", "not_refused"),
        (clamping, BAD_INDEX, "clamp", None),
        (wrapping, BAD_INDEX, "clamp", "wrong_value"),
        (refusing, BAD_INDEX, "clamp", "error"),
        (wrapping, BAD_INDEX, "any", None),
        (refusing, BAD_INDEX, "any", None),
        (scribbling, BAD_INDEX, "any", "out_of_bounds"),
        (unchecked_on_a_device, BAD_INDEX, "any", "out_of_bounds"),
    ],
)
def test_the_kind_of_each_answer(kernel, case, bad_indices, kind):
    found = fault(calling(kernel, bad_indices=bad_indices), case)
    assert (found and found.kind) == kind


@pytest.mark.parametrize("dtype", ["bool", "int4", "float16", "float64", "complex128"])
def test_any_result_will_do_in_any_dtype(dtype):
    case = Case(VALID.op, dtype, VALID.inputs, broken=BAD_INDEX.broken)
    assert fault(calling(wrapping, bad_indices="any", dtypes=[dtype]), case) is None


def test_a_call_that_is_not_refused_names_the_objection_and_the_damage():
    found = fault(calling(scribbling), BAD_DIM)
    assert found.message == "it ran a call that is invalid (dim: dim 1 is out of range for rank 1)"
    assert found.details == ("it also wrote 1 element outside out",)


@pytest.mark.skipif(not pages.touches_show(), reason="the system does not tell which pages were read")
def test_the_fences_are_on_for_a_call_that_is_refused():
    def peeking(x, ids, out):
        np.lib.stride_tricks.as_strided(x.storage, (4,)).sum()
        raise Refused("too late")

    assert fault(calling(peeking), BAD_DIM).message == "touched memory past the end of in0's storage"


@pytest.mark.parametrize("when", ["given", "raised", "run"])
def test_a_compiler_refuses_at_either_time(when):
    class Mine(CompiledBackend):
        capabilities = (Supports(ops=["take"], refuses=True),)

        def compile(self, cases):
            assert [case.op.dim for case in cases] == [1]
            if when == "raised":
                raise Refused("no")
            return [Refused("no") if when == "given" else lambda inputs, outputs: refusing(*inputs, *outputs)]

    assert fault(Mine(), BAD_DIM) is None


def test_a_script_shows_a_call_that_is_not_refused():
    class Mine(NativeBackend):
        capabilities = (Supports(ops=["take"], refuses=True),)

        def native_code(self, op, inputs, outputs):
            return NativeCode(call=f"result = x.take(indices, {op.dim} % x.ndim)")

    attempt = plainest_script(Mine(), (BAD_DIM,), fault(Mine(), BAD_DIM), "title", 30, False)
    assert attempt.shows_it and "1 % x.ndim" in attempt.script
    later = plainest_script(Mine(), (VALID, BAD_DIM), replace(fault(Mine(), BAD_DIM), step=1), "title", 30, False)
    assert later.shows_it and later.script.count("raise AssertionError") == 1


@signature(x=In("N"), y=In("N"), out=Out("N"))
def first(x, y):
    return x


FIRST = Case(first(N=3), "int32", [TensorSpec((3,))] * 2)


def as_backend(kernel, **keywords):
    return kernel_test(first, **keywords)(kernel)()


def test_a_kernel_test_counts_the_types_that_it_lists():
    def kernel(x, y):
        raise KeyError("no")

    case = FIRST._with_breach(Breach("extents_disagree", {"y.shape": [2]}))
    assert fault(as_backend(kernel, refuses=[LookupError]), case) is None
    assert fault(as_backend(kernel, refuses=[ValueError]), case).kind == "error"
    assert fault(as_backend(kernel, refuses=[LookupError]), FIRST).kind == "error"
    with pytest.raises(ValueError, match="not a list of exception types"):
        as_backend(kernel, refuses=["ValueError"])


def test_a_kernel_test_is_not_sent_what_it_cannot_see():
    case = FIRST._with_breach(Breach("output_shape", {"out.shape": [2]}))
    backends = as_backend(lambda x, y: x, refuses=True), as_backend(lambda x, y, out: None, refuses=True)
    assert [with_defaults(b, b.capabilities)[0].admits(case) for b in backends] == [False, True]


@pytest.mark.skipif(not pages.writes_show(), reason="the system does not tell which pages were written")
def test_a_write_to_an_input_is_seen_though_it_is_undone():
    def kernel(x, y):
        y ^= 1
        y ^= 1
        return x

    assert fault(as_backend(kernel), FIRST).message == "wrote to y, which is read-only, and left it as it was"
    assert fault(as_backend(lambda x, y: x), FIRST) is None


def test_a_backend_that_states_neither_keyword_may_copy_its_inputs_back():
    def kernel(x, ids, out):
        x.storage[:] = x.storage.copy()
        clamping(x, ids, out)

    assert fault(calling(kernel, refuses=False), VALID) is None


def test_a_subclass_of_our_backend_is_sent_no_invalid_call():
    backend = type("Mine", (NumpyBackend,), {})()
    backend.setup()
    assert not any(row.admits(case) for row in backend.capabilities for case in (BAD_DIM, BAD_INDEX))


@pytest.mark.parametrize("keywords", [{"refuses": True}, {"bad_indices": "any"}])
def test_a_c_program_cannot_state_them(keywords):
    with pytest.raises(ValueError, match="a C program cannot state it"):
        _rows(json.dumps([keywords]))


LAX = """
class Mine(Backend):
    capabilities = [Supports(ops=["flip"], dtypes=["int32"], max_rank=3, refuses=True{more})]

    def run(self, op, inputs, outputs):
        x = inputs[0].numpy()
        if any(not -x.ndim <= dim < x.ndim for dim in op.dims) or outputs[0].shape != x.shape:
            raise Refused("no")
        outputs[0].assign(np.flip(x, list({{dim % x.ndim for dim in op.dims}})))
"""
BRIEF = "--skip", "sweep", "--skip", "sizes", "--skip", "sequences"


def test_a_stored_invalid_case_is_replayed(project):
    case = {"op": {"name": "flip", "dims": [2, 0]}, "dtype": "int32", "inputs": [{"shape": [4, 5, 6]}]}
    case["broken"] = {"rule": "repeated_dim", "changes": {"dims": [2, -1]}}
    backend = project.plugin(LAX.format(more=""))
    run = project.conformance("replay", "-b", backend, "--case", json.dumps(case), "--shrink-time", 2)
    (failure,) = run.failures
    assert (run.status, failure["kind"], failure["cases"][0]["broken"]["rule"]) == (1, "not_refused", "repeated_dim")
    assert "which breaks repeated_dim" in project.conformance("show", "--case", json.dumps(case)).output


@pytest.mark.slow
def test_a_missing_check_is_shrunk_explained_and_accepted(project):
    run = project.run(LAX.format(more=""), *BRIEF)
    (failure,) = run.failures
    assert (run.status, failure["kind"], failure["harm"]) == (1, "not_refused", "missing check")
    assert failure["cases"][0]["inputs"][0]["shape"] == [1, 1]
    assert "fails when broken == 'repeated_dim'" in run.output
    options = "-b", "mine.py:Mine", "--profile", "quick", *BRIEF
    assert project.conformance("accept", *options, "--reason", "later", "--seeds", 0).status == 0
    assert project.conformance("run", *options, "-n", 2).status == 0


def test_a_keyword_for_which_no_case_can_be_made_leaves_no_verdict(project):
    run = project.run(LAX.format(more=""", bad_indices="any", where="broken != 'repeated_dim'" """), *BRIEF)
    assert run.status == 2 and "declares bad_indices" in run.output


def test_a_kernel_test_may_list_its_exceptions_for_bad_indices_alone(project):
    source = """
from tensor_conformance import In, Index, Out, signature
from tensor_conformance.testing import kernel_test

@signature(table=In("V"), ids=Index("T", below="V"), out=Out("T"))
def look_up(table, ids):
    return table[ids]

@kernel_test(look_up, dtypes=["int32"], refuses=[IndexError], bad_indices="refuse")
def Mine(table, ids):
    return table[ids]
"""
    assert project.run(source, *BRIEF).status == 0


def test_refusals_do_not_make_up_for_valid_cases_that_are_declined(project):
    source = """
from tensor_conformance.backends.numpy import NumpyBackend

class Mine(NumpyBackend):
    capabilities = [Supports(ops=["permute"], dtypes=["int32"], refuses=True)]

    def run(self, op, inputs, outputs):
        super().run(op, inputs, outputs)
        if inputs[0].shape not in [(3, 7, 9), (5, 38), (2, 8, 4, 12), (2, 3, 2, 5, 2, 3)]:
            raise Unsupported("not yet")
"""
    run = project.run(source, *BRIEF)
    assert run.backend["counts"]["passed"] > 10
    assert run.status == 2 and "of its cases passed, where 10 are needed" in run.output, run.output


def test_the_strictest_row_says_what_a_bad_index_must_do():
    backend = calling(clamping)
    backend.capabilities = [Supports(ops=["take"], bad_indices=answer) for answer in ("any", "refuse")]
    assert fault(backend, BAD_INDEX).kind == "not_refused"


def test_a_known_failure_of_an_invalid_call_excuses_no_valid_one():
    known = Known("mine", ("crash",), "later", (Condition("dtype == 'int32'"),), (BAD_DIM,))
    assert known.covers((BAD_INDEX,)) and not known.covers((VALID,))


def test_a_check_that_a_cached_program_skips_is_found(project):
    source = """
from tensor_conformance.backends.numpy import NumpyBackend

class Mine(NumpyBackend):
    capabilities = [Supports(ops=["take"], dtypes=["int32"], min_rank=3, bad_indices="refuse")]
    latest = None

    def run(self, op, inputs, outputs):
        key = op, [x.shape for x in inputs]
        if key == self.latest and (ids := inputs[1].numpy()).size and ids.max() >= inputs[0].shape[op.dim]:
            return outputs[0].assign(inputs[0].numpy().take(ids, op.dim, mode="clip"))
        super().run(op, inputs, outputs)
        self.latest = key
"""
    run = project.run(source, "--skip", "sweep", "--skip", "sizes", "--shrink-time", 2)
    assert [failure["kind"] for failure in run.failures] == ["not_refused"], run.output
    assert "only where a cache misses" in run.output
