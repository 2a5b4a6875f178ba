"""A sweep has all the cases that its bounds name."""

from itertools import permutations, product

import numpy as np
import pytest

from benchmarks import missed
from tensor_conformance import Case, Choice, In, Out, Size, Supports, layouts, ops, signature
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._run.jobs import SWEEP, Generated
from tensor_conformance._run.stages import Stages
from tensor_conformance.ops._base import with_values
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops.pad import MODES
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._sweep.sweep import Budget, sweep

DENSE, BOTH = [layouts.Buffer()], [layouts.Buffer(), layouts.Strided]
LISTED = [op for op in ops._BUILT_IN.values() if op.every_call((1, 1, 1, 1), MODES) is not None]


def split(steps):
    """The cases, and the last bound of each variant."""
    steps = list(steps)
    bounds = {step.variant: step.words for step in steps if not isinstance(step, Case) and step.words}
    return [step for step in steps if isinstance(step, Case)], bounds


def swept(row, budget, others=0, kind="buffer"):
    return split(sweep(Space([row], next(iter(row._op_types)), kind), Budget(budget, others)))


def test_a_kernel_with_one_op_gets_every_small_permute_and_every_matrix():
    row = Supports(ops=["permute"], dtypes=["float32"], layouts=BOTH)
    wanted = {
        (shape, dims)
        for rank, extent in [(0, 1), (1, 130), (2, 65), (3, 4), (4, 4)]
        for shape in product(range(1, extent + 1), repeat=rank)
        for dims in permutations(range(rank))
    }
    for kind, variant in ("buffer", "dense float32"), ("strided", "pitched float32"):
        cases, bounds = split(Stages([row], row.admits, "ci", 0).sweep(Generated("", 0, "permute", kind, SWEEP)))
        assert wanted <= {(case.inputs[0].shape, case.op.dims) for case in cases}
        words = "every permute up to rank 4 and extent 4, every matrix up to 65 by 65, every vector up to 130"
        assert bounds == {variant: words}
    matrices = [spec for case in cases for spec in case._tensors if len(spec.shape) == 2]
    assert all(spec.layout.strides[0] > spec.shape[1] and spec.layout.strides[1] == 1 for spec in matrices)


def test_the_swapped_tail_of_a_transpose_is_met_though_it_declares_no_tile():
    (row,), model = missed.SwappedTailBranches.capabilities, missed.SwappedTailBranches()
    steps = Stages([row], row.admits, "ci", 0).sweep(Generated("", 0, "transpose", "buffer", SWEEP))
    assert any(model.fails(c.op, c.dtype, c.inputs, c.outputs) for c in steps if isinstance(c, Case))


def movement(op, shapes):
    """What a call does, however it is written."""
    inputs = [np.arange(np.prod(s, dtype=int)).reshape(s) + 1000 * n + 2 for n, s in enumerate(shapes)]
    op = with_values(op, lambda _: 1)
    return repr(
        (shapes, [(x.shape, x.tolist()) for x in op.reference(inputs)], op.output_shapes(shapes), op.written_region())
    )


@pytest.mark.parametrize("op_type", LISTED, ids=lambda op: op.name)
def test_no_drawn_call_is_missing_from_those_that_an_op_lists(op_type):
    rank, extent = (2, 3) if op_type.output_ranks(2, False, False) else (4, 4)
    shapes = [shape for r in range(op_type.least_rank, rank + 1) for shape in product(range(1, extent + 1), repeat=r)]
    shapes = [shape for shape in shapes if op_type.output_ranks(len(shape), False, False)]
    listed = {movement(*call) for shape in shapes for call in op_type.every_call(shape, MODES)}
    choices, row, compared = Fixed(), Supports(pad_modes=MODES), 0
    for _ in range(1500):
        shape = choices.pick(shapes)
        ranks = list(op_type.output_ranks(len(shape), False, False))
        inputs = choices.pick(op_type.input_counts[:3])
        op, inputs = op_type.draw(choices, Frame(shape, row, np.dtype("int64"), ranks, inputs))
        tensors = [*inputs, *op.output_shapes(inputs)]
        is_inside = all(len(s) <= rank + (op.name == "unsqueeze") and all(0 < n <= extent for n in s) for s in tensors)
        if is_inside and np.prod(getattr(op, "extent", 1)):
            compared += 1
            assert movement(op, inputs) in listed, (op, inputs)
    assert compared > 10


@pytest.mark.parametrize("op", ["slice", "concat", "gather", "pad"])
def test_an_op_with_endless_arguments_still_gets_each_shape_that_its_bound_names(op):
    cases, bounds = swept(Supports(ops=[op], dtypes=["int16"], layouts=DENSE, max_rank=2), 2000)
    side = int(bounds["dense int16"].rpartition("up to rank 2 and extent ")[2].partition(",")[0])
    assert side > 20
    assert set(product(range(1, side + 1), repeat=2)) <= {case.inputs[0].shape for case in cases}


@signature(x=In("R C", strided="R"), out=Out("C R", strided="C"), R=Size(tile=4), C=Size(tile=8), twice=Choice(0, 1))
def tiled(x, twice):
    return x.T


@pytest.mark.parametrize(
    "row",
    [Supports(ops=["transpose"], dtypes=["int8"], layouts=BOTH, tile=(4, 8)), Supports(ops=[tiled], dtypes=["int8"])],
    ids=["a row's", "a size's"],
)
@pytest.mark.parametrize("kind", ["buffer", "strided"])
def test_a_tile_gets_every_remainder_whatever_the_budget(row, kind):
    cases, bounds = swept(row, 0, kind=kind)
    wanted = {(4 * n + rows, 8 * n + columns) for n in (0, 1, 3) for rows in range(1, 5) for columns in range(1, 9)}
    assert {case.inputs[0].shape for case in cases} == wanted
    assert all(case.outputs[0].shape == case.inputs[0].shape[::-1] for case in cases)
    assert list(bounds.values()) == ["every remainder of a tile of 4 by 8 after 0, 1 and 3 whole tiles"]


def test_a_signature_gets_every_size_with_every_choice():
    cases, bounds = swept(Supports(ops=[tiled], dtypes=["int8"]), 3000)
    side = int(bounds["dense int8"].partition("every shape and choice of tiled with R <= ")[2].partition(",")[0])
    assert side > 8
    assert set(product(range(side + 1), range(side + 1), (0, 1))) <= {(c.op.R, c.op.C, c.op.twice) for c in cases}


def test_a_signature_that_returns_a_size_gets_every_size_that_its_bound_names():
    @signature(x=In("R C"), y=Out("N C"))
    def even_rows(x):
        return x[::2]

    cases, bounds = swept(Supports(ops=[even_rows], dtypes=["int8"]), 300)
    side = int(bounds["dense int8"].partition("every shape and choice of even_rows with R <= ")[2].partition(",")[0])
    assert set(product(range(1, side + 1), repeat=2)) <= {(case.op.R, case.op.C) for case in cases}


def test_each_width_and_knob_has_its_own_bound():
    row = Supports(ops=["flip"], dtypes=["int8", "uint8", "float32"], layouts=DENSE, knobs={"block": [4, 8]})
    cases, bounds = swept(row, 50, 150)
    assert set(bounds) == {f"dense {dtype} block={block}" for dtype in ("int8", "float32") for block in (4, 8)}
    assert {(case.dtype.name, case.knobs[0][1]) for case in cases} == set(product(("int8", "float32"), (4, 8)))


def test_a_where_that_wants_aligned_pitches_gets_them():
    where = "in0.strides[0] % 16 == 0 and out.strides[0] % 16 == 0"
    row = Supports(ops=["clone"], dtypes=["int8"], layouts=BOTH, min_rank=2, max_rank=2, where=where)
    cases, bounds = swept(row, 200, kind="strided")
    assert set(product(range(1, 10), repeat=2)) <= {case.inputs[0].shape for case in cases}
    assert bounds["pitched int8"].endswith("as far as `where` admits")


MATRICES = {"layouts": DENSE, "min_rank": 2, "max_rank": 2}


def test_a_bound_holds_for_the_modes_and_knobs_of_every_row():
    rows = [
        Supports(ops=["pad"], dtypes=["int32"], knobs={"block": [8]}, **MATRICES),
        Supports(ops=["pad"], dtypes=["int32"], knobs={"block": [8, 16]}, pad_modes=["reflect"], **MATRICES),
    ]
    cases, bounds = split(sweep(Space(rows, "pad", "buffer"), Budget(1000, 1000)))
    assert all("every pad up to rank 2" in words for words in bounds.values())
    met = {(case.op.mode, case.knobs[0][1]) for case in cases if case.inputs[0].shape == (2, 2)}
    assert met == {("constant", 8), ("reflect", 8), ("reflect", 16)}


def test_a_later_row_gets_its_tile():
    rows = [
        Supports(ops=["transpose"], dtypes=["float32"], **MATRICES),
        Supports(ops=["transpose"], dtypes=["int32"], tile=(4, 8), **MATRICES),
    ]
    cases, bounds = split(sweep(Space(rows, "transpose", "buffer"), Budget(0, 0)))
    assert (len(cases), {case.dtype.name for case in cases}, list(bounds)) == (96, {"int32"}, ["dense int32"])


@pytest.mark.parametrize(
    ("keywords", "start", "has_holes"),
    [
        ({"M": Size(tile=4), "require": ["M >= 128"]}, 128, False),
        ({"M": Size(tile=4, min=64)}, 64, False),
        ({"M": Size(tile=4, static=True)}, 0, False),
        ({"M": Size(tile=4, max=10)}, 0, True),
    ],
)
def test_a_tile_starts_where_the_sizes_do_and_its_bound_counts_the_holes(keywords, start, has_holes):
    @signature(x=In("M N"), y=Out("N M"), **keywords)
    def turn(x):
        return x.T

    cases, bounds = swept(Supports(ops=[turn], dtypes=["int8"]), 0)
    assert [case.op.M - start for case in cases] == [5, 6, 7, 8, 1, 2, 3, 4, *([] if has_holes else [13, 14, 15, 16])]
    assert ("no admitted call was found for 4 of those shapes" in bounds["dense int8"]) == has_holes


def test_a_bound_counts_the_shapes_for_which_where_refused_every_call():
    row = Supports(
        ops=["gather"],
        dtypes=["int32"],
        where=lambda c: c.op.dim == 0 and c.op.dim < c.inputs[0].shape[1] - 1,
        **MATRICES,
    )
    cases, bounds = swept(row, 1000)
    side = int(bounds["dense int32"].rpartition("and extent ")[2].partition(",")[0])
    missing = set(product(range(1, side + 1), repeat=2)) - {case.inputs[0].shape for case in cases}
    assert side > 10 and len({shape for shape in missing if shape[1] > 1}) < 3  # one draw in two is admitted
    assert f"no admitted call was found for {len(missing)} of those shapes" in bounds["dense int32"]


@pytest.mark.parametrize("tile", [(0, 4), "32", (2, 2, 2)])
def test_an_impossible_tile_is_refused(tile):
    with pytest.raises(ValueError, match="tile"):
        Supports(tile=tile, max_rank=2)
