"""The cost model and `conformance cost`."""

import csv
import json
import statistics
from pathlib import Path

import pytest
from click.testing import CliRunner

from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance._cli.cost import cost
from tensor_conformance.backends.tile import (
    CircularBuffer,
    Device,
    Kernel,
    Program,
    SanitizerError,
    Scratch,
    TileBackend,
    estimate,
)
from tensor_conformance.layouts import Tiled
from tensor_conformance.testing import check

MEASURED = Path(__file__).parents[2] / "benchmarks" / "tile_cost" / "measured.csv"


def permute(shape, dims):
    return Case(ops.Permute(dims, 0), "bfloat16", [TensorSpec(shape, Tiled())])


def duration(case, **options):
    return sum(program.duration_ns for program in TileBackend(**options).cost(case))


def test_the_model_matches_the_measured_durations():
    """All small rows, and the large rows of two permutations. benchmarks/tile_cost/fit.py does them all."""
    errors = []
    for row in csv.DictReader(MEASURED.read_text().splitlines()):
        if row["shape"] == "[96,96,96,96]" and row["permutation"] not in ("[0,2,3,1]", "[3,1,2,0]"):
            continue
        case = permute(json.loads(row["shape"]), json.loads(row["permutation"]))
        old, new = int(row["old_ns"]), int(row["new_ns"])
        model_old, model_new = duration(case, variant="recursive"), duration(case)
        errors += [abs(model_old / old - 1), abs(model_new / new - 1)]
        if max(old, new) > 1.1 * min(old, new):
            assert (model_old < model_new) == (old < new), row
    assert len(errors) == 58
    assert statistics.median(errors) <= 0.1
    assert max(errors) <= 0.3


def test_traffic_is_that_of_the_kernels():
    (program,) = TileBackend().cost(permute((1, 1, 128, 128), (2, 3, 0, 1)))
    assert (program.reads, program.writes, program.bytes_written) == (1024, 1_048_576, 32 * 1_048_576)
    assert sum(program.dram_bank_transfers) == program.reads + program.writes
    assert program.bottleneck.startswith("the writer")


def test_one_bank_is_slower_than_all_of_them():
    def read_pages(stride):
        buffer = Device().allocate("tiles", (12 * 64 * 8, 32, 32), "bfloat16", Tiled())

        async def reader(core):
            for page in core.units():
                core.read(buffer.placement.noc_address(buffer.address, page * stride), core.scratch("tile"), 2048)
                core.read_barrier()

        program = Program("read", range(64), [Scratch("tile", 2048)], reader=Kernel(reader))
        program.set_args(range(64), start=range(0, 512, 8), count=8)
        return estimate(program)

    spread, piled = read_pages(1), read_pages(12)
    assert piled.duration_ns > 8 * spread.duration_ns
    assert piled.bottleneck == "DRAM bank 0"
    assert piled.utilization > 0.95


def test_a_deadlock_has_no_cost():
    async def writer(core):
        await core.wait("ring")

    with pytest.raises(SanitizerError, match=r"deadlock: the writer of core \(0,0\)"):
        estimate(Program("stuck", [0], [CircularBuffer("ring", 1, 16)], writer=Kernel(writer)))


def test_benchmarks_read_the_simulated_clock():
    backend, case, seconds = TileBackend(), permute((3, 40, 50), (2, 1, 0)), []
    run = backend.run

    def run_and_measure(op, inputs, outputs):
        run(op, inputs, outputs)
        seconds[:] = backend.measure(op, inputs, outputs, 2)

    backend.run = run_and_measure
    check(backend, case)
    assert seconds == pytest.approx([duration(case) * 1e-9] * 2)
    assert 150e9 < 2 * 2**22 / backend.measure_copy(2**22, 1)[0] < 288e9


def test_command(tmp_path):
    path = tmp_path / "cost.json"
    arguments = ["--op", "permute", "--shape", "32,32,32,32", "--dims", "0,2,3,1", "--variant", "recursive", "--json"]
    result = CliRunner().invoke(cost, [*arguments, str(path)])
    report = json.loads(path.read_text())
    assert result.exit_code == 0
    assert report["duration_ns"] == duration(permute((32,) * 4, (0, 2, 3, 1)), variant="recursive")
    assert [program["program"][0] for program in report["programs"]] == ["D", "C"]
    assert f"{report['duration_ns'] / 1000:.1f} us (simulated)" in result.output
    assert report["bottleneck"] in result.output


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--op clone --shape 64,64 --layout row_major --output-layout tiled --memory l1", "tilize"),
        ("--op transpose --shape 3,64,64 --dims -1,0 --chip blackhole --dtype uint8", "E: tiled generic"),
        ("--shape 0,4 --dims 1,0 --dtype bool", "there is no work"),
        ("--shape 1,1,32,32 --dims 2,3,0,1 --pad-value none", "writes      1,024 transfers"),
    ],
)
def test_options(arguments, expected):
    result = CliRunner().invoke(cost, arguments.split())
    assert result.exit_code == 0
    assert expected in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shape 2,x --dims 1,0", "not a list of integers"),
        ("--shape 2,3", "needs --dims"),
        ("--shape 2,3 --dims 0,0", "not a permutation"),
        ("--shape 2,3,4 --dims 1,0", "one per dim"),
        ("--shape 2,-3 --dims 1,0", "shape"),
        ("--shape 2,3 --dims 1,0 --dtype float64", "no kernel for"),
        ("--shape 9999,9999 --dims 1,0 --memory l1", "cannot fit"),
        ("--shape 99999,99999,99999 --dims 2,1,0", "DRAM exhausted"),
        ("--shape 9999999999999,9999999999999 --dims 1,0", "DRAM exhausted"),
        ("--shape 3000,3000,1 --dims 1,0,2 --layout row_major", "units of work"),
    ],
)
def test_bad_input_exits_2(arguments, message):
    result = CliRunner().invoke(cost, arguments.split())
    assert result.exit_code == 2
    assert message in result.output
