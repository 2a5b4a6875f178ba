"""Programs that follow the manual of 74ff3a0 keep working. test_exec.py has the one in C."""

import json
import runpy
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings

from tensor_conformance import Case, TensorSpec, layouts, ops, strategies
from tensor_conformance._front.cli import main
from tensor_conformance.backends import tile
from tensor_conformance.testing import check

PROGRAMS = Path(__file__).with_name("74ff3a0") / "programs"
SUITE = """
    from kernels import Raw
    from tensor_conformance.testing import ConformanceSuite

    class TestRaw(ConformanceSuite):
        backend = Raw
        options = {"unroll": 4}
        optional = True
"""


@cache
def program(file):
    return runpy.run_path(str(PROGRAMS / file))


@pytest.mark.parametrize(
    "name",
    [
        *(f"kernels.py:{name}" for name in ("Mine", "Embedding", "Chains", "Compiler", "Native", "NativeInMemory")),
        *("devices.py:MyPermute", "devices.py:MyCopy"),
    ],
)
def test_a_backend_passes_in_a_test_of_ones_own(name):
    file, name = name.split(":")
    backend, ran = program(file)[name](), []
    backend.setup()

    @settings(max_examples=10)
    @given(strategies.cases(backend.capabilities, op=backend.capabilities[0].ops[-1]))
    def passes(case):
        check(backend, case)
        ran.append(case)

    passes()
    backend.teardown()
    assert any(np.prod(case.outputs[0].shape) > 1 for case in ran)


@pytest.mark.parametrize(
    ("op", "paths"),
    [("place", {"a boundary of its own", "of 3", "of 6"}), ("stack", {"front", "back"}), ("put_rows", set())],
)
def test_the_hooks_of_ops_and_layouts_steer_their_cases(op, paths):
    backend, reached = program("own.py")["Own"](), set()
    backend.reached = reached.add
    small = [case for case in strategies.boundaries(backend.capabilities, op=op) if np.prod(case.inputs[0].shape) < 99]
    for case in small[:: len(small) // 30 + 1] + [case for case in small if getattr(case.op, "gap", 0) == 41][:1]:
        check(backend, case)

    @settings(max_examples=4)
    @given(strategies.sequences(backend.capabilities, op=op))
    def passes(steps):
        check(backend, *steps)

    passes()
    assert small and reached == paths


def test_a_test_class_conforms(project):
    shutil.copy(PROGRAMS / "kernels.py", project.folder)
    project.write("test_raw.py", SUITE)
    finished = project.pytest("--conformance-profile", "quick", "--conformance-layout", "strided", "-v")
    assert finished.status == 0, finished.output
    assert "test_raw.py::TestRaw::test_conforms[clone-strided-search] PASSED" in finished.output
    assert (finished.backend["name"], finished.backend["device"]) == ("raw", "2 queues, unrolled 4 times")
    assert [path["path"] for path in finished.backend["paths"]] == ["strided"]


def test_a_case_is_shown_and_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = {"shape": [2, 4], "layout": {"kind": "rows"}}
    case = {"op": {"name": "place", "dim": 1, "gap": 3}, "dtype": "int16", "inputs": [source]}
    arguments = ["show", "--backend", f"{PROGRAMS}/own.py:Own", "--case", json.dumps(case), "--npz", "case.npz"]
    shown = CliRunner().invoke(main, arguments).output
    assert all(words in shown for words in ("out[3:] = x, along dim 1", "leaves_a_gap=true", "destination_offset=3")), (
        shown
    )
    with np.load("case.npz") as arrays:
        x, before, after = (arrays[f"step0_call1_{name}"] for name in ("in0", "out", "out_expected"))
        assert np.array_equal(after, np.hstack([before[:, :3], x]))
        assert np.array_equal(arrays["step0_call1_in0_storage"].reshape(2, 6)[:, :4], x)


def test_a_tile_program_is_priced():
    device = tile.Device(replace(tile.BLACKHOLE, grid=(12, 10)), seed=1)
    source, target = (device.allocate(name, (100, 7), "int32", layouts.RowMajor()) for name in ("source", "target"))
    place = source.placement
    assert (place.pages, place.page_bytes, place.page_stride, place.read_alignment) == (100, 28, 64, 64)
    assert (place.shape, place.dtype, place.layout, np.prod(place.page_grid)) == (
        (100, 7),
        "int32",
        layouts.RowMajor(),
        100,
    )
    cost = tile.estimate(program("devices.py")["Copy"]().create(source, target))
    assert (cost.program, cost.cores, cost.reads, cost.writes) == ("copy", 100, 100, 100)
    assert (cost.bytes_read, cost.bytes_written, sum(cost.dram_bank_transfers)) == (2800, 2800, 200)
    assert cost.chip and cost.duration_ns > 0 and cost.caveats and cost.busy[cost.bottleneck] == cost.utilization
    case = Case(ops.Permute((1, 0)), "int32", [TensorSpec((40, 70), layouts.Tiled())])
    assert all("<svg" in cost.svg() for cost in tile.TileBackend().cost(case))
