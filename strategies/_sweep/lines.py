"""The lines along which a sweep grows. Each is a series of shells of calls, and ends at its goal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, cycle, islice, product
from math import prod
from typing import Any, NamedTuple

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import Shape
from tensor_conformance.ops._base import Call, Op, lead_position
from tensor_conformance.ops._edges import at_nearest_rank
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._signatures import sizes
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._signatures.variables import Choice, Size
from tensor_conformance.ops._steered import Steered
from tensor_conformance.strategies._sweep.variants import Variant

# The extent to reach, by the number of extents: past two blocks of 64, past two tiles of 32, and a whole vector.
_GOALS, _USUAL_GOAL = {1: 130, 2: 65}, 4
_HIGHEST_RANK = 4
_MOST_SIZE_COMBINATIONS = 65 * 65  # to which a signature with three or more sizes goes
_FEW_CALLS = 24  # for one shape. If an op has no more, its first is a better example than a drawn one.
_DRAWS, _DRAWS_OF_SIZES = 12, 4  # for one shape, until the rows admit one
_LISTS = ((), (2,), (2, 2))  # for a signature's list of dims
_WHOLE_TILES = (1, 0, 3)
_MOST_REMAINDERS = 1 << 14  # combinations; those of a tile of 128 by 128
EVERY, SOME, TILE = "every", "some", "tile"


class Shell(NamedTuple):
    """What takes a line one step further."""

    reach: Any  # an extent, words, or for a signature a level and its words
    wishes: Iterator[Iterator[Call]]  # of each of these, the first call that the rows admit is run


class Line(NamedTuple):
    kind: str  # EVERY call, SOME call of every shape, or every remainder of a TILE
    rank: int | None  # None where its shells have their own words
    shells: Iterator[Shell]
    is_owed: bool = False  # its first shell runs whatever the budget


def lines_of(variant: Variant, choices: Choices) -> list[Line]:
    op_type = variant.space.op_type
    if issubclass(op_type, Stated):
        by_size = _BySize(op_type, variant, choices)
        if by_size.sizes or by_size.own_tiles:
            return by_size.lines()
    return _ByShape(variant, choices).lines()


class _ByShape:
    def __init__(self, variant: Variant, choices: Choices) -> None:
        self._variant, self._choices, self._op_type = variant, choices, variant.space.op_type
        self._ranks_with_many: set[int] = set()  # calls for one shape

    def lines(self) -> list[Line]:
        ranks = list(self._variant.settings)
        lines = []
        for rank in [rank for rank in ranks if rank <= _HIGHEST_RANK] or ranks[:1]:
            if self._every_call((1,) * rank) is not None:
                lines.append(Line(EVERY, rank, self._shells(rank, lambda shape: _alone(self._every_call(shape)))))
            lines.append(Line(SOME, rank, self._shells(rank, lambda shape: iter([self._some_calls(shape)]))))
        for tile in self._variant.tiles:
            if high_enough := [rank for rank in ranks if rank >= len(tile)]:
                shells = _tile_shells(tile, lambda last, r=high_enough: self._some_calls(at_nearest_rank(last, r)))  # type: ignore[misc]
                lines.append(Line(TILE, None, shells, tile in self._variant.owed_tiles))
        return lines

    def _shells(self, rank: int, wishes_for: Callable[[Shape], Iterator[Iterator[Call]]]) -> Iterator[Shell]:
        if not rank:
            yield Shell(max(_GOALS.values()), wishes_for(()))
            return
        for extent in range(1, _GOALS.get(rank, _USUAL_GOAL) + 1):
            shapes = _shell_of([range(not self._variant.has_empty_cases, extent + 1)] * rank, is_first=extent == 1)
            yield Shell(extent, chain.from_iterable(map(wishes_for, shapes)))

    def _every_call(self, shape: Shape) -> Iterator[Call] | None:
        if not issubclass(self._op_type, Steered):
            return None
        forms = (form for s in self._variant.settings[len(shape)] for form in self._op_type.forms_in(s.row))
        calls = self._op_type.every_call(shape, list(dict.fromkeys(forms)))
        return None if calls is None else iter(calls)

    def _some_calls(self, shape: Shape) -> Iterator[Call]:
        if len(shape) not in self._ranks_with_many:
            listed = list(islice(self._every_call(shape) or (), _FEW_CALLS + 1))
            if len(listed) > _FEW_CALLS:
                self._ranks_with_many.add(len(shape))
            elif listed and all(inputs[0] == shape for _, inputs in listed):
                yield from listed
                return
        drawn = () if 0 in shape else self._drawn(shape)
        calls = chain(drawn, islice(self._every_call(shape) or (), _FEW_CALLS))
        yield from (call for call in calls if _lead_shape(*call) == shape)

    def _drawn(self, shape: Shape) -> Iterator[Call]:
        settings, dtype = self._variant.settings[len(shape)], self._variant.element.dtype
        inputs = self._variant.space.usual_input_count
        frames = [Frame(shape, s.row, dtype, s.output_ranks, inputs, keeps_shape=True) for s in settings]
        return filter(None, (self._op_type.draw(self._choices, frame) for frame in islice(cycle(frames), _DRAWS)))


class _BySize:
    """A signature's shapes follow from its sizes. Those that cost a compilation count among its choices."""

    def __init__(self, op_type: type[Stated], variant: Variant, choices: Choices) -> None:
        self._op_type, self._stated, self._variant, self._choices = op_type, op_type._signature, variant, choices
        self.sizes: dict[str, Size] = {}
        self._options: dict[str, Sequence[Any]] = {}
        for name, variable in self._stated.variables.items():
            if name in self._stated.returned:
                continue
            if name in self._stated.lists:
                self._options[name] = [tuple(sizes.like(variable, n, choices) for n in dims) for dims in _LISTS]
            elif isinstance(variable, Choice):
                self._options[name] = variable.values
            elif variable.static:
                self._options[name] = variable.usual
            else:
                self.sizes[name] = variable
        self._single = {
            name: size
            for name, size in self._stated.variables.items()
            if isinstance(size, Size) and name not in self._stated.lists and name not in self._stated.returned
        }
        self._to_be_returned = {name: () if name in self._stated.lists else 0 for name in self._stated.returned}
        self.own_tiles = {name: size.tile for name, size in self._single.items() if size.tile}

    def lines(self) -> list[Line]:
        lines = [
            Line(EVERY, None, self._shells(lambda pins: _alone(self._every_call(pins)))),
            Line(SOME, None, self._shells(lambda pins: iter([self._some_calls(pins)]))),
        ]
        for of_row in self._variant.tiles or [()]:
            if tiles := self._tiles_by_size(of_row):
                starts = self._starts(tiles)
                calls_for = partial(self._some_calls_past, starts)
                shells = _tile_shells(tuple(tiles.values()), calls_for, are_further=any(starts.values()))
                lines.append(Line(TILE, None, shells, self._variant.is_first or of_row in self._variant.owed_tiles))
        return lines

    def _tiles_by_size(self, of_row: Shape) -> dict[str, int]:
        """A row's tile is along the last dims of the lead."""
        last_dims = [dim.extent.text for dim in reversed(self._stated.lead.dims)]
        named = reversed(list(zip(last_dims, reversed(of_row), strict=False)))
        return {name: length for name, length in named if name in self.sizes} | self.own_tiles

    def _starts(self, tiles: Mapping[str, int]) -> dict[str, int]:
        """For each size, the whole tiles below its least value that the rules allow."""
        least = {name: self._single[name].like(1) for name in tiles}
        found = sizes.within(self._stated, self._wished(least), list(self._stated.rules), least, self._choices) or least
        return {name: found[name] // length * length * (found[name] > length) for name, length in tiles.items()}

    def _shells(self, wishes_for: Callable[[dict[str, int]], Iterator[Iterator[Call]]]) -> Iterator[Shell]:
        if not (count := len(self.sizes)):
            return
        goal = _GOALS.get(count) or max(int(_MOST_SIZE_COMBINATIONS ** (1 / count)), _USUAL_GOAL)
        seen: set[Shape] = set()
        for level in range(1, goal + 1):
            ranges = [self._least_values(size, level) for size in self.sizes.values()]
            if new := [values for values in product(*ranges) if values not in seen]:
                seen.update(new)
                reach = "with " + ", ".join(
                    f"{name} <= {values[-1]}" for name, values in zip(self.sizes, ranges, strict=True)
                )
                pins = (dict(zip(self.sizes, values, strict=True)) for values in new)
                yield Shell((level, reach), chain.from_iterable(map(wishes_for, pins)))

    def _least_values(self, size: Size, count: int) -> range:
        has_zero = 0 in size.values
        return size.values[has_zero and not self._variant.has_empty_cases : count + has_zero] or size.values

    def _every_call(self, pins: Mapping[str, int]) -> Iterator[Call]:
        for values in product(*self._options.values()):
            with suppress(ValueError):  # it breaks a rule
                given = {**self._to_be_returned, **pins, **dict(zip(self._options, values, strict=True))}
                yield from filter(None, [self._op_type._call(given)])

    def _some_calls(self, pins: Mapping[str, int]) -> Iterator[Call]:
        for _ in range(_DRAWS_OF_SIZES):
            found = sizes.within(self._stated, self._wished(pins), list(self._stated.rules), pins, self._choices)
            if not found or not pins.items() <= found.items():  # the rules have no room for these
                return
            yield from filter(None, [self._op_type._call(found)])

    def _wished(self, pins: Mapping[str, int]) -> dict[str, Any]:
        wished: dict[str, Any] = {name: size.like(self._choices.between(2, 3)) for name, size in self.sizes.items()}
        wished |= {name: self._choices.pick(values) for name, values in self._options.items()}
        return {**wished, **self._to_be_returned, **pins}

    def _some_calls_past(self, starts: Mapping[str, int], extents: Shape) -> Iterator[Call]:
        pins = {name: start + extent for (name, start), extent in zip(starts.items(), extents, strict=True)}
        is_possible = all(extent in self._single[name].values for name, extent in pins.items())
        return self._some_calls(pins) if is_possible else iter(())


def _tile_shells(
    tile: Shape, calls_for: Callable[[Shape], Iterator[Call]], are_further: bool = False
) -> Iterator[Shell]:
    """First with as many whole tiles along each dim, and then with every mix of those numbers."""
    what = f"every remainder of a tile of {' by '.join(map(str, tile))}"
    if prod(tile) <= _MOST_REMAINDERS:
        remainders = list(product(*(range(1, length + 1) for length in tile)))
    else:
        what += ", in each dim but not in every combination,"
        remainders = [tuple(number % length + 1 for length in tile) for number in range(max(tile))]
    alike = [(count,) * len(tile) for count in _WHOLE_TILES]
    mixed = [counts for counts in product(_WHOLE_TILES, repeat=len(tile)) if counts not in alike]
    for words, all_counts in ("", alike), (", in any mix", mixed):
        shapes = (
            tuple(count * length + rest for count, length, rest in zip(counts, tile, rests, strict=True))
            for counts, rests in product(all_counts, remainders)
        )
        if all_counts:
            whole = "whole tiles more than the least" if are_further else "whole tiles"
            yield Shell(f"{what} after 0, 1 and 3 {whole}{words}", map(calls_for, shapes))


def _shell_of(ranges: Sequence[range], *, is_first: bool) -> Iterator[Shape]:
    """The shapes in which some extent is the last of its range. The first shell has those inside it too."""
    if is_first:
        yield from product(*ranges)
        return
    for dim in range(len(ranges)):
        yield from product(*(extents[:-1] for extents in ranges[:dim]), ranges[dim][-1:], *ranges[dim + 1 :])


def _alone(calls: Iterator[Call] | None) -> Iterator[Iterator[Call]]:
    return (iter([call]) for call in calls or ())


def _lead_shape(op: Op, inputs: Sequence[Shape]) -> Shape:
    return [*inputs, *op.infer_shapes(inputs)][lead_position(op)] if op._names_its_operands else inputs[0]
