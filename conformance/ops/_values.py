"""The values that are part of a case: those of indices, masks and offsets, and those from someone's strategy.

Each kind has one rule, which makes them, checks them, and keeps them right when shapes change.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from tensor_conformance._basics.choices import Choices, Fixed
from tensor_conformance._basics.dtypes import BY_DTYPE, Array, DType
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import Shape

MOST_LISTED = 4096  # values; a case with more leaves them to the fixed function, so that it still fits on a line

_SEEDS = 1 << 12
_EXAMPLES = 4  # of someone's strategy, among which an edit finds the nearest
_MOST_ELEMENT_DRAWS = 64  # from a strategy of single elements; a larger operand repeats them
_MOST_LOTS = 1 << 22  # indices among which distinct ones are chosen by a lot for each
_MOST_PLACES = 1 << 62  # that coordinates are drawn among
_FEW = 3  # different values, in a tensor that is about repeats


class Pattern(Enum):
    SCATTERED = auto()  # with the first and the last index; stored cases without values have it, so it never changes
    SORTED = auto()
    REVERSED = auto()
    RUN = auto()  # neighbours, which invite one block copy
    BROKEN_RUN = auto()  # two swapped inside a run, for a kernel that looks only at its ends
    REPEATS = auto()
    CONSTANT = auto()


class Signs(Enum):
    POSITIVE = auto()
    MIXED = auto()
    NEGATIVE = auto()


_PATTERNS = (Pattern.SCATTERED, Pattern.SCATTERED, *Pattern)
_RAW_SIGNS = (Signs.POSITIVE, Signs.MIXED, Signs.MIXED, Signs.NEGATIVE)


@dataclass(frozen=True)
class Rule:
    """What the values of one operand must be like."""

    shape: Shape
    dtype: DType

    @property
    def reach(self) -> int:
        """The numbers below it are harmless, and fill the guards: a device may drop an access that is far outside."""
        return 2

    def require_possible(self, *, is_listed: bool) -> None:
        """Raises `ValueError` with the reason, as `check` does."""

    def check(self, values: Array) -> None:
        raise NotImplementedError

    def drawn(self, choices: Choices, raw: bool) -> Array | None:
        """With `raw`, some may count from the end. None leaves them to `fixed`."""
        raise NotImplementedError

    def fixed(self, seed: int, raw: bool) -> Array:
        """For a case that lists none. The same on every host and in every release."""
        raise NotImplementedError

    def fitted(self, values: Array) -> Array:
        """The nearest that are right. These have the right shape already."""
        raise NotImplementedError

    def from_the_start(self, values: Array) -> Array:
        """The same, where none counts from the end."""
        return values

    def mirrored(self, values: Array) -> Array:
        """As seen from the other end of each dim, and of what they point into."""
        return np.flip(values)


@dataclass(frozen=True)
class _InPatterns(Rule):
    if TYPE_CHECKING:  # a field of each subclass

        @property
        def may_be_negative(self) -> bool: ...

    def made(self, pattern: Pattern, signs: Signs, seed: int) -> Array:
        raise NotImplementedError

    def drawn(self, choices: Choices, raw: bool) -> Array | None:
        if prod(self.shape) > MOST_LISTED:
            return None
        signs = choices.pick(_RAW_SIGNS) if raw and self.may_be_negative else Signs.POSITIVE
        return self.made(choices.pick(_PATTERNS), signs, choices.below(_SEEDS))

    def fixed(self, seed: int, raw: bool) -> Array:
        return self.made(Pattern.SCATTERED, Signs.MIXED if raw and self.may_be_negative else Signs.POSITIVE, seed)


@dataclass(frozen=True)
class Indices(_InPatterns):
    limit: int
    line_dim: int | None = None
    are_distinct: bool = False
    may_be_negative: bool = True

    @property
    def reach(self) -> int:
        """The limit, or less where the dtype cannot count so far."""
        return min(self.limit, BY_DTYPE[self.dtype].integers.stop)

    @property
    def axes(self) -> list["Indices"]:
        """The rules of its values in C order, which take turns."""
        return [self]

    @property
    def places(self) -> "Indices":
        """The rule of what they point at, as one number each."""
        return self

    def places_of(self, values: Array) -> Array:
        return values % max(self.limit, 1)

    @property
    def different(self) -> int:
        """The fewest different indices that can fill the tensor."""
        count = prod(self.shape)
        if not count or not self.are_distinct:
            return min(count, 1)
        return count if self.line_dim is None else self.shape[self.line_dim]

    def require_possible(self, *, is_listed: bool) -> None:
        if self.different > self.limit:
            raise ValueError(f"it needs {self.different} different indices, and has only {self.limit} to choose from")
        if self.different > self.reach:
            raise ValueError(f"{self.dtype} cannot hold {self.different} different indices")

    def from_the_start(self, values: Array) -> Array:
        return np.where(values < 0, values + self.limit, values)

    def mirrored(self, values: Array) -> Array:
        return np.flip(self.limit - 1 - self.from_the_start(values))

    def made(self, pattern: Pattern, signs: Signs, seed: int) -> Array:
        """The same on every host, and with every release of numpy."""
        if not prod(self.shape):
            return np.zeros(self.shape, np.int64)
        values = self._from_lines(self._lines_in(pattern, seed))
        is_negative = noise(self.shape, seed + 1) % 2 == 0 if signs is Signs.MIXED else signs is Signs.NEGATIVE
        return self._signed(values, is_negative)

    def _lines_in(self, pattern: Pattern, seed: int) -> Array:
        count, length = self.lines(np.broadcast_to(0, self.shape)).shape
        reach = self.reach
        if pattern in (Pattern.RUN, Pattern.BROKEN_RUN):
            room = max(reach - length, 0)
            starts = np.array([0, room, seed % (room + 1)])[noise((count, 1), seed) % 3]
            lines: Array = (starts + np.arange(length)) % reach
            if pattern is Pattern.BROKEN_RUN and length > 1:
                middle = [length // 2 - 1, length // 2]
                lines[:, middle] = lines[:, middle[::-1]]
            return lines
        if pattern in (Pattern.REPEATS, Pattern.CONSTANT) and not self.are_distinct:
            few = np.roll([reach - 1, seed % reach, 0], seed)[: _FEW if pattern is Pattern.REPEATS else 1]
            return np.asarray(few[noise((count, length), seed) % len(few)])
        lines = self._scattered(count, length, seed)
        if pattern in (Pattern.SORTED, Pattern.REVERSED):
            lines.sort()
        return lines[:, ::-1] if pattern is Pattern.REVERSED else lines

    def _scattered(self, count: int, length: int, seed: int) -> Array:
        reach = self.reach
        if self.are_distinct and reach > _MOST_LOTS:  # one from each of `length` equal stretches
            chosen = noise((count, length), seed) % (reach // length) + np.arange(length) * (reach // length)
            chosen[0, 0], chosen[0, -1] = 0, reach - 1
            return np.take_along_axis(chosen, np.argsort(noise(chosen.shape, seed + 2), kind="stable"), 1)
        if self.are_distinct:
            lots = noise((count, reach), seed)
            lots[0, 0], lots[0, -1] = -1, -2  # so that the first line has both ends
            chosen = np.argpartition(lots, length - 1)[:, :length]  # far quicker than sorting all, where few are chosen
            chosen = np.take_along_axis(chosen, np.argsort(np.take_along_axis(lots, chosen, 1)), 1)
            return np.take_along_axis(chosen, np.argsort(noise(chosen.shape, seed + 2), kind="stable"), 1)
        lines = noise((count, length), seed) % reach
        lines.flat[seed % lines.size] = 0
        lines.flat[(seed + lines.size // 2) % lines.size] = reach - 1
        return lines

    def _signed(self, values: Array, is_negative: Array | bool) -> Array:
        """Counts from the end where the dtype can hold that."""
        from_the_end = values - self.limit
        return np.where(is_negative & (from_the_end >= max(_least(self.dtype), -self.limit)), from_the_end, values)

    def fitted(self, values: Array) -> Array:
        if not values.size:
            return values
        inside = np.clip(self.from_the_start(values), 0, self.reach - 1)
        if self.are_distinct:
            lines = self.lines(inside).copy()
            order, steps = np.argsort(lines, kind="stable"), np.arange(lines.shape[1])
            # Less its place in the order, a value may not fall, and may not leave too little room for those after it.
            slack = np.maximum.accumulate(np.take_along_axis(lines, order, 1) - steps, axis=1)
            np.put_along_axis(lines, order, np.minimum(slack, self.reach - len(steps)) + steps, 1)
            inside = self._from_lines(lines)
        return self._signed(inside, (values < 0) & self.may_be_negative)

    def check(self, values: Array) -> None:
        if not values.size:
            return
        for value in values.min(), values.max():
            if not (-self.limit if self.may_be_negative else 0) <= value < self.limit:
                raise ValueError(f"the index {value} is out of range for extent {self.limit}")
        if self.are_distinct:
            lines = np.sort(self.lines(values % self.limit))
            if len(twice := lines[:, 1:][lines[:, 1:] == lines[:, :-1]]):
                raise ValueError(f"two stand for index {twice[0]}, and would write one destination twice")

    def lines(self, values: Array) -> Array:
        """One line a row."""
        if self.line_dim is None:
            return values.reshape(1, -1)
        return np.moveaxis(values, self.line_dim, -1).reshape(-1, self.shape[self.line_dim])

    def _from_lines(self, lines: Array) -> Array:
        if self.line_dim is None:
            return lines.reshape(self.shape)
        moved = np.moveaxis(np.broadcast_to(0, self.shape), self.line_dim, -1)
        return np.moveaxis(lines.reshape(moved.shape), -1, self.line_dim)


@dataclass(frozen=True)
class Coordinates(_InPatterns):
    """The last dim has an index for each of several dims. The places that they name are drawn as single indices are."""

    limits: Shape
    are_distinct: bool = False
    may_be_negative: bool = True

    @cached_property
    def axes(self) -> list[Indices]:
        return [Indices(self.shape[:-1], self.dtype, n, may_be_negative=self.may_be_negative) for n in self.limits]

    @cached_property
    def _reaches(self) -> list[int]:
        return [axis.reach for axis in self.axes]

    @property
    def reach(self) -> int:
        return min(self._reaches)

    @cached_property
    def places(self) -> Indices:
        count = min(prod(self._reaches), _MOST_PLACES)
        return Indices(self.shape[:-1], np.dtype(np.int64), count, None, self.are_distinct, may_be_negative=False)

    def places_of(self, values: Array) -> Array:
        places = np.zeros(self.shape[:-1], np.int64)
        for reach, along in zip(self._reaches, np.moveaxis(self.from_the_start(values), -1, 0), strict=True):
            places = places * reach + np.clip(along, 0, reach - 1)
        return np.asarray(places)

    def require_possible(self, *, is_listed: bool) -> None:
        self.places.require_possible(is_listed=is_listed)

    def check(self, values: Array) -> None:
        for number, axis in enumerate(self.axes):
            axis.check(values[..., number])
        self.places.check(self.places_of(values))

    def made(self, pattern: Pattern, signs: Signs, seed: int) -> Array:
        places = self.places.made(pattern, Signs.POSITIVE, seed)
        if places.size == 1 and self.places.limit <= MOST_LISTED and seed % 4:  # a pattern of one is mostly the last
            places = noise(places.shape, seed) % self.places.limit
        is_negative = noise(self.shape, seed + 1) % 2 == 0 if signs is Signs.MIXED else signs is Signs.NEGATIVE
        return self._at(places, np.broadcast_to(is_negative, self.shape))

    def fitted(self, values: Array) -> Array:
        return self._at(self.places.fitted(self.places_of(values)), (values < 0) & self.may_be_negative)

    def _at(self, places: Array, is_negative: Array) -> Array:
        values = np.empty(self.shape, np.int64)
        for number, axis in reversed(list(enumerate(self.axes))):
            places, along = np.divmod(places, max(axis.reach, 1))
            values[..., number] = axis._signed(along, is_negative[..., number])
        return values

    def from_the_start(self, values: Array) -> Array:
        return np.where(values < 0, values + self.limits, values)

    def mirrored(self, values: Array) -> Array:
        return np.flip(np.subtract(self.limits, 1) - self.from_the_start(values), tuple(range(values.ndim - 1)))


@dataclass(frozen=True)
class SkippingIndices(Rule):
    """Any number of them are `skip`, which stands for none. The others follow the rule `live`."""

    live: Indices
    skip: int

    @property
    def reach(self) -> int:
        return self.live.reach

    def require_possible(self, *, is_listed: bool) -> None:
        if self.skip not in BY_DTYPE[self.dtype].integers:
            raise ValueError(f"{self.dtype} cannot hold skip={self.skip}")

    def check(self, values: Array) -> None:
        live = values[values != self.skip]
        replace(self.live, shape=live.shape).check(live)

    def drawn(self, choices: Choices, raw: bool) -> Array | None:
        is_skipped = Flags(self.shape, self.dtype).drawn(choices, raw)
        if is_skipped is None:
            return None
        is_live = is_skipped >= 0 if choices.one_in(4) else is_skipped == 0
        if is_live.size and not is_live.any() and not choices.one_in(4):  # such a case shows little
            is_live = np.arange(is_live.size).reshape(self.shape) == choices.below(is_live.size)
        return self._filled(is_live, lambda live, _: live.drawn(choices, raw))

    def fixed(self, seed: int, raw: bool) -> Array:
        return self._filled(noise(self.shape, seed) % 8 > 0, lambda live, _: live.fixed(seed, raw))

    def fitted(self, values: Array) -> Array:
        return self._filled(values != self.skip, lambda live, places: live.fitted(values.ravel()[places]))

    def from_the_start(self, values: Array) -> Array:
        return np.where(values == self.skip, values, self.live.from_the_start(values))

    def mirrored(self, values: Array) -> Array:
        return np.where(np.flip(values) == self.skip, self.skip, self.live.mirrored(values))

    def _filled(self, is_live: Array, make: Callable[[Indices, Array], Array | None]) -> Array:
        """Those for which no index is left are skipped too."""
        places = np.flatnonzero(is_live)
        if self.live.are_distinct or not self.reach:
            places = places[: self.reach]
        values = np.full(self.shape, self.skip, np.int64)
        values.flat[places] = make(replace(self.live, shape=places.shape), places)
        return values


@dataclass(frozen=True)
class Flags(Rule):
    def check(self, values: Array) -> None:
        if len(others := values[(values != 0) & (values != 1)]):
            raise ValueError(f"{others[0]} is neither 0 nor 1")

    def drawn(self, choices: Choices, raw: bool) -> Array | None:
        count, row = prod(self.shape), (self.shape or (1,))[-1]
        if count > MOST_LISTED:
            return None
        lots, places = noise(self.shape, choices.below(_SEEDS)), np.arange(count).reshape(self.shape)
        match choices.pick(("half", "sparse", "dense", "a few a row", "starts of rows", "one", "full", "empty")):
            case "half" | "sparse" | "dense" as share:
                flags = lots % 8 < {"half": 4, "sparse": 1, "dense": 7}[share]
            case "a few a row":
                flags = np.argsort(np.atleast_1d(lots), kind="stable") < choices.between(1, 2)
            case "starts of rows":
                flags = places % max(row, 1) < np.atleast_1d(lots)[..., :1] % (row + 1)
            case "one":
                flags = places == choices.pick((count - 1, 0, choices.below(count)))
            case whole:
                flags = np.full(self.shape, whole == "full")
        return np.asarray(flags, np.int64).reshape(self.shape)

    def fixed(self, seed: int, raw: bool) -> Array:
        return np.asarray(noise(self.shape, seed) % 2)

    def fitted(self, values: Array) -> Array:
        return np.asarray(values != 0, np.int64)


@dataclass(frozen=True)
class RunningSums(Rule):
    """Along the last dim they rise from 0 to `total`, by at most `longest` at a time."""

    total: int
    longest: int

    @property
    def reach(self) -> int:
        return self.total + 1

    def require_possible(self, *, is_listed: bool) -> None:
        if self.total not in BY_DTYPE[self.dtype].integers:
            raise ValueError(f"{self.dtype} cannot hold the total of {self.total}")

    def check(self, values: Array) -> None:
        if (values != self.fitted(values)).any():
            raise ValueError(f"they must rise from 0 to {self.total}, by 0 to {self.longest} at a time")

    def drawn(self, choices: Choices, raw: bool) -> Array | None:
        if prod(self.shape) > MOST_LISTED:
            return None
        seed = choices.below(_SEEDS)
        lots = noise(self._runs, seed)
        match choices.pick(("any", "any", "many empty", "equal", "first", "last")):
            case "any":
                return self.fixed(seed, raw)
            case "many empty":
                return self._in_proportion(lots % 16 * (lots // 16 % 2))
            case "equal":
                return self._in_proportion(np.ones_like(lots))
            case "first":
                return self._summed(np.zeros_like(lots))
        return self.mirrored(self._summed(np.zeros_like(lots)))

    def fixed(self, seed: int, raw: bool) -> Array:
        return self._in_proportion(noise(self._runs, seed) % 16)

    def fitted(self, values: Array) -> Array:
        return self._summed(np.diff(values))

    def mirrored(self, values: Array) -> Array:
        return self.total - np.flip(values)

    @property
    def _runs(self) -> Shape:
        return *self.shape[:-1], self.shape[-1] - 1

    def _in_proportion(self, weights: Array) -> Array:
        ends = np.cumsum(weights, -1) * self.total // np.maximum(weights.sum(-1, keepdims=True), 1)
        return self._summed(np.diff(ends, prepend=0))

    def _summed(self, lengths: Array) -> Array:
        """What is too much comes off the last runs, and what is missing goes to the first that have room."""
        lengths = np.clip(lengths, 0, self.longest)
        missing = np.maximum(self.total - lengths.sum(-1, keepdims=True), 0)
        ends = np.cumsum(lengths, -1) + np.minimum(np.cumsum(self.longest - lengths, -1), missing)
        return np.concatenate([np.zeros_like(missing), np.minimum(ends, self.total)], -1)


@dataclass(frozen=True)
class Given(Rule):
    """By someone's function, which gives a strategy or else the values themselves. Only it knows what is right."""

    whose: str
    arguments: Hashable  # all that the function takes
    call: Callable[[], Any] = field(compare=False)

    def require_possible(self, *, is_listed: bool) -> None:
        if not is_listed and is_strategy(self._given()):
            raise ValueError("the case must list its values")

    def check(self, values: Array) -> None:
        if not is_strategy(given := self._given()) and (values != self._as_values(given)).any():
            raise ValueError(f"they must be {self._as_values(given).tolist()}")

    def drawn(self, choices: Choices, raw: bool) -> Array | None:
        if not is_strategy(given := self._given()):
            return self._as_values(given) if prod(self.shape) <= MOST_LISTED else None
        from hypothesis import strategies as st  # slow to import

        with self._blamed():
            example = choices.example(given) if prod(self.shape) <= MOST_LISTED else None
        if example is None:
            raise ValueError(f"{self.whose}: its strategy gives nothing here")
        if np.ndim(example) == 0 and (count := min(prod(self.shape), _MOST_ELEMENT_DRAWS)) > 1:
            elements = choices.example(st.lists(given, min_size=count, max_size=count))
            example = np.resize(elements or example, self.shape)
        return self._as_values(example)

    def fixed(self, seed: int, raw: bool) -> Array:
        return self._as_values(self._given())

    def fitted(self, values: Array) -> Array:
        return min(_examples_of(self), key=lambda example: np.abs(example.astype(float) - values.astype(float)).sum())

    def _given(self) -> Any:
        if not prod(self.shape):  # the function need not be ready for this, as `integers(0, N - 1)` is not
            return np.zeros(self.shape)
        with self._blamed():
            return self.call()

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            if type(error).__name__ == "UnsatisfiedAssumption":  # how a strategy says that it has drawn in vain
                raise
            raise BadInput(f"{self.whose}: its `values` raised {type(error).__name__}: {error}") from None

    def _as_values(self, example: Any) -> Array:
        try:
            values = np.asarray(example)
            values = np.full(self.shape, values) if values.ndim == 0 else values.reshape(self.shape)
            return held_exactly(values, self.dtype)
        except (TypeError, ValueError) as error:
            wanted = f"{self.dtype} {list(self.shape)}"
            raise BadInput(f"{self.whose}: its `values` gave {example!r:.80}, which is no {wanted}: {error}") from None


@lru_cache(256)
def _examples_of(rule: Given) -> list[Array]:
    if not is_strategy(given := rule._given()):
        return [rule._as_values(given)]
    if prod(rule.shape) > MOST_LISTED or not (examples := Fixed()._examples(given, _EXAMPLES)):
        raise ValueError(f"{rule.whose}: its strategy gives nothing here")
    return list(map(rule._as_values, examples))


def is_strategy(given: object) -> bool:
    return hasattr(given, "flatmap")


def held_exactly(numbers: Any, dtype: DType) -> Array:
    """As int64 or float64, and as the dtype holds them. Raises `ValueError` for one that it cannot hold."""
    element, values = BY_DTYPE[dtype], np.asarray(numbers)
    if element.part.is_float:
        with np.errstate(all="ignore"):
            rounded = values.astype(np.float64).astype(element.part.dtype).astype(np.float64)
        if not np.isfinite(rounded).all():
            raise ValueError("a case can list only finite values")
        return rounded
    held = range(2) if element.category == "bool" else element.integers
    if values.dtype.kind == "f" and (values % 1 != 0).any():
        raise ValueError(f"{dtype} holds only whole numbers")
    for value in (int(values.min()), int(values.max())) if values.size else ():
        if value not in held or value.bit_length() > 63:
            raise ValueError(f"the value {value} does not fit in {dtype}")
    return values.astype(np.int64)


def _least(dtype: DType) -> int:
    return BY_DTYPE[dtype].integers.start


def noise(shape: Shape, seed: int) -> Array:
    """Well-mixed non-negative numbers, by the finaliser of SplitMix64."""
    mixed = (np.arange(prod(shape), dtype=np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> shift) * np.uint64(factor)
    return (mixed >> 8).astype(np.int64).reshape(shape)
