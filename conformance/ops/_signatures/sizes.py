"""Builds a signature's sizes from their rules."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, islice, permutations, product
from math import prod
from typing import Any

from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.choices import Choices, Fixed
from tensor_conformance._basics.expressions import Expression
from tensor_conformance._basics.fields import MAX_RANK, Shape, with_extent
from tensor_conformance._basics.mending import mended, numbers_for
from tensor_conformance.ops._roles import Index, Role
from tensor_conformance.ops._signatures.declaration import Signature
from tensor_conformance.ops._signatures.variables import Choice, Size

Sizes = dict[str, Any]  # a value for each variable

_ROOM = 1 << 13  # elements of the largest operand, by default
_ROOM_TO_VARY, _MOST_ROOM_TO_VARY = 16, 1 << 18  # times the least that the fixed sizes need, and in elements
_MOST_ELEMENTS = 1 << 21  # of an enumerated case
_EDGES = (0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129)
_STEPS = 10  # from the least value, in multiples
_FAR = (255, 256, 257, 1023, 1025, 2049, 4099, 8213, 65541)  # past work groups, blocks of a scan and 16-bit counters
_FAR_TOGETHER = (1025, 257, 4099)
_MOST_COMBINATIONS = 64
_FEW = 64  # the most of a size that is made short in a large case
_LIST_LENGTHS = (1, 2, 0, 1, 3)


def drawn(
    signature: Signature,
    choices: Choices,
    wishes: Mapping[str, Any],
    *,
    also: Sequence[Expression] = (),
    is_empty: bool = False,
    room: int = _ROOM,
    least: int = 0,
) -> Sizes | None:
    """With these values as far as the rules allow, and `also` those.

    The largest operand has about `least` to `room` elements, if the other sizes can see to that.
    """
    sizes = {name: _any_value(signature, name, choices) for name in signature.variables} | dict(wishes)
    pinned = list(wishes)
    if (partners := [pair for pair in _partners(signature) if pair[0] in wishes]) and choices.one_in(3):
        wished, other = choices.pick(partners)
        sizes[other] = wishes.get(other, like(signature.variables[other], wishes[wished], choices))
    if is_empty and (names := may_be_zero(signature)):
        pinned.append(name := choices.pick(names))
        sizes[name] = (0, *sizes[name][1:]) if name in signature.lists else 0
    rules = [*signature.rules, *also]
    wanted = [] if is_empty else _wanted(signature, choices)
    for kept in [*rules, *wanted], rules:
        if (found := within(signature, sizes, kept, pinned, choices)) is not None:
            found = _grown(signature, found, kept, pinned, choices, least) if least else found
            return _within_room(signature, found, kept, pinned, choices, room)
    return None


@cached
def _partners(signature: Signature) -> list[tuple[str, str]]:
    """Pairs of sizes that one rule names, in both orders. A bound is tested only where both are long."""
    sizes = [n for n, v in signature.variables.items() if isinstance(v, Size) and n not in signature.lists]
    tied = ([name for name in rule.names if name in sizes] for rule in signature.rules)
    return list(dict.fromkeys(pair for names in tied for pair in permutations(names, 2)))


def may_be_zero(signature: Signature) -> list[str]:
    in_shapes = dict.fromkeys(name for role in signature.roles for dim in role.dims for name in dim.extent.names)
    return [name for name in in_shapes if 0 in signature.variables[name].values and name not in signature.returned]


def _wanted(signature: Signature, choices: Choices) -> list[Expression]:
    """That no operand is empty, and mostly that indices are not skipped just for lack of room."""
    roles = [role for role in signature.roles if not _has_returned_size(signature, role)]
    texts = [
        f"({dim.extent}) >= 1" for role in roles for dim in role.dims if dim.extent.text not in signature.variables
    ]
    for role in roles:
        if isinstance(role, Index) and role.unique and role.skip is not None and not choices.one_in(4):
            texts.append(f"{role.count} <= ({role.below})")
    return list(map(Expression, texts))


def _any_value(signature: Signature, name: str, choices: Choices) -> Any:
    variable = signature.variables[name]
    if isinstance(variable, Choice):
        return choices.pick(variable.values)
    count = choices.pick(_LIST_LENGTHS) if name in signature.lists else 1
    extents = tuple(like(variable, _any_extent(choices, variable), choices) for _ in range(count))
    if name in signature.returned:
        return () if name in signature.lists else 0
    return extents if name in signature.lists else extents[0]


def _any_extent(choices: Choices, size: Size) -> int:
    if size.tile and choices.one_in(2):
        return choices.between(1, 3 * size.tile)
    match choices.pick((*["small"] * 6, "one", "edge", "edge", "middling")):
        case "small":
            return choices.between(2, 9)
        case "edge":
            return choices.near_edge()
        case "middling":
            return choices.between(10, 300)
    return 1


def like(variable: Size | Choice, wish: int, choices: Choices) -> int:
    """A value that is drawn for one who would have liked this one."""
    if isinstance(variable, Size) and not variable.static:
        return variable.like(wish)
    return wish if wish in variable.usual else choices.pick([n for n in variable.usual if n] or variable.usual)


def towards(variable: Size | Choice, old: int, new: int) -> int:
    """The first value at or beyond `new`, seen from `old`; or else the last on that side."""
    values = variable.usual
    place = bisect_left(values, new) if new > old else bisect_right(values, new) - 1
    return values[min(max(place, 0), len(values) - 1)]


def extents_by_name(role: Role, shape: Shape) -> dict[str, Any]:
    """Of the dims that are a plain name. Raises `ValueError` for another rank."""
    spare = len(shape) - sum(not dim.is_many for dim in role.dims)
    if spare < 0 or (spare and not any(dim.is_many for dim in role.dims)):
        raise ValueError(f"{role.name}: its shape {list(shape)} is not of the form {role.shape!r}")
    extents, found = iter(shape), dict[str, Any]()
    for dim in role.dims:
        value = tuple(islice(extents, spare)) if dim.is_many else next(extents)
        if dim.extent.text.isidentifier():
            found.setdefault(dim.extent.text, value)
    return found


def within(
    signature: Signature, sizes: Sizes, rules: Sequence[Expression], pinned: Collection[str], choices: Choices
) -> Sizes | None:
    """The nearest that meet the rules. The `pinned` ones change only if nothing else helps."""

    def edits(sizes: Sizes, rule: Expression) -> Iterator[Sizes]:
        names = choices.some(rule.names, len(rule.names))
        for is_pinned, is_usual in (False, True), (True, True), (False, False), (True, False):
            for name in (name for name in names if (name in pinned) == is_pinned):
                for value in _values_for(signature, name, sizes, rule, choices, is_usual):
                    yield sizes | {name: value}

    return mended(sizes, rules, lambda sizes: sizes, edits, choices)


def _values_for(
    signature: Signature, name: str, sizes: Sizes, rule: Expression, choices: Choices, is_usual: bool
) -> Iterator[Any]:
    """A static size leaves its few usual values only as a last resort."""
    variable, old = signature.variables[name], sizes[name]
    if isinstance(variable, Choice) or (variable.static and is_usual and name not in signature.lists):
        options = variable.values if isinstance(variable, Choice) else variable.usual
        yield from choices.some(options, len(options) if is_usual else 0)
    elif name in signature.lists and is_usual:
        lengths = sorted(range(MAX_RANK + 1), key=lambda length: abs(length - len(old)))[1:]
        yield from ((*[variable.like(2)] * length, *old)[len(old) :] for length in lengths)
        for dim in reversed(range(len(old))):
            numbers = numbers_for(rule, sizes, old[dim], choices)
            yield from (with_extent(old, dim, number) for number in numbers if number in variable.values)
    elif is_usual != variable.static and name not in signature.lists:
        whole = Size(variable.min, variable.max, variable.multiple_of) if variable.static else variable
        numbers = (towards(whole, old, number) for number in numbers_for(rule, sizes, old, choices))
        # Zero meets most rules, and tests little.
        yield from (number for number in numbers if number != old and (number or (0 in rule.literals and not old)))


def largest(signature: Signature, sizes: Sizes) -> int:
    """Elements of an operand. An empty one counts by its other extents."""

    def count(role: Role) -> int:
        return prod(max(extent, 1) for _, extent in role.extents(sizes))

    roles = signature.present(sizes)
    if signature.returned:  # such a size mostly counts some of the listed values
        most = max((count(role) for role in roles if role.is_listed), default=1)
        sizes = sizes | {name: (most,) if name in signature.lists else most for name in signature.returned}
    return max(map(count, roles))


def _has_returned_size(signature: Signature, role: Role) -> bool:
    return any(name in dim.extent.names for name in signature.returned for dim in role.dims)


def _grown(
    signature: Signature,
    sizes: Sizes,
    rules: Sequence[Expression],
    pinned: Collection[str],
    choices: Choices,
    least: int,
) -> Sizes:
    """Sizes that nobody wished for take any scale. Then sizes are doubled in turn, until an operand is large enough."""
    in_shapes = {name for role in signature.roles for dim in role.dims for name in dim.extent.names}
    free = {n: v for n, v in signature.variables.items() if isinstance(v, Size) and not v.static and n in in_shapes}
    free = {name: size for name, size in free.items() if name not in (*signature.returned, *signature.lists)}
    wished, others = [name for name in free if name in pinned], [name for name in free if name not in pinned]

    def changed(name: str, extent: int) -> Sizes:
        return within(signature, sizes | {name: free[name].like(extent)}, rules, [name, *pinned], choices) or sizes

    doubled = list(free)
    if wished and others and choices.one_in(3):  # the bulk is in another operand, as when a token goes into a cache
        sizes, doubled = changed(choices.pick(wished), choices.up_to(_FEW)), others
    for name in others:
        factor = choices.up_to(2 * least // largest(signature, sizes | {name: free[name].like(1)}) + 1)
        sizes = changed(name, sizes[name] * factor)
    for name in choices.some(doubled, len(doubled)) * least.bit_length():
        if largest(signature, sizes) >= least:
            break
        sizes = changed(name, 2 * sizes[name])
    return sizes


def _within_room(
    signature: Signature,
    sizes: Sizes,
    rules: Sequence[Expression],
    pinned: Collection[str],
    choices: Choices,
    room: int,
) -> Sizes:
    """Halves sizes until the operands fit. Those that were wished for are what the case is about, and go last."""
    if (used := largest(signature, sizes)) <= room:
        return sizes
    free = {name: size for name, size in signature.variables.items() if isinstance(size, Size)}
    least = sizes | {name: () if name in signature.lists else size.like(1) for name, size in free.items()}
    longest = least | {name: sizes[name] for name in sorted(free.keys() & pinned, key=lambda n: _bulk(sizes[n]))[-1:]}
    room = max(
        room, min(_ROOM_TO_VARY * largest(signature, least), _MOST_ROOM_TO_VARY), 2 * largest(signature, longest)
    )
    while used > room:
        # Extents of 1 hide wrong strides, so a 2 is halved only when all the others are as small.
        order = sorted(free, key=lambda n: (sizes[n] == longest[n], _bulk(sizes[n]) <= 2, -_bulk(sizes[n])))
        halved = (sizes | {name: _halved(free[name], sizes[name])} for name in order)
        fitting = (
            within(signature, smaller, rules, [name, *pinned], choices)
            for name, smaller in zip(order, halved, strict=True)
            if smaller != sizes
        )
        better = next((smaller for smaller in fitting if smaller and largest(signature, smaller) < used), None)
        if better is None:
            break
        sizes, used = better, largest(signature, better)
    return sizes


def _bulk(value: int | Shape) -> int:
    return value if isinstance(value, int) else prod(value)


def _halved(size: Size, value: Any) -> Any:
    if isinstance(value, tuple):
        return with_extent(value, value.index(max(value)), _halved(size, max(value))) if value else value
    return towards(size, value, (value + 1) // 2) or value


def on_edges(signature: Signature) -> Iterator[tuple[Sizes, bool]]:
    """The sizes for every run to have, each with whether the quick profile leaves it out."""
    for number, (pins, is_far) in enumerate(_pins(signature)):
        sizes = drawn(signature, Fixed(number), pins)
        if sizes is not None and largest(signature, sizes) <= _MOST_ELEMENTS:
            yield sizes, is_far


def _pins(signature: Signature) -> Iterator[tuple[Sizes, bool]]:
    variables = {name: v for name, v in signature.variables.items() if name not in signature.returned}
    choices = {name: variable.values for name, variable in variables.items() if isinstance(variable, Choice)}
    sizes = {name: v for name, v in variables.items() if isinstance(v, Size) and name not in signature.lists}
    for name, values in choices.items():
        yield from (({name: value}, False) for value in values)
    for values in islice(product(*choices.values()), _MOST_COMBINATIONS if len(choices) > 1 else 0):
        yield dict(zip(choices, values, strict=True)), False
    for extent in 1, 4:  # equal sizes have paths of their own, and hide mixed-up ones
        yield {name: like(size, extent, Fixed()) for name, size in sizes.items()}, False
    for (first, one), (second, other) in combinations(sizes.items(), 2):
        yield {first: like(one, 6, Fixed()), second: like(other, 6, Fixed())}, False
    for name, size in sizes.items():
        near = [*size.usual] if size.static else [*map(size.like, _EDGES), *size.values[:_STEPS]]
        far = [] if size.static else [*map(size.like, _FAR), *([] if size.max is None else size.values[-2:])]
        yield from (({name: extent}, extent not in near) for extent in dict.fromkeys(near + far))
    for pair, extent in product([pair for pair in _partners(signature) if pair[0] < pair[1]], _FAR_TOGETHER):
        yield {name: like(sizes[name], extent, Fixed()) for name in pair}, extent != _FAR_TOGETHER[0]
