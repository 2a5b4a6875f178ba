"""The forms that a large shape takes: those of models' tensors, any with middling extents, and long thin ones."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import isqrt, prod

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import MAX_RANK, Shape
from tensor_conformance._basics.sizes import SHORT, rounded_up

_BATCH = (1, 1, 2, 3, 8, 32)
_CHANNELS = (3, 16, 24, 32, 58, 64, 85, 96, 116, 128, 150, 192, 232, 255, 256, 320, 384, 512, 768, 1024, 1280, 2048)
_SIDE = (7, 13, 14, 16, 19, 20, 28, 32, 40, 56, 64, 80, 112, 128, 224, 256, 512, 640)
_FRAMES = (4, 8, 16, 25)
_TOKENS = (1, 16, 49, 64, 77, 128, 197, 256, 257, 384, 512, 577, 1024, 1500, 2048, 4096, 8192)
_HEADS = (2, 4, 8, 12, 16, 32, 40, 64)
_HEAD_SIZE = (32, 40, 64, 64, 80, 96, 128, 128, 256)
_WIDTH = (64, 128, 256, 320, 384, 512, 768, 1000, 1024, 1280, 2048, 2304, 3072, 4096, 5120, 11008)
_VOCABULARY = (8192, 30522, 32000, 50257, 128256, 151936, 262144)
_WINDOWS, _WINDOW_SIDE = (2, 4, 8, 14, 16), (2, 7, 8, 12, 16)

_MOST_SHORT_DIMS = 3  # that are not 1, beside a long one: each multiplies the cost
_COSTLY_COUNT = 1 << 20  # past it, the other dims are as short as they can be
_VECTOR_ROWS = (4, 8, 16)


class Form:
    ranks: Collection[int] = range(1, MAX_RANK + 1)

    def shape(self, choices: Choices, rank: int, sizes: range) -> Shape:
        raise NotImplementedError


@dataclass(eq=False)
class _OfModels(Form):
    """`dims` has a letter for each dim, and `extents` the values of each letter."""

    dims: str
    extents: dict[str, Sequence[int]]

    def __post_init__(self) -> None:
        self.ranks = [len(self.dims)]

    @cached_property
    def _shapes(self) -> list[Shape]:
        named = (dict(zip(self.extents, values, strict=True)) for values in product(*self.extents.values()))
        return sorted((tuple(extents[letter] for letter in self.dims) for extents in named), key=prod)

    def shape(self, choices: Choices, rank: int, sizes: range) -> Shape:
        first, end = (bisect_left(self._shapes, size, key=prod) for size in (sizes.start, sizes.stop))
        return choices.pick(self._shapes[first:end] or self._shapes[max(end - 1, 0) :][:1])


def _model(dims: str, **extents: Sequence[int]) -> Form:
    return _OfModels(dims, extents)


@dataclass(eq=False)
class _Middling(Form):
    """The elements are spread over all dims, in any proportion."""

    ranks: Collection[int] = Form.ranks

    def shape(self, choices: Choices, rank: int, sizes: range) -> Shape:
        left, extents = _any_of(choices, sizes), list[int]()
        for remaining in range(rank, 0, -1):
            even = left ** (1 / remaining)
            extent = max(round(even * choices.between(5, 16) / 10), 1) if remaining > 1 else left
            extents.append(rounded_up(extent, 16) if extent > 16 else extent)
            left = -(-left // extents[-1])
        return tuple(choices.some(extents, rank))


@dataclass(eq=False)
class _Long(Form):
    """One count is long, and a few short dims lie around it. It is one extent, or a product that no extent shows."""

    inside: range  # how many dims may follow it

    def __post_init__(self) -> None:
        self.ranks = range(self.inside.start + 1, MAX_RANK + 1)

    def shape(self, choices: Choices, rank: int, sizes: range) -> Shape:
        """`sizes` are those of the count, which is mostly just past the least."""
        count = _any_of(choices, sizes) if choices.one_in(3) else sizes.start + choices.pick((0, 1, 32, 256))
        inside = choices.pick([dims for dims in self.inside if dims < rank])
        long: Shape = (count,)
        if rank - inside > 1 and count <= _COSTLY_COUNT and choices.one_in(2):
            part = choices.pick((isqrt(count), isqrt(count), 64, 3))
            long = tuple(choices.some((part, -(-count // part)), 2))
        outside = rank - inside - len(long)
        # Mostly the last two are not 1, so that there is a plane to transpose, and then one further out.
        dims = [*range(outside + inside)[:-3:-1], *choices.some(range(outside), min(outside, 1))]
        if count > _COSTLY_COUNT:
            short = dict.fromkeys(dims[: max(inside, 1)][:2], 2)
        else:
            dims = choices.some(range(outside + inside), outside + inside) if rank > 4 and choices.one_in(3) else dims
            short = {dim: choices.pick((2, 2, 3)) for dim in dims[: _MOST_SHORT_DIMS - choices.below(2)]}
            short |= {outside + inside - 1: choices.pick(_VECTOR_ROWS)} if inside and choices.one_in(8) else {}
        others = [short.get(dim, 1) for dim in range(outside + inside)]
        return *others[:outside], *long, *others[outside:]


def ragged(choices: Choices, shape: Shape) -> Shape:
    """A little longer, so that its extents are no whole blocks. Some are whole vectors, and the last may stay."""

    def longer(extent: int) -> int:
        extent += choices.pick((1, 2, 4, 8, choices.below(extent // 8)))
        return extent + (extent % 16 == 0)

    count = len(shape) - (len(shape) > 2 and choices.one_in(2))
    return *(longer(extent) if extent > SHORT else extent for extent in shape[:count]), *shape[count:]


def _any_of(choices: Choices, sizes: range) -> int:
    """Each order of magnitude is as likely as another."""
    return int(sizes.start * (sizes.stop / sizes.start) ** (choices.below(1000) / 1000))


_DEEP_MAP = _model("NCSS", N=_BATCH, C=[c for c in _CHANNELS if c > 64], S=_SIDE[1:])
_WIDE_MAP = _model("NCSS", N=_BATCH, C=[c for c in _CHANNELS if c <= 64], S=_SIDE[3:])
_MATRIX = _model("RC", R=_WIDTH, C=_WIDTH)
_SQUARE = _model("RR", R=_WIDTH)
WEIGHTS = _model("RC", R=(1024, 1280, 1536), C=(1024, 1280, 1536))

# One that is listed twice comes up twice as often.
OF_MODELS = (
    *(_DEEP_MAP, _DEEP_MAP, _WIDE_MAP, _MATRIX),
    _model("NSSC", N=_BATCH, S=_SIDE, C=_CHANNELS),
    _model("NHTD", N=_BATCH, H=_HEADS, T=_TOKENS, D=_HEAD_SIZE),
    _model("NTHD", N=_BATCH, T=_TOKENS, H=_HEADS, D=_HEAD_SIZE),
    _model("THD", T=_TOKENS, H=_HEADS, D=_HEAD_SIZE),
    _model("NTE", N=_BATCH, T=_TOKENS, E=_WIDTH),
    _model("NCFSS", N=_BATCH[:3], C=_CHANNELS, F=_FRAMES, S=_SIDE),  # videos and volumes
    _model("NWSWSC", N=_BATCH[:3], W=_WINDOWS, S=_WINDOW_SIDE, C=_CHANNELS),  # windows and patches
)
BULKY = (
    *OF_MODELS,
    *(_MATRIX, _SQUARE, *[_Middling()] * 4),
    _model("E", E=[1 << bits for bits in range(12, 25)]),  # any tensor, flattened
    _model("NCSS", N=_BATCH, C=(1, 3, 3, 4), S=_SIDE),  # images
    _model("VE", V=(*_TOKENS, *_VOCABULARY), E=(16, 32, *_WIDTH)),  # tables of embeddings
    _model("OIKK", O=_CHANNELS, I=_CHANNELS, K=(1, 3, 3, 7)),  # weights of a convolution
)
OF_EACH_RANK = tuple(_Middling(ranks) for ranks in ((1, 2), (3,), (4,), (5, 6), (7, 8)))
# A count of inner elements, of rows, of planes, and of anything further out: what becomes an axis of a launch.
LONG = (_Long(range(1)), _Long(range(1, 2)), _Long(range(2, 3)), _Long(range(3, MAX_RANK)))
