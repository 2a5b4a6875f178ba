"""A `where` that is a string: cases are built to meet it, and it leaves out no more than it says."""

import pytest

from tensor_conformance import Supports, layouts, strategies
from tensor_conformance._basics.choices import Fixed
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._steering import steered

from . import forms


@pytest.mark.parametrize(
    ("op", "where", "meaning"),
    [
        ("permute", "in0.shape[-1] in (80, 160)", lambda case: case.inputs[0].shape[-1] in (80, 160)),
        ("slice", "in0.shape[-1] % 64 == 0", lambda case: case.inputs[0].shape[-1] % 64 == 0),
        ("slice", "out.shape[-1] % 8 == 0", lambda case: case.outputs[0].shape[-1] % 8 == 0),
        ("permute", "rank == 3", lambda case: len(case.inputs[0].shape) == 3),
        ("concat", "dim == 0", lambda case: case.op.dim == 0),
        ("select", "dim == 0 and dtype == 'int8'", lambda case: case.op.dim == 0 and case.dtype == "int8"),
        (
            "flip",
            "in0.contiguous and out.size > 99",
            lambda case: case.outputs[0].shape and max(case.outputs[0].shape) > 1,
        ),
        (
            forms.transpose,
            "W in (80, 160) and H % 64 == 0",
            lambda case: case.op.W in (80, 160) and case.op.H % 64 == 0,
        ),
        (forms.unzip, "len(batch) == 2 and N == 48", lambda case: (len(case.op.batch), case.op.N) == (2, 48)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_most_draws_meet_it(op, where, meaning):
    row = Supports(ops=[op], layouts=[layouts.Buffer(), layouts.Strided], min_rank=2, max_rank=4, where=where)
    space = steered(Space([row], getattr(op, "name", op), None), "a test")
    cases = [case for seed in range(30) if (case := space.draw(Fixed(seed))) and row.admits(case)]
    assert len(set(cases)) >= 20 and all(map(meaning, cases))


@pytest.mark.parametrize(
    ("where", "ranks"),
    [
        ("not (in0.shape[-2] == 1)", {0, 1, 2}),
        ("in0.shape[-1] % 4 == 0 or rank == 0", {0, 1, 2}),
        ("in0.shape[-1] % 4 == 0", {1, 2}),
    ],
)
def test_only_the_comparison_that_is_undefined_is_false(where, ranks):
    row = Supports(ops=["clone"], dtypes=["float32"], max_rank=2, where=where)
    assert {len(case.inputs[0].shape) for case in strategies.boundaries(row)} == ranks


def test_it_can_leave_out_an_optional_operand():
    row = Supports(ops=[forms.mask_rows], dtypes=["float32"], where="fill is None")
    assert {case.op.has_fill for case in strategies.boundaries(row)} == {False}
