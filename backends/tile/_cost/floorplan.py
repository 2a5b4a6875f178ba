"""Where cores and banks lie on the two networks, and which links a packet takes between them.

The places are those of tt-metal's SoC descriptors, and the routes those of the ISA documentation's RoutingPaths page.
Which rows or columns are fused off differs from card to card; here it is the last ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import TypeAlias

from tensor_conformance.backends.tile._device.chip import BLACKHOLE, WORMHOLE, Chip

Router: TypeAlias = tuple[int, int]  # x and y, as NoC 0 counts them
NOCS = (0, 1)
_CACHED_ROUTES = 2**16  # more than Blackhole has between all its cores and banks
_CACHED_CHIPS = 8


class Port(IntEnum):
    """The four links that belong to a router."""

    X = 0  # to the next router in its row
    Y = 1  # to the next router in its column
    IN = 2  # from its core or bank
    OUT = 3  # to its core or bank


@dataclass(frozen=True, eq=False)
class Floorplan:
    width: int
    height: int
    columns: Sequence[int]  # the x of each column of cores
    rows: Sequence[int]
    banks: tuple[Sequence[Router], Sequence[Router]]  # for each NoC, the router at which it reaches each bank

    @property
    def links(self) -> int:
        return len(NOCS) * self.height * self.width * len(Port)

    def link(self, noc: int, router: Router, port: Port) -> int:
        return ((noc * self.height + router[1]) * self.width + router[0]) * len(Port) + port

    def link_name(self, link: int) -> str:
        router, port = divmod(link, len(Port))
        row, x = divmod(router, self.width)
        noc, y = divmod(row, self.height)
        step = -1 if noc else 1
        ends = {
            Port.X: f"from router {x}-{y} to {(x + step) % self.width}-{y}",
            Port.Y: f"from router {x}-{y} to {x}-{(y + step) % self.height}",
            Port.IN: f"into router {x}-{y} from its tile",
            Port.OUT: f"out of router {x}-{y} to its tile",
        }
        return f"the NoC {noc} link {ends[Port(port)]}"

    def core(self, core: int) -> Router:
        x, y = divmod(core, len(self.rows))
        return self.columns[x], self.rows[y]

    def node(self, noc: int, node: int) -> Router:
        """DRAM banks are numbered first, then each core's L1."""
        banks = self.banks[noc]
        return banks[node] if node < len(banks) else self.core(node - len(banks))


@lru_cache(_CACHED_ROUTES)
def route(floorplan: Floorplan, noc: int, start: Router, end: Router) -> tuple[int, ...]:
    """NoC 0 goes right and then down; NoC 1 goes up and then left. Both wrap round at the edges."""
    at, extents = list(start), (floorplan.width, floorplan.height)
    links = [floorplan.link(noc, start, Port.IN)]
    axes, direction = ((Port.Y, Port.X), -1) if noc else ((Port.X, Port.Y), 1)
    for axis in axes:
        while at[axis] != end[axis]:
            links.append(floorplan.link(noc, (at[0], at[1]), axis))
            at[axis] = (at[axis] + direction) % extents[axis]
    return *links, floorplan.link(noc, end, Port.OUT)


def _routers(x: int, *ys: int) -> tuple[Router, ...]:
    return tuple((x, y) for y in ys)


_WORMHOLE_BANKS = _routers(0, 11, 1, 5, 7) + _routers(5, 1, 11, 2, 9, 8, 3, 5, 7)
_BLACKHOLE_BANKS = (
    _routers(0, 11, 2, 9, 5) + _routers(9, 11, 3, 8, 6),
    _routers(0, 1, 10, 4, 7) + _routers(9, 1, 10, 4, 7),
)
_DIES = {
    WORMHOLE: Floorplan(10, 12, (1, 2, 3, 4, 6, 7, 8, 9), (*range(1, 6), *range(7, 12)), (_WORMHOLE_BANKS,) * 2),
    BLACKHOLE: Floorplan(17, 12, (*range(1, 8), *range(10, 17)), range(2, 12), _BLACKHOLE_BANKS),
}


def family_of(chip: Chip) -> Chip:
    """The preset that a chip is most like."""
    return BLACKHOLE if chip.flit_bytes >= BLACKHOLE.flit_bytes else WORMHOLE


@lru_cache(_CACHED_CHIPS)
def floorplan_of(chip: Chip) -> Floorplan:
    """A chip that does not fit on its family's die gets a plain one, with the banks in a column beside the cores."""
    die, (across, down) = _DIES[family_of(chip)], chip.grid
    if across <= len(die.columns) and down <= len(die.rows) and chip.dram_banks <= len(die.banks[0]):
        banks = die.banks[0][: chip.dram_banks], die.banks[1][: chip.dram_banks]
        return Floorplan(die.width, die.height, die.columns[:across], die.rows[:down], banks)
    column = _routers(0, *range(chip.dram_banks))
    return Floorplan(across + 1, max(down, chip.dram_banks), range(1, across + 1), range(down), (column, column))
