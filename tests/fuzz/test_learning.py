"""The fuzzer against pure functions that stand in for backends."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

from hypothesis import strategies as st

from tensor_conformance import Case, Supports, TensorSpec, layouts, ops
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._check.outcome import Fault, Outcome
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance.backends.numpy import NumpyBackend
from tensor_conformance.strategies._fuzz.fuzzer import Fuzzer
from tensor_conformance.strategies._fuzz.pool import Pool, Recent
from tensor_conformance.strategies._neighbours.arguments import with_argument
from tensor_conformance.strategies._neighbours.extents import within_room
from tensor_conformance.strategies._neighbours.mutation import Mutator
from tensor_conformance.strategies._neighbours.size import SMALL, size_of
from tensor_conformance.strategies._neighbours.views import one_view
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import argument

VIEWS = Supports(ops=["clone"], layouts=[layouts.Strided])


def search(row, outcome_of, count, seed=0):
    fuzzer = Fuzzer([row], {op: [layout.kind for layout in row.layouts] for op in row._op_types}, row.admits, seed)
    for steps in islice(filter(None, fuzzer.proposals()), count):
        outcome = outcome_of(steps[-1])
        fuzzer.learn(steps, outcome)
        yield steps, outcome


def clone(*shape):
    return Case(ops.Clone(), "float32", [TensorSpec(shape)])


def variations(row, case, turns):
    mutator, choices = Mutator(Space([row], case.op.name, None)), Fixed(0)
    return list(filter(None, (found for turn in range(turns) for found in mutator.variations(choices, case, turn))))


def nested(case):
    shape = case.inputs[0].shape
    conditions = [len(shape) == 3, case.dtype.itemsize == 2, shape[-1:] == (64,), shape[:1] == shape[1:2]]
    return Outcome("passed", paths=tuple(map(str, range([*conditions, False].index(False)))))


def test_it_climbs_nested_paths():
    row = Supports(ops=["clone"])
    assert any(len(outcome.paths) == 4 for _, outcome in search(row, nested, 4000))


def test_a_seed_repeats_and_gives_small_cases_and_some_sequences_within_where():
    row = Supports(ops=["flip", "pad"], where=lambda case: largest_tensor(case) % 2 == 0)
    first, again, other = ([steps for steps, _ in search(row, nested, n, s)] for n, s in [(250, 0), (40, 0), (40, 1)])
    cases = [case for steps in first for case in steps]
    assert first[:40] == again != other and all(map(row.admits, cases)) and max(map(len, first)) > 1
    assert sum(size_of(case) > SMALL for case in cases) < len(cases) / 10


def test_a_failing_case_is_not_kept():
    fuzzer = Fuzzer([VIEWS], {"clone": ["strided"]}, VIEWS.admits, 0)
    fuzzer.learn((clone(2),), Outcome("failed", Fault("crash", ""), paths=("new",)))
    assert not fuzzer.pool


def test_the_sweep_meets_exact_extents_and_keeps_the_rest():
    found = variations(Supports(ops=["clone"]), clone(3, 5), 100)
    assert {clone(3, 49), clone(24, 5), clone(14, 14)} <= set(found)


def test_a_buffer_becomes_an_aligned_or_pitched_view_of_the_same_shape():
    choices = Fixed(0)
    edited = filter(None, (one_view(choices, Space([VIEWS], "clone", None), clone(5, 7)) for _ in range(400)))
    views = {case.inputs[0].layout for case in edited if case._shapes == [(5, 7)]}
    assert {layouts.Strided((7, 1), 4), layouts.Strided((8, 1)), layouts.Strided((1, 5))} <= views


def test_a_window_moves_and_a_whole_dim_stays_whole():
    def sliced(shape, starts, stops):
        return Case(ops.Slice(starts, stops, (1, 1)), "float32", [TensorSpec(shape)])

    start, choices = sliced((1, 16), (0, 0), (1, 16)), Fixed(0)
    assert sliced((3, 16), (0, 0), (3, 16)) in [within_room(choices, start, 0, 3) for _ in range(20)]
    assert sliced((1, 20), (0, 4), (1, 20)) in [
        with_argument(choices, start, argument("starts", 1), 4) for _ in range(20)
    ]


def test_every_built_in_op_is_varied_within_the_rows():
    (everything,) = NumpyBackend.capabilities
    row = Supports(ops=everything.ops, layouts=[layouts.Strided], aliasing=everything.aliasing, max_rank=4)
    for op in ops._BUILT_IN:
        space, choices = Space([row], op, None), Fixed(1)
        start = next(case for _ in range(50) if (case := space.draw(choices, "small")) and row.admits(case))
        found = variations(row, start, 2)
        assert len(set(found)) > 3 and all(map(row.admits, found)), op


@dataclass(frozen=True)
class Rotate(ops.Op):
    name = "rotate"
    by: int

    @classmethod
    def arguments(cls, shape):
        return st.builds(cls, st.sampled_from([2, 6])) if len(shape) == 2 else st.nothing()

    def reference(self, inputs):
        return [inputs[0].take(range(-self.by, len(inputs[0]) - self.by), 0, mode="wrap")]


def test_a_plugins_op_gets_only_the_arguments_that_it_offers():
    found = variations(Supports(ops=[Rotate]), Case(Rotate(2), "int8", [TensorSpec((3, 5))]), 2)
    assert found and {(case.op.by, len(case.inputs[0].shape)) for case in found} <= {(2, 2), (6, 2)}


def test_the_newest_route_gets_most_turns():
    pool, choices = Pool(), Fixed(0)
    for number in range(20):
        pool.offer(clone(number + 1), ("common", str(number % 2)))
    for kept in pool:
        kept.charge(100)
    pool.offer(clone(9, 9), ("common", "new"))
    assert Counter(pool.pick(choices).case for _ in range(100))[clone(9, 9)] > 80


def test_a_full_pool_gives_up_crowded_routes_first_and_stays_bounded():
    pool = Pool(most=8)
    pool.offer(clone(1), ("rare",))
    for number in range(1, 60):
        pool.offer(clone(number, 2), ("common",))
    assert len(pool) == 8 and clone(1) in [kept.case for kept in pool]
    for number in range(60):
        pool.offer(clone(3), (f"path {number}",))
    assert len(pool) == len(list(pool)) == 8 and pool.pick(Fixed(0))


def test_recent_forgets_only_the_old():
    recent = Recent(10)
    assert all(recent.add([number]) for number in range(25))
    assert not recent.add(range(15, 25)) and recent.add([0])
