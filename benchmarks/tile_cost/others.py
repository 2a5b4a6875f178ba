"""Durations that no constant is fitted on. They are no blind test: they led to how the model overlaps its waits.

They are from bank_placement, dram_l1_transaction_size, tile_reorder and width_split, under
ttnn/ttnn/operations/examples/ in tenstorrent/tt-metal (Tenstorrent, Apache-2.0). The kernels are rebuilt from the
descriptions. Where those do not say, circular buffers hold two blocks. width_split's reductions are left out.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from benchmarks.tile_cost.reports import Stream
from tensor_conformance.backends.tile import (
    BLACKHOLE,
    WORMHOLE,
    Chip,
    CircularBuffer,
    Core,
    Device,
    Kernel,
    Program,
    Scratch,
    split_work,
)
from tensor_conformance.layouts import RowMajor, Shard, Tiled

BLACKHOLE_11X10 = replace(BLACKHOLE, grid=(11, 10))

# Each list has the x and y of the core that serves each bank.
ROW_MAJOR = [(n % 8, n // 8) for n in range(12)]
NEAR = [(3, 7), (0, 0), (0, 3), (0, 4), (4, 0), (7, 7), (4, 1), (4, 6), (4, 5), (6, 2), (4, 3), (4, 4)]
PAIRINGS = {"row-major": ROW_MAJOR, "near": NEAR, "shuffled": NEAR[6:] + NEAR[:6]}

# All durations are in nanoseconds.
BANK_PLACEMENT = {  # by the bytes of a page and whether a core keeps to one bank, for each pairing
    (512, True): (31251, 28587, 31633),
    (512, False): (28432, 28977, 28966),
    (2048, True): (72422, 71942, 117605),
    (2048, False): (64382, 97648, 97376),
    (8192, True): (256501, 243386, 557764),
    (8192, False): (281984, 466463, 467095),
}
BY_TRANSFER_BYTES = {64: 361958, 128: 188311, 256: 101512, 512: 55529, 1024: 33416, 2048: 27144}  # on 7 cores
BY_CORES = {8: 31603, 9: 24373, 10: 22839, 11: 22150, 12: 22862, 22: 22332, 44: 21875, 55: 21931, 88: 21899, 110: 22181}
TILE_REORDER = {  # by the output's layout: face by face, and tile by tile
    Tiled(): (71855, 45513),
    Tiled("l1"): (43773, 31317),
    Tiled("l1", Shard("height", (8, 8), "col_major")): (23666, 23515),
}
WIDTH_SPLIT = {  # by tiles: on one core, and on as many as there are tiles or cores
    "wormhole": {
        1: (1817, 1822),
        8: (4292, 1919),
        32: (9613, 2263),
        64: (16655, 2666),
        128: (30885, 4203),
        256: (59261, 7637),
    },
    "blackhole 12x10": {
        1: (1025, 1010),
        2: (1217, 1031),
        8: (2480, 1145),
        32: (6160, 1240),
        64: (11092, 1536),
        128: (20886, 1867),
        256: (40518, 2961),
    },
}


@dataclass(frozen=True)
class Other:
    report: str
    task: str
    design: str
    ns: int
    chip: Chip
    build: Callable[[], Program]

    clear_ratio = Stream.clear_ratio

    def __str__(self) -> str:
        return f"{self.task}: {self.design}"

    def programs(self) -> list[Program]:
        return [self.build()]


def load_others() -> Iterator[Other | Stream]:
    for (size, one_bank), durations in BANK_PLACEMENT.items():
        for (name, cores), ns in zip(PAIRINGS.items(), durations, strict=True):
            design = f"{name} cores, {'one bank' if one_bank else 'all banks'} each"
            build = partial(copy_by_bank, size, cores, one_bank)
            yield Other("bank_placement", f"pages of {size} B", design, ns, WORMHOLE, build)
    sweeps = {(7, size): ns for size, ns in BY_TRANSFER_BYTES.items()} | {(n, 2048): ns for n, ns in BY_CORES.items()}
    for (count, size), ns in sweeps.items():
        design, build = f"{count} cores, {size} B", partial(read_shards, count, size)
        yield Other("dram_l1_transaction_size", "8 MiB into L1", design, ns, BLACKHOLE_11X10, build)
    for layout, durations in TILE_REORDER.items():
        for pieces, ns in zip((4, 1), durations, strict=True):
            build = partial(reorder_tiles, layout, pieces)
            yield Other("tile_reorder", f"into {layout}", f"{pieces} writes a tile", ns, WORMHOLE, build)
    for board, by_tiles in WIDTH_SPLIT.items():
        for tiles, durations in by_tiles.items():
            for cores, ns in zip((1, tiles), durations, strict=True):
                yield Stream("width_split", board, "relu", "dram>dram", tiles, 2048, 1, cores, "row", 8, 2, "usual", ns)


def copy_by_bank(size: int, places: Sequence[tuple[int, int]], one_bank: bool) -> Program:
    device, block, each = Device(), 8, 256
    source, target = (device.allocate(name, (len(places) * each, size), "uint8", RowMajor()) for name in "st")
    slots = np.arange(block)[:, None]

    def blocks(core: Core) -> Iterator[np.ndarray]:
        for first in range(0, each, block):
            number, step = core.args["number"], first + slots
            yield number + step * len(places) if one_bank else number * each + step

    async def reader(core: Core) -> None:
        for pages in blocks(core):
            at = await core.reserve("in", block) + slots * size
            core.read(source.placement.noc_address(source.address, pages), at, size)
            core.read_barrier()
            core.push("in", block)

    async def writer(core: Core) -> None:
        for pages in blocks(core):
            at = await core.wait("in", block) + slots * size
            core.write(at, target.placement.noc_address(target.address, pages), size)
            core.write_barrier()
            core.pop("in", block)

    cores, ring = [x * WORMHOLE.grid[1] + y for x, y in places], CircularBuffer("in", 2 * block, size)
    program = Program("copy", cores, [ring], reader=Kernel(reader), writer=Kernel(writer), lockstep=[])
    program.set_args(cores, number=range(len(cores)))
    return program


def read_shards(cores: int, size: int) -> Program:
    rows, row_bytes = 4096, 2048
    source = Device(BLACKHOLE_11X10).allocate("source", (rows, row_bytes), "uint8", RowMajor())

    async def reader(core: Core) -> None:
        offsets = np.arange(0, core.args["count"] * row_bytes, size)[:, None]
        address = source.placement.noc_address(source.address, core.args["start"] + offsets // row_bytes)
        core.read(address + offsets % row_bytes, core.scratch("shard") + offsets, size)
        core.read_barrier()

    work = split_work(BLACKHOLE_11X10, rows, row_wise=True, max_cores=cores)
    shard = Scratch("shard", int(work.count[0]) * row_bytes)
    program = Program("read", work.cores, [shard], reader=Kernel(reader), lockstep=["count"])
    program.set_args(work.cores, start=work.start, count=work.count)
    return program


def reorder_tiles(layout: Tiled, pieces: int) -> Program:
    """Each core reverses one row of 32 tiles, with a barrier after every transfer."""
    device, across, size = Device(), 32, 2048
    source, target = (device.allocate("tiles", (2048, 1024), "uint16", where) for where in (Tiled(), layout))

    async def reader(core: Core) -> None:
        for column in reversed(range(across)):
            address = source.placement.noc_address(source.address, core.args["start"] + column)
            core.read(address, await core.reserve("in"), size)
            core.read_barrier()
            core.push("in")

    async def writer(core: Core) -> None:
        for page in core.units():
            tile = await core.wait("in")
            for offset in range(0, size, size // pieces):
                core.write(tile + offset, target.placement.noc_address(target.address, page, offset), size // pieces)
                core.write_barrier()
            core.pop("in")

    work, ring = split_work(WORMHOLE, source.placement.pages), CircularBuffer("in", 2, size)
    program = Program("reorder", work.cores, [ring], reader=Kernel(reader), writer=Kernel(writer), lockstep=["count"])
    program.set_args(work.cores, start=work.start, count=work.count)
    return program
