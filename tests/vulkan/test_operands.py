"""Index tensors, conversions, aliasing, chains and the further movements, in both variants."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest

from tensor_conformance import Case, Tensor, TensorSpec, ops
from tensor_conformance.backends.vulkan import VulkanBackend
from tensor_conformance.backends.vulkan._runtime.runner import Runner
from tensor_conformance.layouts import Buffer, Strided
from tensor_conformance.testing import check

BACKWARDS = Strided([-1, 4], 2)  # for the shape (3, 5)
FLOATS = ["float16", "bfloat16", "float32", "float64"]
PERMUTE = ops.Permute([1, 0])


def paths_of(backend, case):
    """Checks the case, and names the paths that served it."""
    names = set()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "reached", names.add)
        check(backend, case)
    return names


@pytest.mark.parametrize("dtype", ["int4", "int8", "float32"])
@pytest.mark.parametrize("index_dtype", ["int8", "int16", "int32", "int64"])
def test_index_ops(backend, dtype, index_dtype):
    def index(shape, values, layout=None):
        return TensorSpec(shape, layout, dtype=index_dtype, values=values)

    data = TensorSpec([3, 5], BACKWARDS)
    check(backend, Case(ops.Take(-1), dtype, [data, index([2, 2], [-1, 0, -5, 4], Strided([1, -2], 3))]))
    check(backend, Case(ops.Take(0), dtype, [TensorSpec([3]), index([], [-2])]))
    check(backend, Case(ops.Gather(0), dtype, [data, index([1, 5], [-3] * 5, Strided([0, 0], 1))]))
    check(backend, Case(ops.IndexCopy(0, [6, 5]), dtype, [data, index([3], [-1, 0, 2])], Strided([-5, 1], 25)))
    check(backend, Case(ops.Scatter(1, [3, 9]), dtype, [data, index([3, 5], [8, -9, 3, -2, 1] * 3)]))


@pytest.mark.parametrize(("dtype", "index"), [("uint8", 200), ("uint16", 40_000), ("int32", 1 << 23)])
def test_an_index_that_looks_negative(backend, dtype, index):
    """If an unsigned one is read as signed, or one of four bytes as three."""
    check(backend, Case(ops.Take(0), "int8", [TensorSpec([index + 9]), TensorSpec([1], dtype=dtype, values=[index])]))


def test_rows_that_share_an_index_move_in_wide_pieces(backends):
    case = Case(ops.Take(0), "int8", [TensorSpec([9, 12]), TensorSpec([5], dtype="int32")])
    assert paths_of(backends["tuned"], case) == {"indexed.width4"}
    assert paths_of(backends["simple"], case) == {"indexed.width1"}


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "edge", "wrap"])
def test_pad_modes_past_the_extent(backend, mode):
    for spec in TensorSpec([3, 5], BACKWARDS), TensorSpec([1, 2]):
        assert f"pad.{mode}" in paths_of(backend, Case(ops.Pad([7, 0], [2, 11], mode=mode), "float32", [spec]))


def test_roll_in_boxes_and_by_wrapping(backend):
    spec = TensorSpec([3, 4, 5])
    assert "roll.wrap" not in paths_of(backend, Case(ops.Roll([0, -1, 1], [-1, 13, 8]), "float32", [spec]))
    assert "roll.wrap" in paths_of(backend, Case(ops.Roll([0, -1, 1], [-1, 13, 2**40 + 1]), "float32", [spec]))


@pytest.mark.parametrize(("mode", "dtype"), list(product(["DCR", "CRD"], ["int4", "float32"])))
def test_depth_and_space(backend, mode, dtype):
    check(backend, Case(ops.DepthToSpace(2, mode), dtype, [TensorSpec([2, 12, 1, 5], Buffer("channels"))]))
    check(backend, Case(ops.SpaceToDepth(3, mode), dtype, [TensorSpec([1, 2, 6, 3], Strided([0, 1, -2, 12], 10))]))


def nearest(values, dtype):
    """Rounds float64 values to nearest even in one step, which ml_dtypes does not do for bfloat16."""
    if dtype != "bfloat16":
        return values.astype(dtype)
    unit = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, -126) - 7)
    return (np.rint(values / unit) * unit).astype(dtype)


@pytest.mark.parametrize(("source", "target"), list(permutations(FLOATS, 2)))
def test_a_conversion_is_exact(backends, source, target):
    """For every 16-bit pattern; from wider formats, at the target's ties, beside them and past them by any one bit."""

    def tensor(values):
        return Tensor(TensorSpec(values.shape), np.pad(values, 128), 128, values.size)

    with np.errstate(all="ignore"):
        patterns = np.arange(1 << 16, dtype=np.uint16)
        if np.dtype(source).itemsize == 2:
            values = patterns.view(source)
        else:
            if np.dtype(target).itemsize > 2:
                patterns = np.random.default_rng(0).integers(1 << 32, size=1 << 16, dtype=np.uint32)
            narrow = target if target != "float64" else source
            ties = sum(bits.view(narrow).astype("float64") / 2 for bits in (patterns, patterns + 1)).astype(source)
            limits = np.finfo(source)
            extremes = np.array([limits.max, -limits.smallest_subnormal, -0.0, 65_520], source)
            one_bit_past = ties + np.ldexp(np.spacing(ties), np.arange(ties.size) % limits.nmant)
            beside = [np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), one_bit_past]
            values = np.concatenate([ties, *beside, extremes])
        expected = nearest(values.astype("float64"), target)
        output = tensor(np.ones_like(expected))
        backends["tuned"].run(ops.Convert(target), [tensor(values)], [output])
        is_nan = np.isnan(expected)
        assert (np.isnan(output.storage) == is_nan).all()
    assert output.storage[~is_nan].tobytes() == expected[~is_nan].tobytes()


def test_a_chain_is_one_submission_with_only_its_ends_on_the_host(backend, monkeypatch):
    finished, finish = [], Runner._finish
    monkeypatch.setattr(Runner, "_finish", lambda runner, job: (finished.append(job), finish(runner, job)))
    links = [PERMUTE, ops.Convert("float16"), ops.Pad([1, 0], [0, 2], 0.5), ops.Roll([0], [1]), ops.Convert("float32")]
    case = Case(ops.Chain(links), "float32", [TensorSpec([3, 5], BACKWARDS)])
    assert "chain" in paths_of(backend, case)
    assert len(set(finished)) == 1  # the later passes submit the same commands
    assert sum(getattr(resident, "_comes_back", False) for resident in finished[0].residents.values()) == 2


def test_a_chain_through_staged_memory_and_an_empty_intermediate(opened, staged):
    links = [ops.Slice([0, 0], [0, 5], [1, 1]), ops.Pad([2, 0], [0, 0], 3), ops.Flip([0])]
    check(opened(VulkanBackend("simple", validate=True)), Case(ops.Chain(links), "int4", [TensorSpec([3, 5])]))


def test_a_chains_intermediates_must_fit(backend):
    def through(rows):
        return Case(ops.Chain([ops.Expand([rows, 1 << 10]), ops.Select(0, 0)]), "int8", [TensorSpec([1, 1 << 10])])

    assert backend.fits(through(8))
    assert not backend.fits(through(backend._limits.buffer_bytes // (1 << 10) + 1))


def test_fits_counts_each_tensor_in_its_own_dtype(backend):
    count = backend._limits.buffer_bytes // 8
    assert backend.fits(Case(ops.Convert("float32"), "float16", [TensorSpec([count])]))
    assert not backend.fits(Case(ops.Convert("float64"), "float16", [TensorSpec([count])]))


def test_one_tensor_given_twice(backend):
    check(backend, Case(ops.Concat(1), "float32", [TensorSpec([3, 5]), TensorSpec([3, 5], same_as=0)]))


@pytest.mark.parametrize(
    ("dtype", "start", "path"),
    [("int8", 41, "in_place"), ("int8", 40, "through_temporary"), ("int4", 41, "through_temporary")],
)
def test_a_copy_within_one_tensor(backend, dtype, start, path):
    for source, target in permutations([(0, 2), (1, start)]):
        op = ops.CopyOffset([2, 39], source, target, [3, 90])
        paths = paths_of(backend, Case(op, dtype, [TensorSpec([3, 90])], output_same_as=0))
        assert path in paths
        assert not {"in_place", "shifted_rows"} <= paths  # it reads past its rows


def test_a_subclass_inherits_every_row_but_no_promise_to_refuse(opened, backends):
    class Mine(VulkanBackend):
        pass

    ours, theirs = (
        [replace(row, where=None) for row in one.capabilities] for one in (backends["tuned"], opened(Mine()))
    )
    assert theirs == [replace(row, refuses=False, bad_indices=None) for row in ours] != ours
