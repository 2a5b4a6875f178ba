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


@dataclass(frozen=True, eq=False)
class Tuning:
    copy: Group
    rows: dict[int, Group]  # by element width
    shortest_shifted_row: dict[int, int]  # elements, by width; in a shorter row too many chunks would be ends
    tiles: dict[tuple[int, int], Group]  # by the side of a cell and element width
    texels: dict[int, Group]  # by element width
    texel_group: tuple[int, int, int] | None  # None: shaped to the box
    long_run: int  # bytes; reads in runs this long need no tile
    tile_aspects: tuple[float, ...]  # to try: the length of a tile's source runs, over that of a square tile's
    warp: int  # groups for tiles come in multiples of this
    order: str = "neighbours"
    run_cost: tuple[float, float, float] = (32, 48, 0.3)
    align: int = 32
    texel_x: int = 256
    texel_y: int = 8

    def slot_step(self, group: Group) -> int:
        return 2 * group.work if self.warp == group.size else group.work // 16


# Measured on an NVIDIA H100.
GPU = Tuning(
    copy=Group(256, 1),
    rows={1: Group(256, 8), 2: Group(256, 8), 4: Group(256, 4), 8: Group(256, 2), 16: Group(256, 1)},
    shortest_shifted_row={1: 32, 2: 32, 4: 64, 8: 64},
    tiles={
        (1, 1): Group(256, 8),
        (1, 2): Group(256, 8),
        (1, 4): Group(256, 8),
        (1, 8): Group(128, 4),
        (1, 16): Group(128, 2),
        (4, 1): Group(288, 1),
        (4, 2): Group(192, 1),
        (4, 4): Group(96, 1),
    },
    texels={1: Group(256, 4), 2: Group(256, 2), 4: Group(256, 2)},
    texel_group=None,
    long_run=512,
    warp=32,
    tile_aspects=(1, 0.7, 1.4, 0.5, 2, 0.35, 3),
)

# On a CPU small groups are the cheapest to compile and to launch. They also let small cases span many groups and tiles.
_SMALL = Group(16, 2)
CPU = Tuning(
    copy=_SMALL,
    rows=dict.fromkeys(GPU.rows, _SMALL),
    shortest_shifted_row={1: 16, 2: 8, 4: 16, 8: 16},
    tiles=dict.fromkeys(GPU.tiles, _SMALL),
    texels=dict.fromkeys(GPU.texels, _SMALL),
    texel_group=(4, 2, 2),
    long_run=64,
    warp=16,
    tile_aspects=(1,),
)


def tuning_for(limits: Limits) -> Tuning:
    """Devices near Vulkan's minimum limits get the small groups too."""
    roomy = min(limits.invocations, limits.local_size[0]) >= 512 and limits.shared_bytes >= 32 << 10
    tuning = GPU if roomy and not limits.is_cpu else CPU
    return tuning if 1 in limits.element_widths else replace(tuning, shortest_shifted_row={})
