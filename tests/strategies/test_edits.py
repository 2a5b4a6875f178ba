"""The one edit of a case, and the policies that are made of it."""

from itertools import islice

import pytest

from tensor_conformance import Case, Choice, In, Index, Out, Size, Supports, TensorSpec, layouts, ops, signature
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._diagnose.plainness import applied
from tensor_conformance._diagnose.reductions import reductions
from tensor_conformance._diagnose.single_changes import single_changes
from tensor_conformance.strategies._edits import assign, or_none, with_inputs
from tensor_conformance.strategies._neighbours.mutation import Mutator
from tensor_conformance.strategies._neighbours.twins import edits_for, twin_of
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import DTYPE, argument, extent

EVERYTHING = Supports(
    ops=list(ops._BUILT_IN),
    dtypes=["float32", "int8"],
    layouts=[layouts.Buffer(), layouts.Strided, layouts.Texture("width")],
    aliasing=["inputs", "overlap"],
    pad_modes=["constant", "reflect"],
    pad_value=True,
    dynamic_shapes=True,
    max_rank=4,
    knobs={"block": [64, 128]},
)


@signature(
    table=In("V D", strided="V"),
    rows=Index("N", below="V"),
    out=Out("N D"),
    D=Size(multiple_of=8),
    mode=Choice("a", "b"),
    require="N <= V",
)
def look_up(table, rows):
    return table[rows]


def small_cases(space, count):
    choices = Fixed(0)
    return list(islice(filter(None, iter(lambda: space.draw(choices, "small") or 0, None)), count))


@pytest.mark.parametrize("op", ops._BUILT_IN)
def test_every_policy_edits_a_built_in_op_without_a_slip_and_keeps_its_knobs(op):
    space, choices = Space([EVERYTHING], op, None), Fixed(1)
    edited = []
    for case, other in zip(cases := small_cases(space, 2), reversed(cases), strict=True):
        # As in a sequence, where the edits of one step are tried on the others.
        for edit in islice(reductions(case, [EVERYTHING]), 0, None, 5):
            edited += applied(edit, case), applied(edit, other)
        edited += [twin_of(choices, space, other, edit) for edit in edits_for(space, case)]
        edited += [*single_changes(space, case), *Mutator(space).variations(choices, case, 0)]
    assert {dict(case.knobs)["block"] for case in filter(None, edited)} == {64, 128}


def test_a_slip_of_our_own_is_not_taken_for_a_refusal():
    with pytest.raises(AttributeError):
        or_none(case := Case(ops.Clone(), "int8", [TensorSpec((2,))]), lambda: case.no_such_thing)


def test_arguments_follow_an_extent_only_if_they_must():
    case = Case(ops.Select(0, 4), "int8", [TensorSpec((6, 2))])
    assert assign(case, {extent(0): 5}).op == ops.Select(0, 4)
    assert assign(case, {extent(0): 3}).op == ops.Select(0, 2)
    assert assign(case, {extent(0): 3}, fit=False) is None


def test_inputs_that_were_one_tensor_stay_so():
    spec, same = TensorSpec((2,)), TensorSpec((2,), same_as=0)
    case = Case(ops.Concat(0), "int8", [spec, spec, same, same])
    assert with_inputs(case, [1, 2, 3]).inputs == (spec, spec, TensorSpec((2,), same_as=1))
    assert with_inputs(case, [1, 1]).inputs == (spec, spec)


def test_shapes_strides_values_and_other_sizes_follow_a_size():
    table, rows = TensorSpec((5, 8), layouts.Strided((11, 1), 3)), TensorSpec((4,), values=[4, 0, 3, 1])
    case = Case(look_up(V=5, D=8, N=4, mode="a"), "float32", [table, rows])
    edited = assign(case, {argument("V"): 2, argument("D"): 9, DTYPE: "int8"})
    assert edited.op == look_up(V=2, D=16, N=2, mode="a")
    assert edited.inputs[0] == TensorSpec((2, 16), layouts.Strided((19, 1), 3))
    assert (edited.inputs[1].values, edited.outputs[0].shape, edited.dtype) == ((1, 0), (2, 16), "int8")


def test_a_signature_has_a_twin_for_each_size_choice_and_knob():
    space = Space([Supports(ops=[look_up], dtypes=["int8"], knobs={"block": [1, 2]})], "look_up", None)
    case = Case(look_up(V=7, D=8, N=3, mode="a"), "int8", [TensorSpec((7, 8)), TensorSpec((3,))], knobs={"block": 1})
    twins = list(filter(None, (twin_of(Fixed(), space, case, edit) for edit in edits_for(space, case))))

    def named(case):
        return {name: getattr(case.op, name) for name in ("V", "D", "N", "mode")} | dict(case.knobs)

    differences = [{name for name, _ in named(twin).items() ^ named(case).items()} for twin in twins]
    assert all({name} in differences for name in named(case))
