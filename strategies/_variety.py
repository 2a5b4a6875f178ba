"""Picks the few cases of many that have the most different features. Building one costs far less than running it."""

from collections.abc import Hashable, Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import product

from tensor_conformance._basics.fields import MAX_RANK
from tensor_conformance._basics.sizes import size_class
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import moves_nothing
from tensor_conformance._model.traits import traits_of
from tensor_conformance.layouts._base import blocks_of, extent
from tensor_conformance.ops._base import Traits
from tensor_conformance.strategies._room import is_coarse

# Numbers that come in phases. For the others, all that matters here is whether they are 0, 1 or more.
_EXACT = ("rank", "element_bytes", "source_lane_offset", "destination_lane_offset")
# Finer forms of other traits. They serve triggers, and here would only count one feature twice.
_FINER = {
    "elements_alignment",
    "added_dims",
    "element_bits",
    "blocks_across",
    "partial_block",
    "block_tail",
    "offset_in_block",
}
_UNALIGNED = {"source_lane_offset", "destination_lane_offset", "crosses_texel", "along_packed_dim"}
# Some kinds of case take paths of their own, yet have few features. Each counts as this many, about a typical gain.
_EMPTY_WEIGHT = 12  # no work to launch
_HIGHEST_RANK_WEIGHT = 8  # fixed-size metadata runs out
_PROGRAM_WEIGHT = 8  # a compiler has passes of its own for each


def most_varied(cases: Iterable[Case], count: int, after: Iterable[Case] = ()) -> Iterator[Case]:
    """Greedy: each adds the most features to those before it and to those of `after`."""
    candidates = [(case, _features(case)) for case in cases]
    seen: set[Hashable] = set().union(*map(_features, after))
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


def _features(case: Case) -> set[Hashable]:
    """What the case has: each thing by itself, and together with whatever chooses the kernel."""
    if moves_nothing(case):
        return {("empty", case.outputs[0].layout.kind, weight) for weight in range(_EMPTY_WEIGHT)}
    traits = {name: value for name, value in traits_of((case,)).items() if name.removeprefix("output_") not in _FINER}
    features = {*_plain_features(case, traits), *_block_phases(case, traits)}
    if traits["rank"] == MAX_RANK:
        features |= {("highest rank", weight) for weight in range(_HIGHEST_RANK_WEIGHT)}
    features |= set(product(_told_ahead(case), range(_PROGRAM_WEIGHT)))
    at_work = {name for name, value in traits.items() if value is True or (name.endswith("offset") and value)}
    if not traits["packed_extent_mod_4"] and not traits["output_packed_extent_mod_4"]:
        at_work |= {f"{name} in whole vectors" for name in at_work}
    return features | set(product(_kernels(case, traits, at_work), at_work | {"at all"}))


def _told_ahead(case: Case) -> Iterator[str]:
    if case._sizes:
        yield "symbols"
    if constants := [spec for spec in case.inputs if spec.constant]:
        yield "only constants" if len(constants) == len(case.inputs) else "some constants"


def _plain_features(case: Case, traits: Traits) -> Iterator[Hashable]:
    yield "size", size_class([spec.shape for spec in case._tensors])
    for name, value in traits.items():
        if "_mod_" in name:
            yield name, value == 0, case._type.bits
        elif isinstance(value, str) or name in _EXACT:
            yield name, value
        else:
            yield name, max(min(value, 2), -2)


def _block_phases(case: Case, traits: Traits) -> Iterator[Hashable]:
    """Where each side ends in the coarse blocks of either: on an edge or a half, one past those, or between."""
    sides = case._lead, case.outputs[0]
    blocks = {dim: size for spec in sides if is_coarse(spec.layout) for dim, size in blocks_of(spec.layout).items()}
    for (side, spec), (dim, size) in product(enumerate(sides), blocks.items()):
        tail, half = extent(spec.shape, dim) % size, size // 2
        phase = tail if tail in (0, 1, half, half + 1) else "late" if tail > half else "early"
        yield side, dim, phase, traits.get("last_dim_from_outer")


def _kernels(case: Case, traits: Traits, at_work: set[str]) -> list[Hashable]:
    """The things by which a backend is likely to choose one."""
    kernels: list[Hashable] = [(traits["layout"], traits["output_layout"]), case._type.bits]
    if not traits["mixed_layouts"]:  # the common way, with a path for each degree of misalignment
        degrees = range(len(at_work & _UNALIGNED) + 1)
        kernels += [(traits["packing"], traits["dtype"] == "float32", degree) for degree in degrees]
    return kernels
