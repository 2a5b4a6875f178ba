"""The kernel that moves any extents by aligned accesses."""

from math import prod
from random import Random

import pytest

from tensor_conformance import Case, TensorSpec, ops, strategies
from tensor_conformance.backends.vulkan import VulkanBackend
from tensor_conformance.backends.vulkan._kernels import choice, tuning
from tensor_conformance.backends.vulkan._kernels.ragged_shape import WORD, shapes
from tensor_conformance.backends.vulkan._kernels.ragged_tiles import _arrangement, ragged_tiles
from tensor_conformance.backends.vulkan._kernels.tile_shape import Tiling
from tensor_conformance.layouts import Strided
from tensor_conformance.testing import check
from tests.vulkan.test_drivers import dispatches_of


@pytest.fixture
def planned(monkeypatch):
    """The shapes that the backend has chosen."""
    chosen = []
    monkeypatch.setattr(choice, "plan_walk", choice.plan_walk.__wrapped__)
    monkeypatch.setattr(choice, "ragged_tiles", lambda shape, t: chosen.append(shape) or ragged_tiles(shape, t))
    return chosen


def ways_of(shape):
    """The shader's branches and the planner's that a shape takes."""
    walk, last = shape.walk, shape.last
    return {
        ("margin", shape.alignment > 1),
        ("ends", shape.are_runs_off(WORD)),
        ("a run has several loops", last > 0),
        ("a line has several runs in one tile", shape.tile[last] > shape.run[last]),
        ("a row has several loops", len(shape.in_row) > 1),
        ("a run lies along a row", last in shape.in_row),
        ("two loops are cut", sum(loop.extent % n > 0 for loop, n in zip(walk.loops, shape.tile, strict=True)) == 2),
    }


def boundary_shapes(backend, planned, op_names):
    """Those that the backend chooses in the boundary stage. Nothing is run."""
    for op in op_names:
        for case in strategies.boundaries(backend.capabilities, op=op):
            dispatches_of(backend, case)
            while planned:
                yield planned.pop()


def test_the_default_run_takes_every_branch(backends, planned):
    """The boundary stage alone does, so no seed can miss one."""
    taken, in_widths = set(), set()
    for shape in boundary_shapes(backends["tuned"], planned, ["permute"]):
        taken |= ways_of(shape)
        in_widths.add((shape.walk.width, shape.alignment > 1, shape.are_runs_off(WORD)))
        # Both sides of each; and a margin or none, with ends or none, where an element is less than a word.
        if len(taken) == 2 * 7 and len(in_widths) == 4 + 4 + 2:
            return
    pytest.fail(f"it takes only {sorted(taken)} and {sorted(in_widths)}")


def is_skewed(shape):
    _, skew = _arrangement(shape)
    return skew > 0


def test_the_default_run_on_a_gpu_takes_every_branch_and_both_arrangements(opened, planned):
    """A CPU's tiles are always skewed, so only this tuning reaches the other arrangement."""
    backend, taken, in_widths = opened(VulkanBackend(tuning="gpu")), set(), set()
    for shape in boundary_shapes(backend, planned, ["transpose", "permute"]):
        taken |= ways_of(shape)
        in_widths.add((shape.walk.width, is_skewed(shape)))
        if len(taken) == 2 * 7 and len(in_widths) == 2 * 3:
            return
    pytest.fail(f"it takes only {sorted(taken)} and {sorted(in_widths)}")


def view(random, shape):
    """At any offset, and sometimes with gaps."""
    extents = [n + random.choice((0, 0, 0, 1, 3)) for n in shape]
    return Strided([prod(extents[dim + 1 :]) for dim in range(len(shape))], random.randrange(16))


def test_any_shape_that_fits_is_right_and_not_only_the_cheapest(backends, planned, monkeypatch):
    random = Random(0)

    def any_shape(walk, numbers):
        fitting = [*shapes(Tiling(walk, walk.width, numbers), numbers.ragged)] if walk.width <= WORD else []
        return random.choice(fitting or [None])

    monkeypatch.setattr(choice, "best_shape", any_shape)
    for _ in range(250):
        rank = random.randint(2, 5)
        shape = [random.randint(2, round(2 * 3000 ** (1 / rank))) for _ in range(rank)]
        dims = random.sample(range(rank), rank)
        source, target = view(random, shape), view(random, [shape[dim] for dim in dims])
        dtype = random.choice(["int8", "int8", "int16", "int32"])
        check(backends["tuned"], Case(ops.Permute(dims), dtype, [TensorSpec(shape, source)], target))
    assert len(planned) > 100


@pytest.mark.parametrize(
    ("shape", "dims", "dtype", "skewed"),
    [
        ((33, 32, 11, 8), (1, 3, 0, 2), "int8", False),  # its lines are whole words, and its runs are not
        ((2, 91, 101, 3), (0, 3, 1, 2), "uint8", False),
        ((301, 256), (1, 0), "float16", True),  # rows of a power of two
    ],
)
def test_the_gpu_tuning(opened, planned, shape, dims, dtype, skewed):
    backend = opened(VulkanBackend(validate=True, tuning="gpu"))
    check(backend, Case(ops.Permute(dims), dtype, [TensorSpec(shape)]))
    assert planned[0].tuning is tuning.GPU.ragged
    assert is_skewed(planned[0]) == skewed
