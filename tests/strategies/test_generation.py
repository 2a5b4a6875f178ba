from collections import Counter
from dataclasses import replace
from itertools import permutations, product

import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

from tensor_conformance import Supports, layouts, ops, strategies
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.sizes import LARGE
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._model.properties import is_dynamic
from tensor_conformance._model.traits import traits_of
from tensor_conformance._model.vocabulary import BUILT_IN
from tensor_conformance._run import jobs
from tensor_conformance._run.options import Options
from tensor_conformance._run.stages import Stages
from tensor_conformance.layouts import Blocked, Buffer, RowMajor, Strided, Texture, Tiled
from tensor_conformance.ops._base import dims_named_by
from tensor_conformance.strategies._covering import pairs_of
from tensor_conformance.strategies._room import within_room
from tensor_conformance.strategies._sequences import fixed_sequences
from tensor_conformance.strategies._space import Space

from ..each_op import each_op

EVERYTHING = {
    "ops": list(ops._BUILT_IN),
    "pad_modes": ["constant", "reflect", "wrap"],
    "aliasing": ["inputs", "overlap"],
}
ROWS = [
    Supports(layouts=[Buffer, Strided, Texture, Blocked], dynamic_shapes=True),
    Supports(layouts=[RowMajor, Tiled], sharded=True, pad_value=True, mixed_layouts=False),
    Supports(empty=False, raw_arguments=False, min_rank=2, max_rank=5, dtypes=["bool"]),
    Supports(layouts=[Strided, Texture("height")], mixed_layouts=False, negative_steps=False),
    Supports(layouts=[Strided((1, 9), 2)], ops=["permute", "slice"]),
]


def run_of(row, op, profile="ci", seed=0, parts=None):
    """The steps that a run generates, and the trait pairs that it should cover."""
    stages = Stages([row], row.admits, profile, seed)
    wanted = [
        j for j in jobs.generated(BUILT_IN, Options(op=(op,))) if stages.declares(j) and (not parts or j.part in parts)
    ]
    return [steps for job in wanted for steps in stages.cases(job)], set().union(*map(stages.possible_pairs, wanted))


def boundary_cases(row, op):
    return list(strategies.boundaries(row, op=op))


@pytest.mark.parametrize("row", ROWS[:4])
@pytest.mark.parametrize("op", each_op())
def test_rows_steer_generation_without_filtering(row, op):
    row = replace(row, **EVERYTHING)
    if not row._dtypes_of(ops._BUILT_IN[op]):  # it goes from one sort of dtype to another
        row = replace(row, dtypes=[*row.dtypes, "int8", "float16"])
    space, source = Space([row], op, None), Fixed(1)
    cases = list(filter(None, (space.draw(source) for _ in range(40))))
    assert [str(case) for case in cases if not row.admits(case)] == []
    assert len(cases) >= (40 if op in ops._DEFAULT else 32)  # a chain or an index tensor may not fit the ranks


@pytest.mark.parametrize("row", ROWS)
def test_public_strategies_stay_within_the_rows(row):
    @settings(max_examples=25)
    @given(strategies.cases(row), strategies.sequences(row))
    def stay_within(case, steps):
        assert row.admits(case) and len(steps) > 1 and all(map(row.admits, steps))

    stay_within()


@pytest.mark.slow
def test_most_permutes_reorder_and_many_have_high_rank():
    row = Supports(layouts=[Buffer, Strided, Texture])
    traits = [traits_of((case,)) for case in {case for steps in run_of(row, "permute")[0] for case in steps}]
    on_buffers = [t for t in traits if t["layout"] == "buffer"]
    assert sum(t["reorders"] and not t["empty"] for t in traits) >= 0.8 * len(traits)
    assert sum(t["rank"] >= 5 for t in on_buffers) >= 0.3 * len(on_buffers)


def test_boundaries_hold_every_permutation_up_to_rank_5():
    seen = {case.op.dims for case in boundary_cases(Supports(), "permute")}
    assert {dims for rank in range(6) for dims in permutations(range(rank))} <= seen


def test_boundaries_hold_every_pair_of_lane_offsets():
    seen = set()
    for case in boundary_cases(Supports(layouts=[Texture], mixed_layouts=False), "copy_offset"):
        op, dim = case.op, case.inputs[0].layout.fastest_dim
        if len(op.extent) == 4:
            phases = op.src_offset[dim] % 4, op.dst_offset[dim] % 4, op.extent[dim] % 4
            seen.add((dim, *phases, op.extent[dim] > 4, op.extent[0] > 1))
    assert set(product((-1, -2, -3), *[range(4)] * 3, *[(False, True)] * 2)) <= seen


def test_boundaries_hold_each_tile_edge_for_each_dim_that_becomes_a_tile_dim():
    cases = boundary_cases(Supports(layouts=[Tiled]), "permute")
    shapes = [case.inputs[0].shape for case in cases if case.op.dims == (2, 3, 0, 1)]
    for dim in range(4):
        assert {1, 15, 16, 17, 31, 32, 33, 64, 65} <= {shape[dim] for shape in shapes}


@pytest.mark.parametrize(
    ("op", "reach"),
    [
        ("copy_offset", lambda case: max(case.op.dst_offset, default=0) > 256),
        ("pad", lambda case: max(case.op.before, default=0) > 256),
        ("repeat", lambda case: max(case.op.repeats, default=0) > 256),
        ("split", lambda case: len(case.outputs) > 32),
        ("slice", lambda case: case.op.steps[-1] > 1 and case.outputs[0].shape[-1] > 32),
    ],
)
def test_boundaries_hold_large_arguments(op, reach):
    assert any(map(reach, boundary_cases(Supports(layouts=[Tiled], raw_arguments=False), op)))


@pytest.mark.parametrize("op", each_op(slow=["graph"]))
def test_boundaries_cover_every_supported_pair_of_traits(op):
    row = Supports(layouts=[Buffer(), Texture("channels"), Tiled()], dtypes=["int8", "float32"], **EVERYTHING)
    sequences, possible = run_of(row, op, parts=[jobs.BOUNDARIES])
    assert len(possible) > 50
    assert possible - set().union(*(pairs_of(case) for (case,) in sequences)) == set()


def test_cases_depend_on_the_seed_alone_also_in_ci(monkeypatch):
    def searched(seed):
        return run_of(Supports(), "slice", "quick", seed, [jobs.SEARCH, jobs.SEQUENCES])[0]

    first = searched(1)
    monkeypatch.setenv("CI", "true")
    assert searched(1) == first != searched(2)


def test_the_search_reaches_the_rare_features():
    row = Supports(ops=["slice"], layouts=[Strided])
    cases = [case for (case,) in run_of(row, "slice", parts=[jobs.SEARCH])[0]]
    found = Counter()
    for case in cases:
        shape, op = case.inputs[0].shape, case.op
        found.update(
            rank_8=len(shape) == 8,
            empty=0 in shape,
            long_row=shape[-1:] > (256,),
            past_16_bits=largest_tensor(case) > 1 << 16,
            beside_tile_edge=bool({31, 33} & set(shape)),
            omitted=None in op.starts,
            int64_max=(1 << 63) - 1 in op.stops,
            backwards_by_2=-2 in op.steps,
            broadcast_view=0 in case.inputs[0].layout.strides,
        )
    assert min(found.values()) >= 5, found


def test_the_boundaries_set_and_clear_every_bit_of_a_pad_value():
    """In values that a float of the same width would round, as where a kernel keeps its value in one."""
    cases = boundary_cases(Supports(ops=["pad"], dtypes=list(TYPES), max_rank=2), "pad")
    for name, element in TYPES.items():
        values = {case.op.value for case in cases if case.dtype == element.dtype and any(case.op.before)}
        if name in ("int32", "uint32", "int64", "uint64"):
            as_float = TYPES[f"float{element.bits}"].dtype.type
            values = {value for value in values if int(as_float(value)) != value}
        patterns = set(map(element.to_bits, values))
        assert any(bits ^ element.all_ones in patterns for bits in patterns), name


def test_sequences_hold_repeats_twins_and_resizes():
    row = Supports(ops=["permute"], layouts=[Buffer], dynamic_shapes=True)
    sequences = run_of(row, "permute", parts=[jobs.SEQUENCES])[0]
    changes = {traits_of((steps[0], twin))["step_change"] for steps in sequences for twin in steps[1:]}
    assert changes == {"data", "arguments", "rank", "dtype", "layout", "shape"}
    assert any(is_dynamic(case) for steps in sequences for case in steps)


def test_a_fixed_sequence_changes_only_the_pad_value_in_each_layout():
    row = Supports(ops=["permute"], layouts=[Tiled(), RowMajor()], pad_value=True)
    changed = {
        steps[0].inputs[0].layout.kind
        for steps in fixed_sequences(Space([row], "permute", None))
        if len({(case.op.dims, case._tensors) for case in steps}) == 1 and None not in {c.op.pad_value for c in steps}
    }
    assert changed == {"tiled", "row_major"}


@pytest.mark.parametrize("op", ["squeeze", "select", "concat"])
def test_an_op_is_resized_along_each_dim_that_it_can_act_on(op):
    row = Supports(ops=[op], layouts=[Texture], dynamic_shapes=True)
    resized = [case for steps in run_of(row, op, parts=[jobs.SEQUENCES])[0] for case in steps if is_dynamic(case)]
    assert {(0,), (1,), (2,), (3,)} <= {tuple(dims_named_by(case.op)) for case in resized}


def test_the_deep_profile_finds_the_limit_in_where():
    row = Supports(ops=["flip"], max_rank=2, where=lambda case: case.inputs[0].shape[-1:] <= (5000,))
    cases = [case for (case,) in run_of(row, "flip", "deep", parts=[jobs.BOUNDARIES])[0] if row.admits(case)]
    assert any(case.inputs[0].shape[-1:] == (5000,) for case in cases)
    assert max(largest_tensor(case) for case in cases) > 1 << 24


def test_hypothesis_shrinks_to_a_case_that_can_be_checked_by_eye():
    case = find(strategies.cases(op="permute"), lambda case: traits_of((case,))["reorders"])
    assert (case.op.dims, case.inputs[0].shape, case.dtype) == ((1, 0), (2, 3), "float32")


@given(st.data())
def test_the_small_strategies(data):
    assert sorted(data.draw(strategies.permutations(5))) == [0, 1, 2, 3, 4]
    assert 0 <= data.draw(strategies.offsets(37)) <= 37
    shape = data.draw(strategies.shapes(min_rank=5, max_rank=6, empty=False))
    assert len(shape) in (5, 6) and 0 not in shape
    assert not isinstance(data.draw(strategies.packings(shape)), layouts.Texture)


def test_arguments_that_no_smaller_input_can_tame_give_no_case():
    def cut(repeats):
        return within_room((ops.Repeat(repeats), [(1, 1)]), Buffer(), Buffer(), LARGE, lambda call: call)

    assert cut((1024, 1024)) and cut((1 << 14, 1 << 14)) is None
