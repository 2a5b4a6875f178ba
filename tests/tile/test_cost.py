"""The cost model and `conformance cost`."""

import json
import statistics
from dataclasses import asdict, replace
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.tile_cost.compare import winners
from benchmarks.tile_cost.others import BY_CORES, read_shards
from benchmarks.tile_cost.permutes import load_permutes
from benchmarks.tile_cost.reports import load_streams
from tensor_conformance import Case, TensorSpec, ops
from tensor_conformance._front.cli import main
from tensor_conformance.backends.tile import (
    BLACKHOLE,
    WORMHOLE,
    CircularBuffer,
    Device,
    Kernel,
    Program,
    SanitizerError,
    Scratch,
    TileBackend,
    estimate,
    split_work,
)
from tensor_conformance.backends.tile._cost.floorplan import floorplan_of, route
from tensor_conformance.layouts import RowMajor, Tiled
from tensor_conformance.testing import check

SVG = "{http://www.w3.org/2000/svg}"


def permute(shape, dims):
    return Case(ops.Permute(dims, 0), "bfloat16", [TensorSpec(shape, Tiled())])


def duration(case, **options):
    return sum(program.duration_ns for program in TileBackend(**options).cost(case))


def assert_close(simulated, median, worst):
    errors = [abs(ns / run.ns - 1) for run, ns in simulated.items()]
    assert statistics.median(errors) <= median
    assert max(errors) <= worst
    assert [pair for pair, is_right in winners(simulated).items() if not is_right] == []


def is_quick_permute(run):
    if run.shape[0] == 96:  # one whose reads pile onto one bank
        return (run.dims, run.variant) == ((3, 1, 2, 0), "generic")
    return run.ns < 500_000 or run.dims == (2, 3, 0, 1)


@pytest.mark.slow
def test_the_model_matches_the_measured_permutes():
    """benchmarks/tile_cost does all of them, and all of the reports."""
    runs = list(filter(is_quick_permute, load_permutes()))
    costs = {program: estimate(program) for program in {program for run in runs for program in run.programs()}}
    assert len(runs) == 51
    assert_close({run: sum(costs[program].duration_ns for program in run.programs()) for run in runs}, 0.06, 0.161)


def is_quick_or_telling(run):
    if run.cores == 130:  # where the traffic is between cores, and where it is held up by DRAM alone
        return run.nocs == "usual" and (run.memory == "l1>l1" or run.tiles == 16384)
    if run.report == "dram_saturation":
        return run.cores >= 4
    return run.tiles <= 256 or (run.passes == 2 and run.block == 16 and run.cores == 8)


@pytest.mark.slow
def test_the_model_matches_the_example_reports():
    runs = list(filter(is_quick_or_telling, load_streams()))
    assert len(runs) > 60
    assert_close({run: estimate(*run.programs()).duration_ns for run in runs}, 0.1, 0.3)


def test_the_rebuilt_kernels_are_correct_programs():
    """Or their prices would be of traffic that the device refuses."""
    for run in {(run.op, run.nocs): run for run in load_streams()}.values():
        device = Device(run.chip)
        (program,) = replace(run, tiles=150, passes=1, block=4).programs(device)
        device.run(program)


@pytest.mark.parametrize(
    ("noc", "hops"),
    [(0, ["8-10 to 9-10", "9-10 to 0-10", "0-10 to 0-11", "0-11 to 0-0"]), (1, ["8-10 to 8-9", "8-9 to 7-9"])],
)
def test_routes_keep_to_their_directions_and_wrap_round(noc, hops):
    floorplan = floorplan_of(WORMHOLE)
    links = route(floorplan, noc, (8, 10), (7, 9) if noc else (0, 0))
    assert [floorplan.link_name(link) for link in links[1:-1]] == [f"the NoC {noc} link from router {h}" for h in hops]


def test_a_column_of_cores_is_limited_by_its_links():
    runs = {run.placement: run for run in load_streams() if run.report == "dram_saturation" and run.cores == 8}
    column, row = (estimate(*replace(runs[name], tiles=512).programs()) for name in ("column", "row"))
    assert column.bottleneck.startswith("the NoC 1 link from router 1-")
    assert row.bottleneck.startswith("DRAM bank")


def reading(chip=WORMHOLE, size=2048, memory="dram", *, one_by_one=False):
    """A program whose kernel has nothing but a placement to tell its chip by."""
    tensor = Device(chip).allocate("rows", (100, size), "uint8", RowMajor(memory)).placement

    async def reader(core):
        for page in range(100) if one_by_one else [np.arange(100)]:
            core.read(tensor.noc_address(0, page), core.scratch("rows") + page * size, size)
        core.read_barrier()

    return Program("read", [3], [Scratch("rows", 100 * size)], reader=Kernel(reader))


def test_a_loop_costs_what_one_call_with_arrays_does():
    assert estimate(reading(one_by_one=True)) == estimate(reading())


def test_only_kernels_that_share_a_noc_pay_for_it():
    async def reader(core, *, nocs):
        core.read(0, core.scratch("work"), 32, noc=nocs[0])
        core.write(core.scratch("work"), 0, 32, noc=nocs[1])

    def issue_time(*nocs):
        price = estimate(Program("both", [0], [Scratch("work", 32)], reader=Kernel(reader, nocs=nocs)))
        return price.busy["the reader of core (0,0)"] * price.duration_ns

    assert issue_time(None, None) == pytest.approx(issue_time(1, 1))
    assert issue_time(0, 1) > 1.2 * issue_time(0, 0)


def test_a_program_without_work_costs_nothing():
    for program in Program("no cores", [], []), Program("no kernels", [0], []):
        assert (estimate(program).duration_ns, estimate(program).bottleneck) == (0, "nothing")


def test_the_chip_is_taken_from_the_program():
    async def idle(core, **arguments):
        pass

    device = Device(BLACKHOLE)
    buffer = device.allocate("rows", (1, 64), "uint8", RowMajor())
    by_address, by_run, unknown = (Program("idle", [0], [], reader=Kernel(idle)) for _ in range(3))
    by_address.set_args([0], source=buffer.address)
    device.run(by_run)
    by_argument = Program("idle", [0], [], reader=Kernel(idle, tensor=buffer.placement))
    assert {estimate(program).chip for program in (by_address, by_run, by_argument, reading(BLACKHOLE))} == {BLACKHOLE}
    assert estimate(reading(BLACKHOLE)) == estimate(reading(BLACKHOLE), BLACKHOLE)
    assert "Wormhole is assumed" in estimate(unknown).caveats[0]
    assert estimate(unknown, WORMHOLE).caveats == ()


def test_a_chip_with_other_banks_or_cores_gets_a_caveat_if_it_has_those_addressed():
    price = estimate(reading(), replace(WORMHOLE, grid=(8, 7)))
    assert (price.chip.grid, price.reads) == ((8, 7), 100)
    assert "built for wormhole" in price.caveats[0]
    with pytest.raises(SanitizerError, match="a transfer on blackhole names NoC node 8"):
        estimate(reading(), BLACKHOLE)


def test_a_program_that_does_not_fit_in_l1_gets_a_caveat():
    def caveats(size):
        return " ".join(estimate(Program("roomy", [0], [Scratch("work", size)]), WORMHOLE).caveats)

    assert "cannot run" in caveats(WORMHOLE.l1_bytes) and "cannot run" not in caveats(WORMHOLE.l1_bytes // 2)


def test_bad_arguments_are_named():
    for call in Device, partial(estimate, reading()), partial(split_work, units=8):
        with pytest.raises(TypeError, match="such as WORMHOLE or BLACKHOLE, not 'blackhole'"):
            call("blackhole")
    with pytest.raises(ValueError, match="units must be 0 or more"):
        split_work(WORMHOLE, -3)


def test_a_kernel_may_be_a_partial_or_name_a_variable_that_is_not_assigned():
    async def reader(core, size):
        core.read(0, core.scratch("work"), size or later)

    for kernel in Kernel(partial(reader, size=32)), Kernel(reader, size=32):
        assert estimate(Program("read", [0], [Scratch("work", 32)], reader=kernel)).bytes_read == 32
    later = 0


def test_another_clock_can_be_tried():
    assert estimate(reading(), replace(WORMHOLE, clock_ghz=1.2)).duration_ns < estimate(reading()).duration_ns


@pytest.mark.parametrize(
    ("arguments", "caveats"),
    [
        ({}, []),
        ({"chip": BLACKHOLE}, []),
        ({"chip": BLACKHOLE, "memory": "l1"}, []),
        ({"size": 16}, ["under 32 bytes"]),
        ({"size": 8192}, ["over 4,096 bytes"]),
        ({"chip": BLACKHOLE, "size": 64}, ["under 2,048 bytes"]),
        ({"memory": "l1"}, ["between cores"]),
        ({"chip": replace(WORMHOLE, grid=(20, 3), dram_banks=16)}, ["no chip with these figures"]),
    ],
)
def test_a_price_says_when_it_is_outside_the_calibration(arguments, caveats):
    given = estimate(reading(**arguments)).caveats
    assert len(given) == len(caveats)
    assert all(words in caveat for words, caveat in zip(caveats, given, strict=True))


@pytest.mark.parametrize("cores", [11, 44, 110])
def test_deep_queues_at_links_and_banks_drain_side_by_side(cores):
    assert estimate(read_shards(cores, 2048)).duration_ns == pytest.approx(BY_CORES[cores], rel=0.25)


def test_a_copy_within_l1_stays_off_the_network_and_beats_the_processor():
    def price(by_noc):
        async def reader(core):
            work = core.scratch("work")
            core.read(core.noc_address(work), work + 2048, 2048) if by_noc else core.copy(work, work + 2048, 2048)
            core.read_barrier()

        return estimate(Program("copy", [9], [Scratch("work", 4096)], reader=Kernel(reader)), WORMHOLE)

    assert 4 * price(True).duration_ns < price(False).duration_ns
    assert not [name for name in price(True).busy if "from router" in name or "DRAM" in name]
    assert "own L1" in price(True).caveats[0]
    assert "processor's copies" in price(False).caveats[0]


@pytest.mark.parametrize("lockstep", [None, []])
def test_a_gather_is_priced_by_its_indices_and_leaves_memory_alone(lockstep):
    device = Device()
    table, indices, out = (
        device.allocate(name, shape, "int32", RowMajor())
        for name, shape in [("table", (768, 512)), ("indices", (8, 8)), ("out", (64, 512))]
    )

    async def reader(core):
        work = core.scratch("work")
        core.read(indices.placement.noc_address(indices.address, core.args["row"]), work, 32)
        core.read_barrier()
        wanted = core.load(work, 32).T.copy().view(np.int32).T
        for n, page in enumerate(wanted):
            core.read(table.placement.noc_address(table.address, page), work + 64, 2048)
            core.read_barrier()
            core.write(work + 64, out.placement.noc_address(out.address, core.args["row"] * 8 + n), 2048)
            core.write_barrier()

    def price(step):
        indices.write(np.arange(64, dtype=np.int32) * step)
        cores = range(0, 64, 8)
        program = Program("gather", cores, [Scratch("work", 4096)], reader=Kernel(reader), lockstep=lockstep)
        program.set_args(cores, row=range(8))
        return estimate(program)

    out.write(np.zeros(64 * 512, np.int32))
    spread, piled = price(1), price(12)
    assert (spread.dram_bank_transfers[0], piled.dram_bank_transfers[0]) == (1 + 6 + 6, 1 + 64 + 6)
    assert piled.busy["DRAM bank 0"] > 2 * spread.busy["DRAM bank 0"]
    assert not out.read().any()


def test_loads_need_a_device():
    async def reader(core):
        core.load(core.scratch("work"), 4)

    program = Program("load", [0], [Scratch("work", 16)], reader=Kernel(reader))
    with pytest.raises(ValueError, match="its device is not known"):
        estimate(program)
    Device().run(program)
    assert estimate(program).bottleneck == "the reader of core (0,0)"


def test_a_transfer_to_no_bank_has_no_cost():
    async def reader(core):
        core.read(12 << 32, core.scratch("work"), 32)

    with pytest.raises(SanitizerError, match=r"names NoC node 12 \(there is none\)"):
        estimate(Program("stray", [0], [Scratch("work", 32)], reader=Kernel(reader)))


def test_the_picture_shows_every_load_and_keeps_names_as_text():
    price = replace(estimate(reading(memory="l1")), program="<b>&\x01")
    root = ElementTree.fromstring(price.svg())
    shown = {title.text for title in root.iter(f"{SVG}title")}
    loads = {f"{name}: {share:.0%}" for name, share in price.busy.items() if "tile" not in name}
    assert len(loads) > 100
    assert loads <= shown
    texts = " ".join(text.text for text in root.iter(f"{SVG}text"))
    assert "<b>&" in texts
    assert price.caveats[0] in texts
    assert json.loads(json.dumps(asdict(price)))["chip"]["name"] == "wormhole"


def test_traffic_is_that_of_the_kernels():
    (program,) = TileBackend().cost(permute((1, 1, 128, 128), (2, 3, 0, 1)))
    assert (program.reads, program.writes, program.bytes_written) == (1024, 1_048_576, 32 * 1_048_576)
    assert sum(program.dram_bank_transfers) == program.reads + program.writes
    assert program.bottleneck.startswith("DRAM bank")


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
    assert piled.bytes_read / piled.duration_ns == pytest.approx(22.3, rel=0.05)  # the ISA documentation's GB/s
    assert piled.duration_ns > 5 * spread.duration_ns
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
    result = CliRunner().invoke(main, ["cost", *arguments, str(path), "--svg", str(tmp_path / "cost.svg")])
    report = json.loads(path.read_text())
    assert result.exit_code == 0
    assert report["duration_ns"] == duration(permute((32,) * 4, (0, 2, 3, 1)), variant="recursive")
    assert [program["program"][0] for program in report["programs"]] == ["D", "C"]
    assert f"{report['duration_ns'] / 1000:.1f} us (simulated)" in result.output
    assert report["bottleneck"] in result.output
    assert "the NoC 1 link" in result.output
    picture = " ".join(ElementTree.parse(tmp_path / "cost.svg").getroot().itertext())
    assert all(program["program"] in picture for program in report["programs"])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--op clone --shape 64,64 --layout row_major --output-layout tiled --memory l1", "tilize"),
        ("--op transpose --shape 3,64,64 --dims -1,0 --chip blackhole --dtype uint8", "E: tiled generic"),
        ("--shape 0,4 --dims 1,0 --dtype bool", "there is no work"),
        ("--shape 64,64 --dims 1,0 --chip blackhole", "caveat      no compute kernel was measured on Blackhole"),
        ("--shape 1,1,32,32 --dims 2,3,0,1 --pad-value none", "writes      1,024 transfers"),
    ],
)
def test_options(arguments, expected):
    result = CliRunner().invoke(main, ["cost", *arguments.split()])
    assert result.exit_code == 0
    assert expected in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shape 2,x --dims 1,0", "not a list of integers"),
        ("--shape 2,3", "needs --dims"),
        ("--shape 0,3 --dims 1,0 --svg /dev/null/cost.svg", "cannot write"),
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
    result = CliRunner().invoke(main, ["cost", *arguments.split()])
    assert result.exit_code == 2
    assert message in result.output
