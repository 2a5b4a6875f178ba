"""Gives the same elements another shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import gcd, prod
from typing import Self

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import MAX_RANK, Shape, per_dim, refuse, settle, with_fields
from tensor_conformance.ops._base import Call, Shapes, Traits
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._steered import Steered

_RANK_WEIGHTS = (1, 4, 4, 4, 4, 2, 2, 2, 2)  # rank 0 has one element, and high ranks are mostly ones


@dataclass(frozen=True, eq=False)
class Reshape(Steered):
    """The same elements in C order under another shape."""

    shape: tuple[int, ...]

    name = "reshape"
    keeps_order = True
    formula = "x.reshape({shape})"

    def __post_init__(self) -> None:
        settle(self, shape=per_dim("shape", self.shape))

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].reshape(self.shape)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        if prod(self.shape) != prod(shapes[0]):
            refuse("shape", f"{list(self.shape)} has {prod(self.shape)} elements, but the input has {prod(shapes[0])}")
        return [self.shape]

    def fitted(self, shapes: Shapes) -> Self:
        remaining = prod(shapes[0])
        if remaining == prod(self.shape) or not self.shape:
            return self
        inner = []
        for extent in reversed(self.shape[1:]):
            inner.append(gcd(extent, remaining) or 1)
            remaining //= inner[-1]
        return with_fields(self, shape=(remaining, *reversed(inner)))

    def traits(self, shapes: Shapes) -> Traits:
        return {"moves_last_dim": shapes[0][-1:] != self.shape[-1:]}

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(1 if empty else 0, MAX_RANK + 1)

    @classmethod
    def calls_in_models(cls, shape: Shape) -> Iterator[Call]:
        """All dims are flattened but the batch, or but the features, or just the plane."""
        for flat in (shape[0], prod(shape[1:])), (prod(shape[:-1]), shape[-1]), (*shape[:2], prod(shape[2:])):
            yield cls(flat), [shape]

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        is_of_a_model = frame.keeps_shape or (frame.is_large and not frame.empty)
        views = [view for view in _views(frame.shape) if len(view) in frame.output_ranks] if is_of_a_model else []
        if views and not choices.one_in(3):
            return cls(choices.pick(views)), [frame.shape]
        rank = choices.pick([rank for rank in frame.output_ranks for _ in range(_RANK_WEIGHTS[rank])])
        shape = frame.input_shape(choices) if rank else (1,) * frame.rank
        # Often the last dim stays, as when batches are merged.
        kept = shape[-1:] if rank > 1 and frame.rank > 1 and choices.one_in(4) else ()
        target = [1] * (rank - len(kept))
        for extent in shape[: len(shape) - len(kept)]:
            for factor in _prime_factors(extent):
                target[choices.below(len(target))] *= factor
        return cls((*target, *kept)), [shape]


def _views(shape: Shape) -> list[Shape]:
    """With two neighbouring dims merged, or one cut in two: the reshapes that models have, and that compilers merge."""
    merged = [(*shape[:dim], shape[dim] * shape[dim + 1], *shape[dim + 2 :]) for dim in range(len(shape) - 1)]
    factors = [(dim, factor) for dim, n in enumerate(shape) for factor in set(_prime_factors(n)) if factor < n]
    cuts = [(dim, pair) for dim, factor in factors for pair in permutations((factor, shape[dim] // factor))]
    return merged + [(*shape[:dim], *pair, *shape[dim + 1 :]) for dim, pair in cuts]


def _prime_factors(number: int) -> list[int]:
    if number == 0:
        return [0]
    factors, divisor = [], 2
    while divisor * divisor <= number:
        while number % divisor == 0:
            factors.append(divisor)
            number //= divisor
        divisor += 1
    return [*factors, number] if number > 1 else factors
