"""Program selection, capabilities and the corners of the `tile` backend."""

import itertools
import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from tensor_conformance import Case, TensorSpec, Unsupported, ops
from tensor_conformance.backends.tile import TileBackend
from tensor_conformance.layouts import RowMajor, Shard, Tiled
from tensor_conformance.testing import check

LAYOUTS = [RowMajor(), Tiled()]


def permute(shape, dims, layout=None, dtype="bfloat16", pad_value=None, output=None):
    return Case(ops.Permute(dims, pad_value), dtype, [TensorSpec(shape, layout or Tiled())], output)


def programs(case, **options):
    return [cost.program.partition(":")[0] for cost in TileBackend(**options).cost(case)]


@pytest.mark.parametrize(
    ("layout", "dims", "program"),
    [
        (RowMajor(), (2, 1, 0, 3), "A"),
        (RowMajor(), (0, 1, 3, 2), "B"),
        (Tiled(), (1, 0, 2, 3), "C"),
        (Tiled(), (1, 0, 3, 2), "C"),
        (Tiled(), (0, 2, 1, 3), "D"),
        (Tiled(), (0, 3, 1, 2), "D"),
        (Tiled(), (0, 2, 3, 1), "E"),
        (Tiled(), (2, 3, 0, 1), "E"),
    ],
)
def test_program_selection(layout, dims, program):
    assert programs(permute((2, 3, 4, 5), dims, layout)) == [program]


def test_recursive_variant_chains_transposes():
    assert programs(permute((2, 3, 4, 5), (2, 3, 0, 1)), variant="recursive") == ["D", "C", "C", "D"]
    assert programs(permute((2,) * 5, (4, 3, 2, 1, 0)), variant="recursive") == ["untilize", "B", "tilize"]


@pytest.mark.parametrize("variant", ["generic", "recursive"])
def test_every_permutation_of_four_dims_fills_all_padding(variant):
    backend = TileBackend(variant=variant)
    for dims in itertools.permutations(range(4)):
        check(backend, permute((2, 3, 33, 17), dims, dtype="float32", pad_value=1.5))


@pytest.mark.parametrize("pad_value", [-0.0, float("nan"), 2.0**-133])
def test_pad_values_that_compute_would_change_stay_exact(pad_value):
    backend = TileBackend()
    case = permute((5, 2, 3), (1, 2, 0), pad_value=pad_value)
    run, tiles = backend.run, []

    def spy(op, inputs, outputs):
        run(op, inputs, outputs)
        tiles.append(outputs[0].storage[:1024].view("uint16").copy())

    backend.run = spy
    check(backend, case)
    column_padding, row_padding = tiles[0][5], tiles[0][1023]
    assert column_padding == row_padding != 0


@pytest.mark.parametrize(
    "case",
    [
        *(permute((2, 3, 17), dims, layout) for layout in LAYOUTS for dims in itertools.permutations(range(3))),
        *(Case(ops.Clone(), "bfloat16", [TensorSpec((9, 17), a)], b) for a in LAYOUTS for b in LAYOUTS),
        Case(ops.Concat(0), "bfloat16", [TensorSpec((9, 17), RowMajor())], Tiled()),
        permute((2, 3, 17), (2, 1, 0), dtype="float16"),
        permute((2, 3, 17), (2, 1, 0), dtype="float32"),
    ],
    ids=str,
)
def test_relaxations_are_declared_exactly_where_they_are_needed(case):
    backend = TileBackend()
    relaxed = any(row.relax for row in backend.capabilities if row.admits(case))
    check(backend, case)
    backend.capabilities = [replace(row, relax=()) for row in backend.capabilities]
    if relaxed:
        with pytest.raises(AssertionError, match="wrong_value"):
            check(backend, case)
    else:
        check(backend, case)


@pytest.mark.parametrize(
    ("op", "output"),
    [
        (ops.Clone(), RowMajor()),
        (ops.Permute((1, 0, 2)), RowMajor()),
        (ops.Slice((0, 0, 1), (1, 2, None), (1, 1, 1)), RowMajor()),
        (ops.Slice((0, 0, None), (1, 2, None), (1, 1, -70_001)), Tiled()),
    ],
)
def test_rows_longer_than_l1(op, output):
    check(TileBackend(), Case(op, "float32", [TensorSpec((1, 2, 400_001), RowMajor())], output))


def test_a_huge_step():
    check(
        TileBackend(), Case(ops.Slice((1, 2), (None, None), (2**62, -(2**62))), "bool", [TensorSpec((3, 5), Tiled())])
    )


def test_earlier_tensors_make_way_in_l1():
    backend = TileBackend()
    layout = Tiled("l1", Shard("height", (1, 1)))
    for tiles in (100, 20, 130, 60):
        check(backend, Case(ops.Clone(), "float32", [TensorSpec((tiles, 2, 2), layout)]))


def test_programs_fit_beside_the_largest_l1_tensors():
    layout = RowMajor("l1", Shard("width", (8, 7)))
    case = Case(ops.Slice((0, 1), (None, None), (1, -1)), "float32", [TensorSpec((64, 7000), layout)])
    for chip in ("wormhole", "blackhole"):
        check(TileBackend(chip=chip), case, permute((1, 280_000), (0, 1), RowMajor("l1"), "float32", output=RowMajor()))


@pytest.mark.parametrize("layout", [RowMajor("l1"), RowMajor("l1", Shard("height", (9, 1)))])
def test_what_does_not_fit_is_unsupported(layout):
    shape = (1, 400_000) if layout.shard is None else (9, 4)
    with pytest.raises(Unsupported):
        check(TileBackend(), Case(ops.Clone(), "float32", [TensorSpec(shape, layout)]))


@pytest.mark.parametrize("options", [{"chip": "grayskull"}, {"chip": [1]}, {"variant": "old"}, {"seed": "x"}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        TileBackend(**options)


def test_the_example(capsys):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "tile_kernel.py", run_name="__main__")
    assert "The busiest part is DRAM bank" in capsys.readouterr().out
    check(example["MyTranspose"](), Case(ops.Transpose(1, 2), "float32", [TensorSpec((12, 40, 70), Tiled())]))
