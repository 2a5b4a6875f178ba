"""Copies a strided box between tensors of any two layouts, at any offsets. It never uses compute.

Slice, split, concat, copy_offset and resharding are all this program. A unit of work is a patch of some rows of the
box by some of its columns. The reader gathers it into plain rows, and the writer scatters those. On both sides a row
breaks into runs that are contiguous in memory: face lines, or the parts that lie in one page.
"""

import math
from dataclasses import dataclass

import numpy as np

from tensor_conformance.backends.tile._device.chip import FACE, L1_ALIGNMENT, TILE, Ints, ceil_div, round_up
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import CircularBuffer, Kernel, Program, Scratch
from tensor_conformance.backends.tile._kernels.addressing import Shape, element_address, unravel, with_rank
from tensor_conformance.backends.tile._kernels.move import Move
from tensor_conformance.backends.tile._kernels.staging import Staging

PATCH_ELEMENTS = 4096


@dataclass(frozen=True)
class Side:
    """The box as it lies in one of the two tensors."""

    tensor: Placement
    starts: Shape
    steps: Shape

    def outer_index(self, box_index: list[Ints]) -> list[Ints]:
        return [start + at * step for start, step, at in zip(self.starts, self.steps, box_index, strict=False)]

    @property
    def run_columns(self) -> int:
        return FACE if self.tensor.tiled else self.tensor.page_columns

    def staging(self, name: str, rows: int, columns: int, alignment: int) -> Staging:
        """Slots for all the runs of some rows of `columns` columns, wherever those start."""
        runs = min(ceil_div(columns - 1, self.run_columns) + 1, ceil_div(self.tensor.shape[-1], self.run_columns))
        return Staging(name, rows, runs, min(columns, self.run_columns) * self.tensor.element_bytes, alignment)

    def runs(self, first: Ints, count: Ints, runs: int) -> tuple[Ints, Ints]:
        """The first column and the length of each run of `count` columns from `first` on. Spare runs are empty."""
        edge = (first // self.run_columns + np.arange(runs)[:, None]) * self.run_columns
        start = np.maximum(edge, first)
        return start, np.maximum(np.minimum(edge + self.run_columns, first + count) - start, 0)


class Patches:
    """How the box is cut into units of work, and how one lies in a page of the circular buffer."""

    def __init__(self, extent: Shape, source: Side, target: Side) -> None:
        element_bytes, stride = source.tensor.element_bytes, abs(source.steps[-1])
        self.extent = extent
        self.box_rows = math.prod(extent[:-1])
        self.rows = min(self.box_rows, TILE)
        self.row = np.arange(self.rows)[:, None, None]
        self.columns = min(extent[-1], max(1, round_up(PATCH_ELEMENTS // self.rows, TILE) // stride))
        self.counts = ceil_div(self.box_rows, self.rows), ceil_div(extent[-1], self.columns)
        # With a step, the reader first loads all the source columns that a patch spans.
        self.span = (self.columns - 1) * stride + 1
        self.span_bytes = round_up(self.span * element_bytes, source.tensor.read_alignment)
        # Rows start at the destination's phase, so that writes seldom need staging.
        self.phase = target.starts[-1] * element_bytes % L1_ALIGNMENT
        self.row_bytes = round_up(self.phase + self.columns * element_bytes, source.tensor.read_alignment)

    def locate(self, unit: Ints) -> tuple[list[Ints], Ints, Ints, Ints]:
        """The outer box index of each row of a patch, which rows exist, the first column, and the number of columns."""
        down, across = unravel(unit, self.counts)
        row, first = down * self.rows + self.row, across * self.columns
        count = np.minimum(self.extent[-1] - first, self.columns)
        return unravel(row, self.extent[:-1]), row < self.box_rows, first, count

    def rows_at(self, page: int) -> Ints:
        return page + self.phase + self.row * self.row_bytes


async def gather_patches(core: Core, *, source: Side, patches: Patches, staging: Staging) -> None:
    element_bytes, step = source.tensor.element_bytes, source.steps[-1]
    for unit in core.units():
        box_index, real, first, count = patches.locate(unit)
        first_column = source.starts[-1] + first * step
        lowest = np.minimum(first_column, first_column + (count - 1) * step)
        column, length = source.runs(lowest, (count - 1) * abs(step) + 1, staging.runs)
        address = element_address(source.tensor, core.args["source"], [*source.outer_index(box_index), column])

        rows = patches.rows_at(await core.reserve("patches"))
        loaded = rows if step == 1 else core.scratch("span") + patches.row * patches.span_bytes
        staging.read(core, address, loaded + (column - lowest) * element_bytes, length * element_bytes, where=real)
        if step != 1:
            pick = np.arange(patches.columns)[:, None]
            picked = loaded + (first_column + pick * step - lowest) * element_bytes
            core.copy(picked, rows + pick * element_bytes, element_bytes, where=real & (pick < count))
        core.push("patches")


async def scatter_patches(core: Core, *, target: Side, patches: Patches, staging: Staging) -> None:
    element_bytes = target.tensor.element_bytes
    for unit in core.units():
        box_index, real, first, count = patches.locate(unit)
        first_column = target.starts[-1] + first
        column, length = target.runs(first_column, count, staging.runs)
        address = element_address(target.tensor, core.args["target"], [*target.outer_index(box_index), column])

        rows = patches.rows_at(await core.wait("patches"))
        staging.write(core, rows + (column - first_column) * element_bytes, address, length * element_bytes, where=real)
        core.pop("patches")


@dataclass(frozen=True)
class BoxCopy(Move):
    """Element i of the box is element `source_starts + i * steps` of the source. Arguments left out are 0 or 1."""

    extent: Shape
    source_starts: Shape = ()
    target_starts: Shape = ()
    steps: Shape = ()

    name = "box copy"

    def build(self, source: Placement, target: Placement) -> Program:
        extent = with_rank(self.extent, 2)
        rank = len(extent)
        reading = Side(source, _from_origin(self.source_starts, rank), with_rank(self.steps, rank))
        writing = Side(target, _from_origin(self.target_starts, rank), (1,) * rank)
        patches = Patches(extent, reading, writing)
        inbound = reading.staging("inbound", patches.rows, patches.span, source.read_alignment)
        outbound = writing.staging("outbound", patches.rows, patches.columns, L1_ALIGNMENT)
        return self.spread(
            source.chip,
            math.prod(patches.counts),
            [
                CircularBuffer("patches", 2, patches.rows * patches.row_bytes),
                Scratch("span", patches.rows * patches.span_bytes),
                inbound.scratch,
                outbound.scratch,
            ],
            reader=Kernel(gather_patches, source=reading, patches=patches, staging=inbound),
            writer=Kernel(scatter_patches, target=writing, patches=patches, staging=outbound),
        )


def _from_origin(starts: Shape, rank: int) -> Shape:
    return (0,) * (rank - len(starts)) + starts
