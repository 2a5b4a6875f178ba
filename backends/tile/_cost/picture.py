"""Draws where a program's time goes: each NoC as a map of the chip, and the busiest parts as bars."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tensor_conformance.backends.tile._cost.floorplan import NOCS, Floorplan, Port, Router, floorplan_of
from tensor_conformance.backends.tile._cost.timeline import processor_name

if TYPE_CHECKING:
    from tensor_conformance.backends.tile._cost.estimate import Cost

_ROLES = ("reader", "compute", "writer")
# From idle to saturated, as red, green and blue. It gets darker throughout, so it reads without colour too.
_SHADES = np.array([(255, 247, 200), (254, 196, 79), (236, 112, 20), (170, 20, 30)])
_IDLE = "#e6e8eb"
_BARS_A_KIND = 2
_LEGEND_SHADES = 21  # one for every 5%


class Load(NamedTuple):
    name: str
    share: float

    @property
    def colour(self) -> str:
        stops = np.linspace(0, 1, len(_SHADES))
        return (
            "#" + "".join(f"{round(np.interp(self.share, stops, c)):02x}" for c in _SHADES.T) if self.share else _IDLE
        )

    def __str__(self) -> str:
        return f"{self.name}: {self.share:.0%}"


class Link(NamedTuple):
    router: Router
    step: tuple[int, int]  # towards the next router
    load: Load


class Tile(NamedTuple):
    """A DRAM bank, with its number and one load, or a core with one for each processor."""

    router: Router
    bank: int | None
    loads: list[Load]
    port: Load  # the busier of the two links between it and its router


class Map(NamedTuple):
    links: list[Link]
    tiles: list[Tile]


class Panel(NamedTuple):
    cost: Cost
    floorplan: Floorplan
    maps: list[Map]  # by NoC
    bars: list[Load]


def draw(costs: Sequence[Cost], title: str = "") -> str:
    """An SVG document with one panel a program."""
    from jinja2 import Environment, StrictUndefined  # here, or each worker of the backend would import it

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("picture.svg.jinja").read_text(encoding="utf-8"))
    scale = [Load("", share) for share in np.linspace(0, 1, _LEGEND_SHADES)]
    svg = template.render(title=title, panels=[_panel(cost) for cost in costs], scale=scale)
    # XML has no way to write most control characters, which a program's name may hold.
    return "".join(c if c.isprintable() or c == "\n" else "\N{REPLACEMENT CHARACTER}" for c in svg) + "\n"


def busiest(cost: Cost, count: int = 1) -> list[Load]:
    """The `count` busiest links, DRAM banks and processors."""
    ranked = sorted(map(Load._make, cost.busy.items()), key=lambda load: -load.share)
    kinds = [("the NoC",), ("DRAM",), tuple(f"the {role}" for role in _ROLES)]
    return [load for kind in kinds for load in [load for load in ranked if load.name.startswith(kind)][:count]]


def _panel(cost: Cost) -> Panel:
    floorplan = floorplan_of(cost.chip)
    maps = [Map(list(_links(cost, floorplan, noc)), list(_tiles(cost, floorplan, noc))) for noc in NOCS]
    return Panel(cost, floorplan, maps, busiest(cost, _BARS_A_KIND))


def _load(cost: Cost, name: str) -> Load:
    return Load(name, cost.busy.get(name, 0.0))


def _links(cost: Cost, floorplan: Floorplan, noc: int) -> Iterator[Link]:
    way = -1 if noc else 1
    for x, y in np.ndindex(floorplan.width, floorplan.height):
        for port, step in (Port.X, (way, 0)), (Port.Y, (0, way)):
            yield Link((x, y), step, _load(cost, floorplan.link_name(floorplan.link(noc, (x, y), port))))


def _tiles(cost: Cost, floorplan: Floorplan, noc: int) -> Iterator[Tile]:
    def port(router: Router) -> Load:
        names = [floorplan.link_name(floorplan.link(noc, router, port)) for port in (Port.IN, Port.OUT)]
        return max((_load(cost, name) for name in names), key=lambda load: load.share)

    for bank, router in enumerate(floorplan.banks[noc]):
        yield Tile(router, bank, [_load(cost, f"DRAM bank {bank}")], port(router))
    for core in range(cost.chip.cores):
        router = floorplan.core(core)
        yield Tile(router, None, [_load(cost, processor_name(cost.chip, core, role)) for role in _ROLES], port(router))
