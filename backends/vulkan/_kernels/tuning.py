"""The numbers that the tuned kernels are shaped by."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tensor_conformance.backends.vulkan._limits import Limits


class Group(NamedTuple):
    size: int
    per_invocation: int

    @property
    def work(self) -> int:
        return self.size * self.per_invocation


class Ragged(NamedTuple):
    """The tuning of `ragged_tiles.comp`. Lengths are in bytes."""

    group: Group  # its work is in chunks
    shared_bytes: int
    run_bytes: tuple[int, ...]  # to try; a word for each invocation at most
    sector: int  # the least that memory moves
    partial_sector: float  # a run that starts inside one costs as much as this many more bytes
    skews: tuple[int, ...]  # to try
    run_step: int  # the room for runs is a multiple of this, since each size is a pipeline
    tiles: dict[int, int]  # that a group takes in turn, by element width
    spacing: int  # between their numbers
    shortest: int  # of what is contiguous on each side
    least_bytes: int  # of a move; a smaller one would not fill a tile
    widths: tuple[int, ...] = (1, 2, 4)  # wider elements gain nothing


@dataclass(frozen=True, eq=False)
class Tuning:
    """Dictionaries are by element width in bytes."""

    copy: Group
    rows: dict[int, Group]
    shortest_shifted_row: dict[int, int]  # in elements; in a shorter row too many chunks would be ends
    long_run: int  # in bytes; reads in runs this long need no tile
    tiles: dict[tuple[int, int], Group]  # the largest, by the side of a cell too
    warp: int  # a tile's group is a multiple of this
    slot_step: int  # and its shared memory of this
    tile_aspects: tuple[float, ...]  # to try: the length of a tile's reads, over that of a square tile's
    tile_alignments: tuple[int, ...]  # to try, in bytes
    ragged: Ragged
    texels: dict[int, Group]
    texel_group: tuple[int, int, int] | None  # None: shaped to the box
    skips_dims: bool  # whether `gather.glsl` branches round the dims that a tensor lacks; for both variants


# Measured on an NVIDIA H100.
GPU = Tuning(
    copy=Group(256, 1),
    rows={1: Group(256, 8), 2: Group(128, 8), 4: Group(64, 8), 8: Group(256, 2), 16: Group(256, 1)},
    shortest_shifted_row={1: 192, 2: 160, 4: 512, 8: 512},
    long_run=256,
    tiles={
        (1, 1): Group(256, 8),
        (1, 2): Group(256, 8),
        (1, 4): Group(256, 8),
        (1, 8): Group(256, 4),
        (1, 16): Group(128, 2),
        (4, 1): Group(288, 2),
        (4, 2): Group(288, 1),
    },
    warp=32,
    slot_step=64,
    tile_aspects=(1, 0.7, 1.4, 0.5, 2, 0.35, 3),
    tile_alignments=(32, 128),
    ragged=Ragged(
        group=Group(512, 4),
        shared_bytes=32 << 10,  # more is no faster
        run_bytes=(128, 192, 256, 384, 512, 768, 1024),
        sector=32,
        partial_sector=16,
        skews=(0, 7, 8, 6),
        run_step=32,
        tiles={1: 4, 2: 2, 4: 2},
        spacing=132,  # its processors
        shortest=32,
        least_bytes=16 << 10,
    ),
    texels={1: Group(128, 4), 2: Group(128, 2), 4: Group(128, 2)},
    texel_group=None,
    skips_dims=True,
)

# On a CPU small groups are the cheapest to compile and to launch, and each further shape of group costs a compilation.
# They also let small cases span many groups and tiles.
_SMALL = Group(16, 2)
CPU = Tuning(
    copy=_SMALL,
    rows=dict.fromkeys(GPU.rows, _SMALL),
    shortest_shifted_row={1: 16, 2: 8, 4: 16, 8: 16},
    long_run=64,
    tiles=dict.fromkeys(GPU.tiles, _SMALL),
    warp=_SMALL.size,
    slot_step=2 * _SMALL.work,
    tile_aspects=(1,),
    tile_alignments=(8,),
    ragged=Ragged(
        group=Group(_SMALL.size, 3),
        shared_bytes=1280,
        run_bytes=(32, 64),
        sector=16,
        partial_sector=7.8,  # small cases then end their runs in every way
        skews=(7,),
        run_step=32,
        tiles={1: 2, 2: 2, 4: 2},
        spacing=3,
        shortest=8,
        least_bytes=256,
    ),
    texels=dict.fromkeys(GPU.texels, _SMALL),
    texel_group=(4, 2, 2),
    skips_dims=False,
)


def tuning_for(limits: Limits) -> Tuning:
    """Devices near Vulkan's minimum limits get the small groups too."""
    largest = GPU.ragged
    invocations = min(limits.invocations, limits.local_size[0])
    roomy = invocations >= largest.group.size and limits.shared_bytes >= largest.shared_bytes
    tuning = GPU if roomy and not limits.is_cpu else CPU
    return tuning if 1 in limits.element_widths else replace(tuning, shortest_shifted_row={})
