"""Works out how an op's arguments must follow the symbols of its inputs, by trial: no op has code for it.

`fitted` tells which arguments depend on extents at all, and `output_shapes` whether a guess is right. Each link gets
the expressions that keep it valid at the most sizes.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple
from zlib import crc32

from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.fields import Shape, fields_of
from tensor_conformance._model.symbols import REST, Argument, link_on, nodes_of, shapes_at, sizes_in
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.ops import Node, Op
from tensor_conformance.ops._links import key_of, roles_of
from tensor_conformance.ops._steered import keeps_order
from tensor_conformance.strategies._variables import integer_arguments

Texts = Mapping[Argument, str]
Guess = tuple[Argument, str]
Score = tuple[bool, int]  # whether it is valid at the first sizes, and at how many
Values = list[Shape]  # the shape of each value so far, at one choice of sizes

_IN_PLACE_OF_ZERO = 12  # which the usual blocks divide
_MOST_GUESSES = 24  # for one link: a longer list is of indices or pieces, which are all alike


def expressions_for(op: Op, inputs: Sequence[TensorSpec], liked: Collection[str] = ()) -> dict[str, str] | None:
    """None if no program has these symbols. Of two texts that do as well, one that is `liked` is taken."""
    own = [spec.shape for spec in inputs]
    trials = [shapes_at(inputs, sizes) for sizes in _trial_sizes(sizes_in(inputs))]
    expressions: dict[str, str] = {}
    for number, node in enumerate(nodes_of(op, own)):
        link = _Link(number, node, [own[value] for value in node.inputs], trials)
        texts = link.best_texts(liked)
        outputs = [link.outputs(texts, values) for values in trials]
        if outputs[0] is None:
            return None
        own += node.op.output_shapes(link.shapes)
        trials = [values + made for values, made in zip(trials, outputs, strict=True) if made is not None]
        expressions |= {argument.name_in(op): text for argument, text in texts.items()}
    return expressions


def _trial_sizes(sizes: Mapping[str, int]) -> list[dict[str, int]]:
    """A program must be valid at the first, where each is another multiple of its own. Then each changes alone."""
    sizes = {symbol: size or _IN_PLACE_OF_ZERO for symbol, size in sizes.items()}
    multiples = {symbol: size * factor for factor, (symbol, size) in enumerate(sizes.items(), start=2)}
    alone = [sizes | {symbol: other} for symbol, n in sizes.items() for other in {5 * n, n + 1, n - 1, 1} - {0, n}]
    return [multiples, *alone]


class _Link(NamedTuple):
    number: int
    node: Node
    shapes: list[Shape]  # of its inputs, in the case itself
    trials: list[Values]

    def best_texts(self, liked: Collection[str]) -> Texts:
        """Greedy, by one argument at a time or else by two, as a length and its destination change only together."""
        best: Texts = {}
        if (score := self._score(best)) == (whole := (True, len(self.trials))):
            return best
        guesses = list(self._guesses(liked))[-_MOST_GUESSES:]
        guesses = Fixed(crc32(repr(key_of(self.node.op)).encode())).some(guesses, len(guesses))
        guesses.sort(key=lambda guess: (guess[1] not in liked, bool(liked) and guess[1] == REST))
        while score < whole:
            # Two entries of one list are tried only where the program needs them, since a long list has many pairs.
            pairs = [(a, b) for a, b in combinations(guesses, 2) if a[0].field != b[0].field or not score[0]]
            better = self._improved(best, score, zip(guesses)) or self._improved(best, score, pairs)
            if better is None:
                break
            best, score = better
        return best

    def _improved(self, texts: Texts, score: Score, ways: Iterable[Sequence[Guess]]) -> tuple[Texts, Score] | None:
        """With the first of the best ways added, if that does better."""
        better = None
        for added in ways:
            more = {**texts, **dict(added)}
            if len(more) == len(texts) + len(added) and (own := self._score(more)) > score:
                better, score = (more, own), own
                if own[1] == len(self.trials):
                    break
        return better

    def _score(self, texts: Texts) -> Score:
        """An op without raw arguments should not get any, as a bound that is left behind out of range would be."""
        if list(texts.values()).count(REST) > 1:
            return False, 0
        may_be_raw = self.node.op.is_raw(self.shapes)
        valid = [self.outputs(texts, values, may_be_raw=may_be_raw) is not None for values in self.trials]
        return valid[0], sum(valid)

    def outputs(self, texts: Texts, values: Values, *, may_be_raw: bool = True) -> list[Shape] | None:
        node, shapes = self.node, [values[value] for value in self.node.inputs]
        with suppress(ValueError):
            op = link_on(node.op, texts, shapes)
            outputs = op.output_shapes(shapes)
            fits = len(outputs) == len(node.outputs) and (
                node.destination is None or outputs == [values[node.destination]]
            )
            return outputs if fits and (may_be_raw or not op.is_raw(shapes)) else None
        return None

    def _guesses(self, liked: Collection[str]) -> Iterator[Guess]:
        """Each gives the value that its argument has in the case itself."""
        op, roles, varying = self.node.op, roles_of(self.node), self._varying_dims()
        fields = self._fields_that_follow(varying)
        for _, _, place, field in integer_arguments(op):
            if field not in fields:
                continue
            argument = Argument(self.number, field, place)
            texts = [*liked, REST] if keeps_order(type(op)) and place is not None else [*{*liked} - {REST}]
            for position, dim in varying:
                shape = self.shapes[position]
                if field not in op.per_dim_fields or place == dim - len(shape) + len(getattr(op, field)):
                    name = f"{roles[position].name}.shape[{dim}]"
                    texts += _relations(argument.value_in(op), name, shape[dim], any_part=keeps_order(type(op)))
            yield from ((argument, text) for text in sorted(set(texts)) if self._gives_its_value(argument, text))

    def _gives_its_value(self, argument: Argument, text: str) -> bool:
        with suppress(ValueError):
            return link_on(self.node.op, {argument: text}, self.shapes) == self.node.op
        return False

    def _varying_dims(self) -> list[tuple[int, int]]:
        """Each as the position of an input, and a dim of it."""
        return [
            (position, dim)
            for position, (value, shape) in enumerate(zip(self.node.inputs, self.shapes, strict=True))
            for dim, extent in enumerate(shape)
            if any(values[value][dim] != extent for values in self.trials)
        ]

    def _fields_that_follow(self, varying: Collection[tuple[int, int]]) -> set[str]:
        op, fields = self.node.op, set[str]()
        least = [
            tuple(1 if (position, dim) in varying else extent for dim, extent in enumerate(shape))
            for position, shape in enumerate(self.shapes)
        ]
        for shapes in least, *([values[value] for value in self.node.inputs] for values in self.trials):
            with suppress(ValueError):
                fitted = fields_of(op.fitted(shapes))
                fields.update(field for field, value in fields_of(op).items() if value != fitted[field])
        return fields - {*op.axis_fields, *op._static_fields}


def _relations(value: int, name: str, extent: int, *, any_part: bool) -> Iterator[str]:
    """By which the value may follow the extent of that name: at a distance, as a multiple, or as a part of it."""
    yield name if value == extent else f"{name} {'+' if value > extent else '-'} {abs(value - extent)}"
    if 0 < extent < value and value % extent == 0:
        yield f"{value // extent} * {name}"
    if 0 < value < extent and extent % value == 0 and (any_part or extent == 2 * value):
        yield f"{name} // {extent // value}"
