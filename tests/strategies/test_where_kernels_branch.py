"""The boundary stage, which no seed changes, reaches the places where real kernels choose their path."""

from dataclasses import replace
from functools import cache
from itertools import product
from math import prod

import numpy as np
import pytest

from benchmarks import missed
from tensor_conformance import Supports, layouts, ops, strategies
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._model.properties import has_raw_arguments, is_dynamic, writes_something
from tensor_conformance._model.vocabulary import BUILT_IN
from tensor_conformance._run import jobs
from tensor_conformance._run.options import Options
from tensor_conformance._run.stages import Stages
from tensor_conformance.layouts import _views
from tensor_conformance.ops._merged_permutes import Merged, unmergeable
from tensor_conformance.strategies._covering import pairs_of


@cache
def boundaries(row, op):
    return list(strategies.boundaries(row, op=op))


ELSEWHERE = missed.OfRealSize, missed.SwappedTailBranches  # the stages `sizes` and `sweep` meet these


@pytest.mark.parametrize(
    "model", [c for c in vars(missed).values() if hasattr(c, "op") and not issubclass(c, ELSEWHERE)]
)
def test_each_reported_miss_is_met_among_sixteen_ops(model):
    (row,) = model.capabilities
    cases = [case for case in boundaries(row, model.op) if writes_something(case)]
    assert len(row.ops) == 16
    assert any(model().is_triggered(case.op, case.dtype, case.inputs[0], case.outputs[0]) for case in cases)


@pytest.mark.parametrize("op", ["permute", "transpose"])
def test_each_dim_of_a_batched_transpose_is_past_the_launch_limit(op):
    cases = [case for case in boundaries(Supports(), op) if largest_tensor(case) > 1 << 16]
    cases = [case for case in cases if op == "permute" or len(case.inputs[0].shape) == 3]
    as_permutes = [(ops.Permute((0, 2, 1)) if c.op == ops.Transpose(2, 1) else c.op, c.inputs[0].shape) for c in cases]
    seen = [missed.merged(op, shape) for op, shape in as_permutes if isinstance(op, ops.Permute)]
    assert {dim for shape, dims in seen if dims == [0, 2, 1] for dim in range(3) if shape[dim] > 65535} == {0, 1, 2}


def test_a_disguised_permute_moves_the_same_elements_to_the_same_places():
    ranks = set()
    for number, dims in product(range(12), unmergeable()):
        plain = Merged(dims, (4, 6, 3, 8)[: len(dims)])
        disguised, x = plain.disguised(Fixed(number)), np.arange(prod(plain.shape))
        results = [x.reshape(form.shape).transpose(form.dims).ravel().tolist() for form in (plain, disguised)]
        assert results[0] == results[1]
        ranks.add(len(disguised.shape))
    assert len(unmergeable()) == 1 + 3 + 11 and ranks >= set(range(2, 8))


@pytest.mark.parametrize("op", ["slice", "flip", "permute", "select"])
def test_rows_of_exactly_one_vector_on_each_side_in_every_width(op):
    cases = [case for case in boundaries(Supports(), op) if writes_something(case)]
    for side in "inputs", "outputs":
        rows = [(case.dtype.itemsize, getattr(case, side)[0].shape[-1:]) for case in cases]
        assert {(width, (16 // width,)) for width in (1, 2, 4, 8)} <= set(rows), side


@pytest.mark.parametrize("shape", [(5,), (3, 4), (2, 1, 4), (2, 3, 4, 5)])
def test_views_that_are_written_never_overlap_and_the_others_do(shape):
    for number, make in product(range(4), _views.WRITABLE + _views.READ_ONLY):
        slots = layouts.Strided(*make(Fixed(number), shape)).positions(shape)
        overlaps = len(np.unique(slots)) < slots.size
        assert not overlaps if make in _views.WRITABLE else overlaps or len(shape) < 4


def test_views_are_those_that_numpy_makes():
    whole = np.empty((2, 3, 4), np.int8)
    made = {make(Fixed(n), whole.shape).strides for make in _views.WRITABLE + _views.READ_ONLY for n in range(8)}
    windows = np.lib.stride_tricks.sliding_window_view(np.empty((2, 7), np.int8), 4, 1)[:, :3]
    narrowed, stepped = np.empty((2, 3, 5), np.int8)[..., :4], np.empty((2, 3, 8), np.int8)[..., ::2]
    transposed, broadcast = np.empty((2, 4, 3), np.int8).mT, np.broadcast_to(np.empty((2, 3, 1), np.int8), (2, 3, 4))
    assert {view.strides for view in (whole, windows, narrowed, stepped, transposed, broadcast)} <= made


def boundary_stage(row, op, kind):
    stages = Stages([row], row.admits, "ci", 0)
    wanted = [
        job for job in jobs.generated(BUILT_IN, Options(op=(op,), layout=(kind,))) if job.stage == jobs.BOUNDARIES
    ]
    return {case for job in wanted for (case,) in stages.cases(job)}


@pytest.mark.parametrize("op", ["expand", "slice"])
def test_declaring_more_ops_and_layouts_takes_no_boundary_case_from_the_rest(op):
    alone = Supports(ops=[op], layouts=[layouts.Strided], mixed_layouts=False, max_rank=4)
    others = layouts.Buffer(), layouts.Texture, layouts.Tagged("bacd"), layouts.Tiled()
    among_many = replace(alone, ops=Supports().ops, layouts=[*others, layouts.Strided])
    assert boundary_stage(alone, op, "strided") <= boundary_stage(among_many, op, "strided")


def test_opt_in_features_are_paired_with_each_other_and_with_raw_arguments():
    row = Supports(ops=["pad"], dtypes=["int8"], max_rank=3, dynamic_shapes=True, pad_modes=["edge", "wrap"])
    stages = Stages([row], row.admits, "ci", 0)
    (job,) = (
        job for job in jobs.generated(BUILT_IN, Options()) if stages.declares(job) and job.part == jobs.BOUNDARIES
    )
    covered = set().union(*(pairs_of(case) for (case,) in stages.cases(job)))
    assert (("form", "wrap"), ("allocation", "dynamic")) in stages.possible_pairs(job) <= covered
    resized = [case for case in boundaries(Supports(dynamic_shapes=True), "concat") if is_dynamic(case)]
    assert {has_raw_arguments(case) for case in resized} == {True, False}


def test_the_search_draws_from_the_strategy_that_users_import(monkeypatch):
    from tensor_conformance.strategies import _searched

    row, built, real = Supports(ops=["flip"]), [], _searched.built_by
    monkeypatch.setattr(_searched, "built_by", lambda build: real(build).map(lambda x: built.append(x) or x))
    stages = Stages([row], row.admits, "quick", 0)
    (job,) = (job for job in jobs.generated(BUILT_IN, Options()) if stages.declares(job) and job.part == jobs.SEARCH)
    searched = [case for (case,) in stages.cases(job)]
    assert len(searched) == 60 and set(searched) <= set(built)
    assert isinstance(Fixed().example(strategies.cases(row)).op, ops.Flip) and built[-1] not in searched
