"""The stage `sizes` reaches the shapes and arguments of models and the launch limits, at a bounded cost."""

from dataclasses import replace
from functools import cache
from math import prod

import pytest

from benchmarks import missed
from tensor_conformance import Choice, In, Index, InOut, Supports, layouts, signature, strategies
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance._run import jobs
from tensor_conformance._run.options import Options
from tensor_conformance._run.stages import Stages

(WITH_VIEWS,) = missed.OfRealSize.capabilities


def stream(row, op, seed=0, profile="ci", kinds=(), compiles=False):
    stages = Stages([row], row.admits, profile, seed, compiles=compiles)
    for job in jobs.generated(Vocabulary.of([row]), Options(op=(op,), layout=kinds)):
        if job.part == jobs.SIZES and stages.has_cases(job):
            yield from (case for (case,) in stages.cases(job))


@cache
def sizes(*arguments, **keywords):
    return list(stream(*arguments, **keywords))


def mib(case):
    return sum(prod(spec.shape) * case._type_of(spec).bits for spec in case._tensors) / 8 / 2**20


@pytest.mark.parametrize("model", missed.OfRealSize.__subclasses__())
def test_each_reported_miss_is_met_whatever_the_seed(model):
    (row,) = model.capabilities

    def first_met(seed):
        cases = stream(row, model.op, seed, kinds=("strided",))
        return next(case for case in cases if model().fails(case.op, case.dtype, case.inputs, case.outputs))

    assert all(row.admits(first_met(seed)) for seed in range(5))


@pytest.mark.parametrize("op", ["transpose", "slice"])
def test_no_order_of_magnitude_is_skipped_and_each_width_has_tens_of_mib(op):
    cases = sizes(Supports(), op)
    assert {largest_tensor(case).bit_length() for case in cases} >= set(range(13, 26))
    for width in 1, 2, 4, 8:
        shapes = [case.inputs[0].shape for case in cases if case.dtype.itemsize == width]
        assert max(map(prod, shapes)) * width > 16 << 20
        assert any(len(shape) == 2 and min(shape) >= 1024 for shape in shapes)
    assert max(map(mib, cases)) <= 128 and sum(0.5 + 2 * mib(case) for case in cases) < 4000


def test_a_count_is_past_the_launch_limit_at_every_rank_and_as_a_product():
    shapes = [case.inputs[0].shape for case in sizes(Supports(), "flip")]
    assert {len(shape) for shape in shapes if max(shape) > 65535} == set(range(1, 9))
    assert any(max(shape) < 1 << 16 < prod(shape[:-2]) for shape in shapes)


def test_large_cases_have_arguments_of_every_scale():
    large = [case for case in sizes(Supports(), "slice") if largest_tensor(case) > 1 << 16]
    steps = {step for case in large for step in case.op.steps}
    assert {-1, 2} <= steps and len(steps & set(range(6, 17))) >= 5 and max(steps) > 256
    assert max(len(case.outputs) for case in sizes(Supports(), "split")) > 128


def test_the_boundaries_have_every_step_hundreds_of_pieces_and_large_indices():
    def boundaries(op):
        return strategies.boundaries(Supports(dtypes=["int8"], max_rank=2), op=op)

    assert {case.op.steps[-1] for case in boundaries("slice") if case.op.steps} >= set(range(1, 34))
    assert {len(case.inputs) for case in boundaries("concat")} >= {*range(1, 10), 34, 520}
    assert {len(case.outputs) for case in boundaries("split")} >= {34, 520}
    assert max(case.op.index for case in boundaries("select")) > 100_000


def test_other_ops_and_seeds_change_only_the_last_few_cases():
    among_many = sizes(Supports(), "flip")
    alone = sizes(Supports(ops=["flip"]), "flip", seed=1)
    shared = [case for case, other in zip(among_many, alone, strict=False) if case == other]
    assert 0.6 * len(among_many) < len(shared) < len(among_many) < len(alone)


def test_slow_kinds_of_backend_get_fewer():
    usual, paged = sizes(Supports(), "flip"), sizes(Supports(layouts=[layouts.Tiled()]), "flip")
    assert 20 < len(sizes(Supports(), "flip", compiles=True)) < len(usual) / 2
    assert sum(map(mib, paged)) < sum(map(mib, usual)) / 3
    assert 0 < len(quick := sizes(Supports(), "flip", profile="quick")) <= 6 and max(map(mib, quick)) < 8


def test_a_where_that_refuses_large_cases_is_asked_a_bounded_number_of_times():
    asked = []
    row = replace(Supports(), where=lambda case: asked.append(case) or largest_tensor(case) < 1 << 14)
    assert all(largest_tensor(case) < 1 << 14 for case in stream(row, "flip"))
    assert 100 < len(asked) < 1500


def test_fixed_strides_that_hold_no_large_output_are_refused_without_listing_its_elements(monkeypatch):
    monkeypatch.delattr("numpy.unique")
    with pytest.raises(ValueError, match="overlap itself"):
        layouts.Strided((1, 9)).check((1024, 1024), "int8", written=True)


def test_a_signature_is_large_in_the_sizes_that_its_first_operand_lacks():
    @signature(key=In("T H D"), slots=Index("T", below="B", unique=True), cache=InOut("B H D"), D=Choice(64, 128))
    def write(key, slots, cache):
        cache[slots] = key

    cases = sizes(Supports(ops=[write, *Supports().ops], dtypes=["float16"]), "write")
    assert max(case.op.T for case in cases) > 65535
    assert any(case.op.B > 4096 and case.op.T < 256 for case in cases)
    assert any(min(case.op.T, case.op.H) >= 32 for case in cases) and max(map(mib, cases)) > 32
