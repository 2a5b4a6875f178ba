"""The kernels of three of tt-metal's example reports, rebuilt from their descriptions.

reports.csv holds their durations, from report.md in double_buffer, dram_saturation and noc_placement under
ttnn/ttnn/operations/examples/ in tenstorrent/tt-metal (Tenstorrent, Apache-2.0). Where a report gives only a rate or a
ratio, the duration is worked out from that. Left out are repeats, the `dynamic` controls (the same program in another
firmware mode), and seven of the nine partial column swaps, whose gains are like those of the two that are kept.

All of them stream tiles in blocks, with one barrier a block. The columns are:

    op         read, write, copy, or relu: a copy through the compute kernel
    passes     how often each core goes over its share of the tiles
    placement  which cores have work: row by row, column by column, or along the diagonal
    depth      the blocks that a circular buffer holds
    nocs       usual; swapped, on all columns of cores or on those listed; split N: every Nth write goes over NoC 0
"""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from tensor_conformance.backends.tile import (
    BLACKHOLE,
    WORMHOLE,
    Chip,
    CircularBuffer,
    Core,
    Device,
    Kernel,
    Placement,
    Program,
    split_work,
)
from tensor_conformance.layouts import RowMajor

BOARDS = {"wormhole": WORMHOLE, "blackhole": BLACKHOLE, "blackhole 12x10": replace(BLACKHOLE, grid=(12, 10))}
TILE_ELEMENTS = 1024


@dataclass(frozen=True)
class Stream:
    report: str
    board: str
    op: str
    memory: str
    tiles: int
    tile_bytes: int
    passes: int
    cores: int
    placement: str
    block: int
    depth: int
    nocs: str
    ns: int

    clear_ratio = 1.15  # from which one design counts as the winner

    def __str__(self) -> str:
        return (
            f"{self.board}, {self.op} {self.memory}, {self.passes} x {self.tiles} tiles of {self.tile_bytes} B: "
            f"{self.cores} by {self.placement}, {self.depth} blocks of {self.block}, {self.nocs}"
        )

    @property
    def chip(self) -> Chip:
        return BOARDS[self.board]

    @property
    def task(self) -> tuple[object, ...]:
        """Streams that agree on this are designs for the same job."""
        return self.report, self.board, self.op, self.memory, self.tiles, self.tile_bytes, self.passes

    def programs(self, device: Device | None = None) -> list[Program]:
        device = device or Device(self.chip)
        # A tile is a row here, so that the 1,088 bytes of a bfloat8_b tile can be a page too.
        source, target = (
            device.allocate(memory, (self.tiles, self.tile_bytes), "uint8", RowMajor(memory))
            for memory in self.memory.split(">")
        )
        rings = ["in", "out"] if self.op == "relu" else ["in"]
        kernels = {
            "reader": Kernel(reader, stream=self, tensor=source.placement) if self.op != "write" else None,
            "compute": Kernel(compute, stream=self) if self.op == "relu" else None,
            "writer": Kernel(writer, stream=self, tensor=target.placement, ring=rings[-1])
            if self.op != "read"
            else None,
        }
        work = split_work(device.chip, self.tiles, row_wise=self.placement == "row", max_cores=self.cores)
        height = device.chip.grid[1]
        cores = [n * height + n for n in range(self.cores)] if self.placement == "diagonal" else work.cores
        buffers = [CircularBuffer(name, self.depth * self.block, self.tile_bytes) for name in rings]
        program = Program(str(self), cores, buffers, **kernels, lockstep=["count"])
        program.set_args(cores, start=work.start, count=work.count, source=source.address, target=target.address)
        program.set_args(cores, read_noc=[int(self._is_swapped(core // height)) for core in cores])
        return [program]

    def _is_swapped(self, column: int) -> bool:
        kind, *columns = self.nocs.split()
        return kind == "swapped" and (not columns or str(column) in columns)


def load_streams() -> list[Stream]:
    with Path(__file__).with_name("reports.csv").open() as file:
        return [Stream(*(field.type(row[field.name]) for field in fields(Stream))) for row in csv.DictReader(file)]


def blocks(core: Core, stream: Stream) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each block's pages, counted from the core's first, and their offsets in the circular buffer."""
    for _ in range(stream.passes):
        for first in range(0, core.args["count"], stream.block):
            slots = np.arange(min(stream.block, core.args["count"] - first))[:, None]
            yield first + slots, slots * stream.tile_bytes


async def reader(core: Core, *, stream: Stream, tensor: Placement) -> None:
    for pages, offsets in blocks(core, stream):
        source = tensor.noc_address(core.args["source"], core.args["start"] + pages)
        core.read(source, await core.reserve("in", len(pages)) + offsets, stream.tile_bytes, noc=core.args["read_noc"])
        core.read_barrier()
        if stream.op != "read":
            core.push("in", len(pages))


async def compute(core: Core, *, stream: Stream) -> None:
    """The device has no relu. A transpose stands for it: one tile is unpacked, worked on and packed."""
    dtype = np.dtype(f"u{stream.tile_bytes // TILE_ELEMENTS}")
    for _ in range(stream.passes * core.args["count"]):
        core.transpose(await core.wait("in"), await core.reserve("out"), dtype, dest32=True)
        core.pop("in")
        core.push("out")


async def writer(core: Core, *, stream: Stream, tensor: Placement, ring: str) -> None:
    kind, *numbers = stream.nocs.split()
    acquire = core.reserve if stream.op == "write" else core.wait
    for pages, offsets in blocks(core, stream):
        noc = (pages + 1) % int(numbers[0]) != 0 if kind == "split" else 1 - core.args["read_noc"]
        target = tensor.noc_address(core.args["target"], core.args["start"] + pages)
        core.write(await acquire(ring, len(pages)) + offsets, target, stream.tile_bytes, noc=noc)
        core.write_barrier()
        if stream.op != "write":
            core.pop(ring, len(pages))
