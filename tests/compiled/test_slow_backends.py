"""How `--time` is shared, on a clock that only cases move."""

from collections import Counter
from dataclasses import replace

import pytest

from benchmarks import compilers_minute
from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance._run.budget import Shares
from tensor_conformance._run.jobs import Generated
from tensor_conformance._run.lookahead import likeliest_to_fail_first
from tensor_conformance.backends.numpy_compiler import NumpyCompiler

SIZES = {"opening": 10, "boundaries": 200, "search": 250, "sequences": 125}
JOBS = [Generated(f"{op} {stage}", op, str(op), "buffer", stage) for stage in SIZES for op in range(16)]


def cases_run(seconds, cost=lambda done: 1):
    """As the runner goes about it, once through the jobs."""
    shares, ran, spent = Shares(JOBS, lambda job: SIZES[job.part], seconds, 1), Counter(), 0

    def share_of(job):
        return shares.of(job, left=seconds - spent, worked=spent, pace=spent / max(ran.total(), 1))

    for job in JOBS:
        share, start, size = share_of(job), spent, SIZES[job.part]
        while ran[job.id] < size and spent < seconds and spent - start <= share:
            shares.note_case(job, taken := cost(ran.total()))
            spent, ran[job.id] = spent + taken, ran[job.id] + 1
            if share == float("inf"):
                share = share_of(job)
        shares.settle(job, share - (spent - start), is_finished=ran[job.id] == size)
    return {stage: [ran[f"{op} {stage}"] for op in range(16)] for stage in SIZES}, seconds - spent


@pytest.mark.parametrize("seconds", [67, 175, 1000])
def test_every_op_and_every_stage_gets_some(seconds):
    ran, _ = cases_run(seconds)
    assert all(ran["opening"])
    assert all(map(sum, ran.values()))
    assert (set(ran["opening"]) == {10}) == (seconds >= 160)


def test_time_is_kept_for_openings_that_were_cut_while_the_backend_warmed_up():
    ran, left = cases_run(60, lambda done: 2 if done < 5 else 0.01)
    assert 0 < (160 - sum(ran["opening"])) * 0.01 < left


def test_ordering_keeps_every_case_and_brings_the_odd_one_forward():
    plain = [Case(ops.Clone(), "float32", [TensorSpec([4 * count])]) for count in range(1, 60)]
    odd = Case(ops.Clone(), "int8", [TensorSpec([3, 1, 5])])
    ordered = list(likeliest_to_fail_first([*plain, odd]))
    assert Counter(ordered) == Counter([*plain, odd])
    assert odd in ordered[:3]
    assert any(case in ordered[:16] for case in plain[40:])


@pytest.mark.parametrize(("seconds_a_case", "least"), [(3, 4), (8, 1)])
def test_a_slow_compiler_gets_to_every_op_in_batches_that_end_in_time(seconds_a_case, least):
    names = ["flip", "roll", "select", "reshape", "take", "pad"]
    row = replace(NumpyCompiler.capabilities[0], ops=names, dtypes=["float32"], max_rank=3)
    minute = compilers_minute.run(seconds_a_case, 60, [row], own_time=lambda: 0)
    assert min(minute.programs_by_op[name] for name in names) >= least
    assert all(minute.ran)  # nothing is compiled in vain
    assert 60 - 2 * seconds_a_case < minute.compiling <= 60
    assert len(minute.batches) < len(minute.ran) / 2
