"""No bug is hidden behind another, and none is reported twice."""

from dataclasses import replace
from math import prod

import pytest

from tensor_conformance import Case, Supports, TensorSpec, ops
from tensor_conformance._check.outcome import ZEROED, Fault
from tests.diagnosis.predicates import FAR_OFF, OVERRUN, PLUS_ZERO, ROUNDED, SHIFTED, UNWRITTEN, Run, when

FLIP = Supports(ops=["flip"], dtypes=["float32", "float16", "int32", "int8"], max_rank=4)


def messages(run):
    return sorted(sorted({failure.fault.message for failure in bug}) for bug in run.bugs)


def test_corruption_is_not_hidden_behind_a_lost_sign_of_zero():
    faults = when(
        (lambda case, shape: case.dtype == "int32" and len(shape) == 3, ROUNDED),
        (lambda case, shape: case.dtype.kind == "f", PLUS_ZERO),
    )
    run = Run(FLIP, faults)
    assert messages(run) == [["-0 became 0"], ["rounded"]]
    assert all(failure.fault.message == fault.message for _, fault, failure in run.filed)


def test_two_displacements_are_two_bugs_even_where_their_conditions_meet():
    faults = when((lambda case, shape: len(shape) == 4, SHIFTED), (lambda case, shape: case.dtype == "int8", FAR_OFF))
    assert messages(Run(FLIP, faults)) == [["far off"], ["shifted"]]


def test_a_displacement_that_follows_a_knob_is_one_bug():
    def fault_of(case, _):
        block = dict(case.knobs)["block"]
        return prod(case.inputs[0].shape) > block and replace(SHIFTED, measures=(f"+{block} slots",))

    run = Run(Supports(ops=["clone"], dtypes=["int32"], max_rank=2, knobs={"block": [4, 16, 64]}), fault_of)
    assert len(run.bugs) == 1 and {failure.trigger.when.text for failure in run.failures} == {"in0.size > block"}


def test_one_symptom_under_two_conditions_is_one_bug_with_a_case_for_each():
    run = Run(FLIP, when((lambda case, shape: len(shape) == 4 or case.dtype == "int8", SHIFTED)))
    (bug,) = run.bugs
    assert sorted(failure.trigger.when.text for failure in bug) == ["itemsize == 1", "rank == 4"]


def test_one_fault_that_shows_as_two_kinds_is_one_bug():
    faults = when(
        (lambda case, shape: len(shape) >= 3 and prod(shape) % 2, OVERRUN),
        (lambda case, shape: len(shape) >= 3, UNWRITTEN),
    )
    assert messages(Run(FLIP, faults)) == [["a tail", "past the end"]]


def test_a_wrong_address_that_sometimes_crashes_is_one_bug():
    faults = when(
        (lambda case, shape: sum(shape[-1:]) % 2 and len(shape) == 3, Fault("crash", "killed by SIGSEGV")),
        (lambda case, shape: sum(shape[-1:]) % 2, SHIFTED),
    )
    cases = [Case(ops.Flip([0]), "float32", [TensorSpec(shape)]) for shape in ([3], [2, 2, 3])]
    assert messages(Run(FLIP, faults, cases)) == [["killed by SIGSEGV", "shifted"]]


def test_one_fault_in_two_ops_is_one_bug_and_two_faults_are_two():
    row = Supports(ops=["flip", "clone"], dtypes=["float32", "int8"], max_rank=4)
    shared = Run(row, when((lambda case, shape: len(shape) == 3, SHIFTED)))
    apart = Run(row, when((lambda case, shape: len(shape) == (3 if case.op.name == "flip" else 2), SHIFTED)))
    assert [[failure.op for failure in bug] for bug in shared.bugs] == [["flip", "clone"]]
    assert [[failure.op for failure in bug] for bug in apart.bugs] == [["flip"], ["clone"]]


def test_an_op_that_keeps_the_shape_shares_a_bug_about_the_output():
    row = Supports(ops=["clone", "repeat"], dtypes=["int8"], max_rank=2)
    run = Run(row, when((lambda case, shape: prod(case.outputs[0].shape) > 40, SHIFTED)))
    assert [[failure.op for failure in bug] for bug in run.bugs] == [["clone", "repeat"]]


def test_split_and_concat_share_a_bug_about_their_pieces():
    def has_a_long_piece(case, shape):
        pieces = case.inputs if case.op.name == "concat" else case.outputs
        return max(piece.shape[case.op.dim] for piece in pieces) > 5

    run = Run(Supports(ops=["split", "concat"], dtypes=["int8"], max_rank=2), when((has_a_long_piece, SHIFTED)))
    assert [[failure.op for failure in bug] for bug in run.bugs] == [["split", "concat"]]


def test_a_zero_that_passes_for_a_flush_is_no_second_bug():
    faults = when(
        (lambda case, shape: shape == (7, 7, 7), PLUS_ZERO),
        (lambda case, shape: len(shape) >= 3, Fault("wrong_value", "zero", effect=ZEROED)),
    )
    cases = [Case(ops.Flip([0]), "float32", [TensorSpec([extent] * 3)]) for extent in (2, 7)]
    assert messages(Run(FLIP, faults, cases)) == [["-0 became 0", "zero"]]


@pytest.fixture
def few_rounds(monkeypatch):
    """A condition that is not exact never settles, and would take them all."""
    monkeypatch.setattr("tensor_conformance._diagnose.experiments._MOST_ROUNDS", 2)


def test_a_condition_that_no_trait_states_does_not_come_apart(few_rounds):
    run = Run(FLIP, when((lambda case, shape: len(shape) >= 2 and (shape[-1] + shape[-2]) % 5 < 2, SHIFTED)))
    assert len(run.bugs) == 1 and all(failure.trigger.when.clauses for failure in run.failures)


@pytest.mark.slow
@pytest.mark.parametrize(("first", "dtype"), [([2, 3], "int8"), ([1, 4], "float16"), ([3, 3], "int32")])
def test_a_trigger_that_is_not_exact_does_not_hide_a_second_bug_with_its_symptom(few_rounds, first, dtype):
    def is_vague(shape):
        return len(shape) >= 2 and (shape[-1] + shape[-2]) % 5 < 2

    faults = when((lambda case, shape: is_vague(shape) or (len(shape) == 4 and case.dtype == dtype), SHIFTED))
    run = Run(FLIP, faults, [Case(ops.Flip([0]), "float32", [TensorSpec(first)])])
    assert {is_vague(failure.steps[0].inputs[0].shape) for failure in run.failures} == {True, False}


def test_with_no_time_each_kind_is_listed_with_a_case_that_fails():
    faults = when((lambda case, shape: len(shape) == 3, OVERRUN), (lambda case, shape: len(shape) == 2, UNWRITTEN))
    run = Run(FLIP, faults, seconds=0)
    assert sorted(failure.fault.kind for failure in run.failures) == ["out_of_bounds", "unwritten"]
    assert all(not failure.trigger and faults(failure.steps[0], []) == failure.fault for failure in run.failures)


def test_past_the_most_findings_every_failure_is_still_shown(monkeypatch):
    monkeypatch.setattr("tensor_conformance._diagnose.inquiry._MOST_FINDINGS", 1)

    def error(case, earlier):
        return Fault("error", f"Error{prod(case.inputs[0].shape) % 4}: no")

    cases = [Case(ops.Clone(), "int8", [TensorSpec([count])]) for count in range(1, 23)]
    run = Run(Supports(ops=["clone"], dtypes=["int8"], max_rank=1), error, cases)
    assert len(run.failures) == 4
    assert all(failure.fault.message == fault.message and failure in run.failures for _, fault, failure in run.filed)
    assert sum(not failure.trigger for failure in run.failures) == 3


def test_a_cache_key_is_blamed_on_two_small_steps():
    def stale(case, earlier):
        first = next((other for other in earlier if other.inputs[0].shape == case.inputs[0].shape), case)
        return first.op.normalized(first._shapes) != case.op.normalized(case._shapes) and SHIFTED

    cases = [Case(ops.Flip(dims), "int8", [TensorSpec(shape)]) for dims in ([0], [1]) for shape in ([9, 40], [7, 3])]
    (failure,) = Run(FLIP, stale, cases[:3]).failures
    assert [prod(case.inputs[0].shape) for case in failure.steps] == [1, 1]
    assert "differs from the step before in its arguments; look for a cache" in failure.notes[0]


def test_a_leak_is_one_bug_and_is_not_blamed_on_a_cache():
    row = Supports(ops=["flip", "clone"], dtypes=["int8"], max_rank=2)
    run = Run(row, lambda case, earlier: len(earlier) >= 40 and Fault("error", "MemoryError: the pool is empty"))
    (failure,) = run.failures
    assert run.triggers == ["fails after 40 earlier cases"]
    assert "a leak" in failure.notes[0] and "cache" not in failure.notes[0]
