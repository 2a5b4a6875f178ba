"""The `vulkan` backend's shaders, in both variants."""

from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings

from tensor_conformance import Case, Tensor, TensorSpec, ops, strategies
from tensor_conformance.backends.vulkan import VulkanBackend
from tensor_conformance.backends.vulkan._kernels import choice, tile_shape, tuning
from tensor_conformance.backends.vulkan._kernels.walk import divider
from tensor_conformance.layouts import Blocked, Buffer, Strided, Texture
from tensor_conformance.shaders import _catalog
from tensor_conformance.testing import check

PACKINGS = {"width": 3, "height": 2, "channels": 1}
BLOCKS = ["4W", "4C", "4C1W", "4W4C", "4H4W"]


def permute(shape, dims, dtype="float32", layout=None, output=None):
    return Case(ops.Permute(dims), dtype, [TensorSpec(shape, layout)], output)


def along(dim, value, others):
    return [value if place == dim else other for place, other in enumerate(others)]


def dispatches_of(backend, case):
    """What the backend would launch. The tensors have no memory."""

    def hollow(specs):
        typed = [(spec, case.dtype if spec.dtype is None else spec.dtype) for spec in specs]
        return [Tensor(spec, np.empty(0, dtype), 256 // dtype.itemsize, 0) for spec, dtype in typed]

    return list(backend.dispatches(case.op, hollow(case.inputs), hollow(case.outputs)))


@pytest.fixture(scope="module")
def generated(backends):
    """Drawn once for both variants, since drawing takes longer than running."""
    cases = []

    @seed(1)
    @settings(max_examples=300, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(strategies.cases(backends["tuned"].capabilities))
    def keep(case):
        cases.append(case)

    keep()
    return cases


def test_generated_cases(backend, generated):
    for case in generated:
        check(backend, case)


@pytest.mark.parametrize("packed", PACKINGS)
def test_every_pair_of_lane_offsets(backend, packed):
    dim, origin = PACKINGS[packed], [0] * 4
    for source, target, length in product(range(4), range(4), (1, 6)):
        shape = along(dim, 11, [2, 3, 2, 3])
        op = ops.CopyOffset(along(dim, length, shape), along(dim, source, origin), along(dim, target, origin), shape)
        check(backend, Case(op, "float32", [TensorSpec(shape, Texture(packed))]))


def test_permute_between_any_two_packings(backend):
    layouts = [kind(packed) for kind in (Buffer, Texture) for packed in PACKINGS]
    for source, target in product(layouts, layouts):
        check(backend, permute((2, 5, 3, 7), (3, 0, 1, 2), "float16", source, target))


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("other", [Blocked("4H4W"), Buffer("channels"), Texture("height")], ids=str)
def test_blocked_layouts(backends, block, other):
    for source, target in permutations([Blocked(block), other]):
        spec = TensorSpec((2, 6, 3, 5), source)
        for op in ops.Clone(), ops.Permute((1, 3, 0, 2)), ops.Slice((0, 1, 0, 4), (2, 6, 3, None), (1, 2, 1, -1)):
            check(backends["tuned"], Case(op, "int8", [spec], target))
        check(backends["tuned"], Case(ops.Concat(1), "int8", [spec, TensorSpec((2, 3, 3, 5), target)], target))


@pytest.mark.parametrize("layout", [Buffer("channels"), Texture("channels"), Blocked("4W4C")], ids=str)
def test_dynamic_shapes(backend, layout):
    spec = TensorSpec((2, 3, 2, 2), layout, allocated=(2, 8, 2, 3))
    check(backend, Case(ops.Concat(1), "int8", [spec, spec], output_allocated=[(3, 9, 2, 5)]))


@pytest.mark.parametrize(("dtype", "length"), [("int8", 16), ("int16", 8)])
def test_unaligned_rows_that_fill_exactly_one_chunk(backends, dtype, length):
    check(backends["tuned"], Case(ops.Slice([0, 1], [3, None], [1, 1]), dtype, [TensorSpec([3, length + 1])]))


def test_more_groups_than_an_axis_holds(backend):
    case = Case(ops.Flip([1]), "float32", [TensorSpec((2049, 2051))])
    [dispatch] = dispatches_of(backend, case)
    assert dispatch.size[0] // dispatch.local_size * dispatch.size[1] > 65_535 or not backend._limits.is_cpu
    check(backend, case)


@pytest.mark.slow
def test_the_default_run_reaches_every_tuned_shader(backends):
    """The boundary stage alone does, so no seed can miss one."""
    tuned = backends["tuned"]
    simple = {*_catalog.OFFSET_COPY.values(), *(s for shaders in _catalog.GATHER.values() for s in shaders.values())}
    missed = {shader for shader in _catalog.SHIPPED if shader.path.stem != "probe"} - simple
    for op in "convert", "take", "copy_offset", "permute":
        for case in strategies.boundaries(tuned.capabilities, op=op):
            missed -= {dispatch.shader for dispatch in dispatches_of(tuned, case)}
            if not missed:
                return
    pytest.fail(f"no case reaches {sorted(_catalog.SHIPPED[shader].stem for shader in missed)}")


def test_the_simple_variant_uses_no_tuned_shader(backends):
    cases = [permute((8, 12), (1, 0)), permute((8, 12), (0, 1)), permute((8, 12), (0, 1), layout=Texture("width"))]
    used = [dispatch.shader.path.stem for case in cases for dispatch in dispatches_of(backends["simple"], case)]
    assert used == ["gather_to_buffer", "gather_to_buffer", "offset_copy"]


def test_the_tuning_and_staged_memory_of_a_discrete_gpu(opened, staged):
    gpu = opened(VulkanBackend(validate=True))
    gpu._tuning = tuning.GPU
    check(gpu, permute((67, 3, 131), (2, 1, 0)))
    check(gpu, permute((7, 5, 3, 9, 2, 11, 4), (6, 3, 0, 5, 2, 4, 1)))
    check(gpu, permute((132, 3, 200), (2, 1, 0), "int8"))
    check(gpu, permute((300, 100), (1, 0), "float16", Strided((104, 1), 4)))
    check(gpu, Case(ops.Pad([1, 0, 9], [0, 2, 1], mode="reflect"), "int4", [TensorSpec((2, 3, 4))]))
    check(gpu, Case(ops.IndexSelect(0, [2, 0]), "float32", [TensorSpec((3, 5))], Texture("height")))
    check(gpu, Case(ops.Split(1, (401, 300)), "int8", [TensorSpec((5, 701))]))
    check(gpu, Case(ops.Concat(1), "float32", [TensorSpec((2, n, 9), Texture("height")) for n in (5, 70, 3)]))


def test_tiles_in_lockstep_take_the_halves_of_their_loop_in_turn(backends, monkeypatch):
    case = permute((9, 640, 8), (2, 1, 0))
    monkeypatch.setattr(choice, "best_shape", lambda walk, tuning: None)  # so that it takes plain tiles
    monkeypatch.setattr(choice, "plan_walk", choice.plan_walk.__wrapped__)
    [plain] = dispatches_of(backends["tuned"], case)
    monkeypatch.setattr(tile_shape, "_LOCKSTEP_BYTES", 512)
    [staggered] = dispatches_of(backends["tuned"], case)
    assert staggered.bindings[2] != plain.bindings[2]
    check(backends["tuned"], case)


def test_only_pieces_that_share_a_texel_wait_for_each_other(backends):
    tuned = backends["tuned"]
    case = Case(ops.Concat(0), "float32", [TensorSpec([n], Texture("width")) for n in (4, 3, 2, 3, 5)])
    assert [dispatch.independent for dispatch in dispatches_of(tuned, case)] == [True, True, False, False, True]
    check(tuned, case)


@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 96, 641, 65_535, 65_537, 2**30 + 1, 2**31 - 1])
def test_division_by_multiplication_is_exact(divisor):
    multiplier, shift = divider(divisor)
    top = (2**31 - 1) // divisor * divisor
    for number in 0, divisor - 1, divisor, top - 1, top, 2**31 - 1:
        total = (number * multiplier >> 32) + number
        assert max(total, multiplier) < 2**32
        assert total >> shift == number // divisor
