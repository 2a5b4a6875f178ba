"""`where` steers: a narrow one still gets its cases."""

from dataclasses import replace

import pytest
from hypothesis import given, settings

from tensor_conformance import Supports, layouts, strategies
from tensor_conformance._model.vocabulary import BUILT_IN
from tensor_conformance._run import jobs
from tensor_conformance._run.options import Options
from tensor_conformance._run.stages import Stages


def has_unit_inner_strides(case):
    return all(spec.layout.strides[-1:] == (1,) for spec in (*case.inputs, *case.outputs))


NARROW = {
    "zero pad value": Supports(ops=["pad"], where=lambda case: case.op.value == 0),
    "two inputs, axis 0, unit inner stride": Supports(
        ops=["concat"],
        layouts=[layouts.Strided],
        where=lambda case: len(case.inputs) == 2 and case.op.dim == 0 and has_unit_inner_strides(case),
    ),
    "unit steps in whole warps": Supports(
        ops=["slice"], min_rank=1, where=lambda case: set(case.op.steps) == {1} and case.inputs[0].shape[-1] % 32 == 0
    ),
    "one in a hundred, with no pattern": Supports(ops=["flip"], where=lambda case: case._digest % 100 == 0),
}


def cases_by_part(row, profile, parts):
    stages = Stages([row], row.admits, profile, 0)
    wanted = [job for job in jobs.generated(BUILT_IN, Options()) if stages.declares(job) and job.part in parts]
    return {job.part: [c for steps in stages.cases(job) for c in steps if row.admits(c)] for job in wanted}


@pytest.mark.parametrize("row", NARROW.values(), ids=NARROW)
@pytest.mark.slow
def test_a_narrow_where_gets_its_full_count(row):
    parts = [jobs.OPENING, jobs.SEARCH]
    narrow, free = cases_by_part(row, "quick", parts), cases_by_part(replace(row, where=None), "quick", parts)
    assert {part: len(set(cases)) for part, cases in narrow.items()} == {p: len(set(c)) for p, c in free.items()}
    searched = narrow[jobs.SEARCH]  # and they are not all alike
    assert len({len(case.inputs[0].shape) for case in searched}) >= 5 and len({case.dtype for case in searched}) >= 8


def test_a_repair_takes_no_more_variety_than_it_must():
    cases = cases_by_part(NARROW["two inputs, axis 0, unit inner stride"], "quick", [jobs.SEARCH])[jobs.SEARCH]
    views = [case.inputs[0] for case in cases]
    assert sum(spec.layout != spec.layout._dense(spec.shape) for spec in views) > len(views) / 3
    assert sum(spec.layout.offset > 0 for spec in views) > len(views) / 3


@pytest.mark.slow
def test_boundaries_and_sequences_are_repaired_too():
    row, parts = NARROW["two inputs, axis 0, unit inner stride"], [jobs.BOUNDARIES, jobs.SEQUENCES]
    narrow, free = cases_by_part(row, "quick", parts), cases_by_part(replace(row, where=None), "quick", parts)
    assert all(len(narrow[part]) >= len(free[part]) / 3 for part in parts)


STEERED = strategies.cases(NARROW["two inputs, axis 0, unit inner stride"])


@settings(max_examples=30)
@given(STEERED)
def test_the_public_strategy_passes_the_health_check(case):
    assert len(case.inputs) == 2 and has_unit_inner_strides(case)


def test_check_finds_a_case_that_where_admits_and_tries_every_dtype_and_layout(project):
    source = """
        class Mine(NumpyBackend):
            capabilities = [
                Supports(ops=["pad"], where=lambda case: case.op.value == 0 and case.inputs[0].shape[-1:] > (7,)),
                Supports(ops=["flip"], dtypes=["float32", "int64"]),
                Supports(ops=["clone"], layouts=[layouts.Buffer(), layouts.Strided]),
                Supports(ops=["select"], dtypes=["float32", "bool"]),
            ]

            def run(self, op, inputs, outputs):
                if (op.name, inputs[0].dtype.name) == ("select", "bool"):
                    raise Unsupported("no bools")
                if (op.name, inputs[0].dtype.name) != ("flip", "int64") and inputs[0].layout.kind != "strided":
                    super().run(op, inputs, outputs)
        """
    finished = project.conformance("backends", "--check", project.plugin(source))
    lines = finished.output.splitlines()
    assert finished.status == 1 and "NOT RUN" not in finished.output
    assert any(line.startswith("  ok      pad(") and "dtypes: 12 of 12, layouts: 1 of 1" in line for line in lines)
    assert any(line.startswith("  FAILED  flip(") and "int64" in line for line in lines)
    assert any(line.startswith("  FAILED  clone(") and "strided" in line for line in lines)
    assert "          not run in bool: no bools" in lines
