"""The shapes and permutations of the sets of large permutes. Saved runs depend on them, so they never change."""

from collections.abc import Iterator
from itertools import pairwise
from math import prod
from random import Random

from tensor_conformance._basics.fields import MAX_RANK, Shape

# Each has 48 to 52 million elements, and no two dims stay neighbours, so merging dims does not lower the rank.
# They were drawn at random before any was timed. From rank 3 up, each rank has these seven, in order:
# a reversal and another permutation of round extents; odd extents; a short last input dim; a short last output dim;
# a long last dim that stays last; a short one that does.
HIGH_RANK = (
    ((7168, 7040), (1, 0)),
    ((7079, 7057), (1, 0)),
    ((16666667, 3), (1, 0)),
    ((5, 10000001), (1, 0)),
    ((3125000, 16), (1, 0)),
    ((100, 500000), (1, 0)),
    ((432, 376, 320), (2, 1, 0)),
    ((456, 224, 472), (0, 2, 1)),
    ((391, 431, 305), (0, 2, 1)),
    ((3935, 4309, 3), (0, 2, 1)),
    ((7866, 2, 3173), (0, 2, 1)),
    ((515, 244, 384), (1, 0, 2)),
    ((3643, 4579, 3), (1, 0, 2)),
    ((88, 64, 88, 104), (3, 2, 1, 0)),
    ((64, 128, 112, 56), (2, 0, 3, 1)),
    ((61, 87, 71, 133), (2, 0, 3, 1)),
    ((282, 253, 354, 2), (3, 1, 0, 2)),
    ((3, 263, 159, 391), (1, 3, 2, 0)),
    ((64, 99, 83, 96), (2, 1, 0, 3)),
    ((257, 159, 179, 7), (0, 2, 1, 3)),
    ((56, 32, 48, 24, 24), (4, 3, 2, 1, 0)),
    ((32, 24, 56, 24, 48), (3, 2, 1, 4, 0)),
    ((27, 23, 35, 47, 49), (2, 0, 4, 1, 3)),
    ((64, 90, 46, 49, 4), (4, 1, 3, 2, 0)),
    ((51, 73, 5, 63, 44), (1, 4, 3, 0, 2)),
    ((43, 19, 42, 22, 65), (1, 3, 2, 0, 4)),
    ((64, 66, 87, 33, 4), (1, 3, 2, 0, 4)),
    ((12, 12, 28, 24, 32, 16), (5, 4, 3, 2, 1, 0)),
    ((24, 16, 20, 28, 20, 12), (3, 5, 1, 0, 2, 4)),
    ((23, 17, 27, 17, 13, 21), (3, 2, 5, 0, 4, 1)),
    ((20, 34, 28, 30, 30, 3), (4, 0, 5, 2, 1, 3)),
    ((33, 20, 28, 4, 30, 22), (1, 5, 4, 2, 0, 3)),
    ((13, 10, 24, 23, 14, 48), (4, 2, 1, 3, 0, 5)),
    ((37, 17, 27, 28, 21, 5), (1, 0, 2, 4, 3, 5)),
    ((8, 16, 8, 16, 16, 12, 16), (6, 5, 4, 3, 2, 1, 0)),
    ((16, 8, 16, 16, 12, 8, 16), (4, 3, 0, 2, 1, 6, 5)),
    ((13, 9, 11, 13, 13, 21, 11), (4, 2, 5, 1, 0, 6, 3)),
    ((17, 15, 20, 22, 8, 11, 5), (1, 3, 6, 5, 2, 4, 0)),
    ((20, 18, 2, 21, 19, 13, 13), (1, 6, 0, 3, 5, 4, 2)),
    ((13, 13, 13, 14, 7, 7, 33), (5, 1, 4, 3, 0, 2, 6)),
    ((18, 13, 27, 15, 17, 16, 2), (0, 2, 1, 5, 4, 3, 6)),
    ((8, 12, 6, 10, 12, 6, 10, 12), (7, 6, 5, 4, 3, 2, 1, 0)),
    ((8, 8, 10, 12, 10, 6, 14, 8), (7, 5, 2, 4, 6, 1, 0, 3)),
    ((9, 15, 9, 7, 7, 11, 7, 11), (3, 7, 5, 4, 6, 0, 2, 1)),
    ((8, 11, 12, 9, 17, 16, 10, 2), (1, 0, 3, 6, 5, 7, 2, 4)),
    ((10, 3, 15, 8, 14, 11, 11, 8), (0, 3, 6, 2, 5, 4, 7, 1)),
    ((6, 7, 9, 7, 13, 13, 7, 16), (3, 1, 6, 0, 5, 2, 4, 7)),
    ((8, 12, 8, 15, 7, 13, 16, 3), (1, 3, 5, 2, 4, 6, 0, 7)),
)
_TO_PLANES, _TO_PIXELS = (0, 3, 1, 2), (0, 2, 3, 1)  # NHWC to NCHW, and back


# The permutes of well-known networks, at batch sizes that take them past a GPU's cache.
# A label, the dtype, the shape and the permutation.
MODELS: list[tuple[str, str, Shape, Shape]] = [
    ("720p-frames-to-planes", "uint8", (64, 720, 1280, 3), _TO_PLANES),
    ("images-to-pixels", "float16", (64, 3, 720, 720), _TO_PIXELS),
    ("resnet50-stage1-to-pixels", "float16", (128, 256, 56, 56), _TO_PIXELS),
    ("resnet50-stage4-to-planes", "int8", (2048, 7, 7, 2048), _TO_PLANES),
    ("vit-b-patches", "float16", (512, 3, 14, 16, 14, 16), (0, 2, 4, 3, 5, 1)),
    ("vit-b-keys", "float16", (256, 197, 12, 64), (0, 2, 3, 1)),
    ("llama-7b-heads", "bfloat16", (8, 3072, 32, 128), (0, 2, 1, 3)),
    ("gpt2-embedding", "float32", (50257, 768), (1, 0)),
    ("swin-t-windows", "float16", (256, 8, 7, 8, 7, 96), (0, 1, 3, 2, 4, 5)),
    ("yolov5-head", "float32", (32, 3, 85, 80, 80), (0, 1, 3, 4, 2)),
    ("edsr-pixel-shuffle", "float16", (8, 64, 2, 2, 180, 320), (0, 1, 4, 2, 5, 3)),
    ("whisper-frames", "float16", (48, 1280, 1500), (0, 2, 1)),
]
BYTES = 200_000_000  # of a tensor: four times an H100's cache
_OF_EACH_RANK = 2
_SPREAD = 0.5  # a dim's share of the size, in logarithms, differs from an even one by up to so much


def random_permutes(element_bytes: int, seed: int) -> Iterator[tuple[Shape, Shape]]:
    """Permutes of each rank from 2, of arbitrary extents, which kernels that are tuned to round numbers do badly on.

    Python keeps `random()` the same in each release.
    """
    random, size = Random(seed * 16 + element_bytes).random, BYTES // element_bytes
    for rank in range(2, MAX_RANK + 1):
        for _ in range(_OF_EACH_RANK):
            shares = [1 + _SPREAD * (2 * random() - 1) for _ in range(rank)]
            *outer, _ = (round(size ** (share / sum(shares))) for share in shares)
            dims = list(range(rank))
            while all(second == first + 1 for first, second in pairwise(dims)):
                dims.sort(key=lambda _: random())
            yield (*outer, round(size / prod(outer))), tuple(dims)
