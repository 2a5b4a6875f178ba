"""Seeded random cases through the suite's own check, for every op, layout pair, chip and variant."""

import random

import pytest

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance.backends.tile import TileBackend
from tensor_conformance.layouts import RowMajor, Shard, Tiled
from tensor_conformance.testing import check

DTYPES = ["uint8", "int8", "int16", "bfloat16", "float16", "float32", "int32", "uint32"]
EXTENTS = [1, 2, 3, 5, 15, 16, 17, 31, 32, 33, 47, 65, 130, 257]


def draw_shape(rng):
    rank = rng.choice([1, 2, 3, 3, 4, 4, 4, 5, 6, 8])
    shape = [rng.choice([1, 1, 2, 3]) if rank < 6 else rng.choice([1, 1, 2]) for _ in range(rank)]
    first, second = rng.randrange(rank), rng.randrange(rank)
    shape[first] = rng.choice(EXTENTS[:-2])
    shape[second] = rng.choice(EXTENTS if shape[first] < 6 else EXTENTS[:-4])
    if rng.random() < 0.03:
        shape[first] = 0
    return shape


def draw_layout(rng):
    kind = rng.choice([RowMajor, Tiled])
    if rng.random() < 0.7:
        return kind(rng.choice(["dram", "dram", "l1"]))
    grid = (rng.randint(1, 8), rng.randint(1, 7))
    return kind("l1", Shard(rng.choice(["height", "width", "block"]), grid, rng.choice(["row_major", "col_major"])))


def draw_op(rng, name, shape):
    """The op and its input shapes."""
    rank = len(shape)
    dim = rng.randrange(-rank, rank)
    if name == "permute":
        return ops.Permute(rng.sample(range(rank), rank), rng.choice([None, 7])), [shape]
    if name == "transpose":
        return ops.Transpose(dim, rng.randrange(rank)), [shape]
    if name == "slice":
        steps = [rng.choice([1, 1, 1, 2, 3, 17, -1, -2]) for _ in shape]
        starts = [
            rng.choice([None, rng.randint(0, n // 2) * (1 if s > 0 else -1)]) for n, s in zip(shape, steps, strict=True)
        ]
        return ops.Slice(starts, [None] * rank, steps), [shape]
    if name == "split":
        cuts = sorted([0, shape[dim], *(rng.randint(0, shape[dim]) for _ in range(2))])
        return ops.Split(dim, [cuts[n + 1] - cuts[n] for n in range(3)]), [shape]
    if name == "concat":
        shapes = [list(shape) for _ in range(rng.randint(1, 3))]
        for other in shapes[1:]:
            other[dim] = rng.randint(0, shape[dim] + 1)
        return ops.Concat(dim), shapes
    if name == "copy_offset":
        extent = [rng.randint(min(n, 1), n) for n in shape]
        source = [rng.randint(0, n - length) for n, length in zip(shape, extent, strict=True)]
        target = [rng.randint(0, n // 2) for n in shape]
        size = [at + length + rng.randint(0, n // 2) for n, at, length in zip(shape, target, extent, strict=True)]
        return ops.CopyOffset(extent, source, target, size), [shape]
    return ops.Clone(), [shape]


def draw_case(rng, name):
    op, shapes = draw_op(rng, name, draw_shape(rng))
    return Case(op, rng.choice(DTYPES), [TensorSpec(shape, draw_layout(rng)) for shape in shapes], draw_layout(rng))


@pytest.mark.parametrize("chip", ["wormhole", "blackhole"])
@pytest.mark.parametrize(
    ("name", "variant", "count"),
    [
        ("permute", "generic", 120),
        ("permute", "recursive", 50),
        ("transpose", "generic", 20),
        ("clone", "generic", 50),
        ("slice", "generic", 60),
        ("split", "generic", 25),
        ("concat", "generic", 25),
        ("copy_offset", "generic", 50),
    ],
)
def test_random_cases_conform(name, variant, count, chip):
    rng = random.Random(f"{name} {variant} {chip}")
    backend = TileBackend(chip=chip, variant=variant, seed=rng.randrange(100))
    while count:
        case = draw_case(rng, name)
        if any(row.admits(case) for row in backend.capabilities):
            check(backend, case)
            count -= 1
