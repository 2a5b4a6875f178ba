"""Picks the few cases of many that have the most different features. Building one costs far less than running it."""

from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import product

from tensor_conformance._case import Case
from tensor_conformance._fields import MAX_RANK
from tensor_conformance._traits import traits_of
from tensor_conformance.strategies._extents import size_class

# Numbers that come in phases. For the others, all that matters here is whether they are 0, 1 or more.
_EXACT = ("rank", "element_bytes", "source_lane_offset", "destination_lane_offset")
_EMPTY_WEIGHT = 12  # an empty case has no other feature, yet takes paths of its own
_RANK_WEIGHT = 8  # fixed-size metadata runs out here
_DIAGNOSTIC = ("elements_alignment", "output_elements_alignment", "added_dims")  # finer forms of other traits
_TILE_PHASES = {0: "whole", 1: "one over", 16: "a face", 17: "one over a face"}


def _features(case: Case) -> set[object]:
    """What the case has: each thing by itself, and with the layouts and the width, which choose the kernel."""
    if case._moves_nothing():
        return {("empty", case.outputs[0].layout.kind, weight) for weight in range(_EMPTY_WEIGHT)}
    traits = {name: value for name, value in traits_of((case,)).items() if name not in _DIAGNOSTIC}
    values: set[object] = {("size", size_class([spec.shape for spec in case._tensors]))}
    for name, value in traits.items():
        if name.endswith("mod_32") and "tiled" in (traits["layout"], traits["output_layout"]):
            values.add((name, _TILE_PHASES.get(int(value), int(value) > 16), traits.get("last_dim_from_outer")))
        elif "mod" in name:
            values.add((name, value == 0, traits["element_bytes"]))
        else:
            values.add((name, value if isinstance(value, str) or name in _EXACT else max(min(value, 2), -2)))
    values |= {("highest rank", weight) for weight in range(_RANK_WEIGHT) if traits["rank"] == MAX_RANK}
    busy = {name for name, value in traits.items() if value is True or (name.endswith("offset") and value)}
    if not traits["packed_extent_mod_4"] and not traits["output_packed_extent_mod_4"]:
        busy |= {f"{name} in whole vectors" for name in busy}
    kernels: list[object] = [(traits["layout"], traits["output_layout"]), traits["element_bytes"]]
    if not traits["mixed_layouts"]:  # the common way, with paths of its own for unaligned runs
        unaligned = busy & {"source_lane_offset", "destination_lane_offset", "crosses_texel", "along_packed_dim"}
        kernels += [(traits["packing"], traits["dtype"] == "float32", size) for size in range(len(unaligned) + 1)]
    return values | set(product(kernels, busy | {"at all"}))


def most_varied(cases: Iterable[Case], count: int, after: Iterable[Case] = ()) -> Iterator[Case]:
    """Greedy: each adds the most features to those before it and to those of `after`."""
    candidates = [(case, _features(case)) for case in cases]
    seen: set[object] = set().union(*map(_features, after))
    # A case's gain only falls, so a stale one is an upper bound, and few need to be worked out again.
    queue = [(-len(features), position) for position, (_, features) in enumerate(candidates)]
    heapify(queue)
    while queue and count:
        _, position = heappop(queue)
        case, features = candidates[position]
        gain = len(features - seen)
        if queue and gain < -queue[0][0]:
            heappush(queue, (-gain, position))
            continue
        seen |= features
        count -= 1
        yield case
