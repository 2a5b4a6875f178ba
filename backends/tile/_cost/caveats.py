"""Says where a price rests on something that no measurement behind the constants covers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import numpy.typing as npt

from tensor_conformance.backends.tile._cost.events import TileWork, Trace
from tensor_conformance.backends.tile._cost.floorplan import family_of
from tensor_conformance.backends.tile._cost.timeline import Timeline
from tensor_conformance.backends.tile._device.chip import BLACKHOLE, WORMHOLE, Chip

_MEASURED_BYTES = {WORMHOLE: (32, 4096), BLACKHOLE: (2048, 2048)}  # the shortest and the longest transfer
_MEASURED_GRIDS = {WORMHOLE: [(8, 8)], BLACKHOLE: [(13, 10), (12, 10)]}
_NOTABLE_SHARE = 0.1  # of the transfers, the bytes or the time. Less changes the price by less than its usual error.


def caveats_of(chip: Chip, trace: Trace, timeline: Timeline) -> Iterator[str]:
    family = family_of(chip)
    name = family.name.capitalize()
    if replace(chip, name=family.name, grid=family.grid) != family or chip.grid not in _MEASURED_GRIDS[family]:
        yield f"no chip with these figures was measured; the constants are {name}'s"

    visits = trace.totals.visits

    def is_notable(chosen: npt.NDArray[np.bool_]) -> bool:
        return any(amount[chosen].sum() > _NOTABLE_SHARE * amount.sum() for amount in (visits.transfers, visits.size))

    shortest, longest = _MEASURED_BYTES[family]
    if is_notable(visits.size < shortest * visits.transfers):
        yield f"no transfer of under {shortest:,} bytes was measured on {name}"
    if is_notable(visits.size > longest * visits.transfers):
        yield f"no transfer of over {longest:,} bytes was measured on {name}"
    is_own = visits.node == chip.dram_banks + trace.totals.core
    if is_notable(is_own):
        yield "no transfer within a core's own L1 was measured"
    if family is WORMHOLE and is_notable((visits.node >= chip.dram_banks) & ~is_own):
        yield "no traffic between cores was measured on Wormhole"

    if timeline.longest_in_l1 > _NOTABLE_SHARE * timeline.duration:
        yield "a processor's copies, fills and loads were not measured by themselves, and fills are priced too low"
    tiles = {e.tiles for gang in trace.gangs for e in gang.events.get("compute", ()) if type(e) is TileWork}
    if tiles and family is BLACKHOLE:
        yield "no compute kernel was measured on Blackhole"
    elif tiles - {1}:
        yield "no compute op on several tiles at once was measured"
