"""Permutes of arbitrary extents, which kernels that are tuned to round numbers do badly on."""

from collections.abc import Iterator
from itertools import pairwise
from math import prod
from random import Random

from tensor_conformance._basics.fields import MAX_RANK, Shape

BYTES = 200_000_000  # of a tensor: four times an H100's cache
_OF_EACH_RANK = 2
_SPREAD = 0.5  # a dim's share of the size, in logarithms, differs from an even one by up to so much


def random_permutes(element_bytes: int, seed: int) -> Iterator[tuple[Shape, Shape]]:
    """Shapes and permutations of each rank from 2. Python keeps `random()` the same in each release."""
    random, size = Random(seed * 16 + element_bytes).random, BYTES // element_bytes
    for rank in range(2, MAX_RANK + 1):
        for _ in range(_OF_EACH_RANK):
            shares = [1 + _SPREAD * (2 * random() - 1) for _ in range(rank)]
            *outer, _ = (round(size ** (share / sum(shares))) for share in shares)
            dims = list(range(rank))
            while all(second == first + 1 for first, second in pairwise(dims)):
                dims.sort(key=lambda _: random())
            yield (*outer, round(size / prod(outer))), tuple(dims)
