"""Programs that are compiled once and run at many sizes.

Some dims of a case's inputs are symbols. An argument that follows them is an expression of the shapes that its own link
takes, as an exporter writes it, so no shape inside a chain or a graph has to be worked out in symbols.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import zip_longest
from math import prod
from typing import Any, NamedTuple

from tensor_conformance._basics.expressions import Expression
from tensor_conformance._basics.fields import Shape, fields_of, refuse, settle, with_extent
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.ops import Node, Op
from tensor_conformance.ops._dataflow import values_through
from tensor_conformance.ops._links import Composite, calls_in, links_of, with_links
from tensor_conformance.ops._steered import keeps_order

Expressions = tuple[tuple[str, str], ...]  # each argument's name and its text, as a case holds them

REST = "-1"  # as in `reshape(-1)`: what the other entries leave of the input's elements

_NAME = re.compile(r"(?:ops\[(\d+)\]\.)?(\w+)(?:\[(\d+)\])?")


class Argument(NamedTuple):
    """One integer of an op."""

    link: int
    field: str
    place: int | None  # in a list

    @classmethod
    def named(cls, name: str) -> "Argument":
        if not (match := _NAME.fullmatch(name)):
            refuse("expressions", f"{name!r} is not an argument such as 'index', 'shape[0]' or 'ops[1].stops[0]'")
        link, field, place = match.groups()
        return cls(int(link or 0), field, None if place is None else int(place))

    def name_in(self, op: Op) -> str:
        link = f"ops[{self.link}]." if isinstance(op, Composite) else ""
        return f"{link}{self.field}{'' if self.place is None else f'[{self.place}]'}"

    def value_in(self, link: Op) -> Any:
        value = fields_of(link)[self.field]
        return value if self.place is None else value[self.place]


def of_link(expressions: Expressions, link: int) -> dict[Argument, str]:
    named = ((Argument.named(name), text) for name, text in expressions)
    return {argument: text for argument, text in named if argument.link == link}


def stand_in(link: Op, values: Mapping[Argument, Any]) -> Op:
    """A copy with these values, which may be anything. It is only to be read."""
    twin = copy(link)
    vars(twin).clear()  # of what it has worked out from the old ones
    settle(twin, **fields_of(link) | _fields_with(link, values))
    return twin


def values_on(link: Op, texts: Mapping[Argument, str], shapes: Sequence[Sequence[Any]]) -> dict[Argument, Any]:
    """By the operators of the extents, whatever their type."""
    roles = link._roles(len(shapes), 1)
    names = {role.name: {"shape": shape} for role, shape in zip(roles, shapes, strict=False)}
    return {argument: Expression(text).over(names) for argument, text in texts.items()}


def link_on(link: Op, texts: Mapping[Argument, str], shapes: Sequence[Shape]) -> Op:
    """With the arguments that it has on inputs of these shapes. Raises `ValueError` where it has none."""
    if not texts:
        return link
    values = values_on(link, texts, shapes)
    for argument in (argument for argument, text in texts.items() if text == REST):
        entries = _fields_with(link, values | {argument: 1})[argument.field]
        if not prod(entries):
            refuse(argument.field, "beside an extent of 0, -1 could stand for any")
        values[argument] = prod(shapes[0]) // prod(entries)
    return link._assigned(_fields_with(link, values))


def _fields_with(link: Op, values: Mapping[Argument, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for (_, field, place), value in values.items():
        fields[field] = value if place is None else with_extent(fields.get(field, getattr(link, field)), place, value)
    return fields


def sizes_in(inputs: Iterable[TensorSpec]) -> dict[str, int]:
    """The extent that each symbol stands for."""
    sizes: dict[str, int] = {}
    for spec in inputs:
        for symbol, extent in zip(spec.symbols, spec.shape, strict=False):
            if symbol and sizes.setdefault(symbol, extent) != extent:
                refuse("symbols", f"{symbol} is both {sizes[symbol]} and {extent}")
    return sizes


def checked_expressions(
    given: Mapping[str, str] | Iterable[tuple[str, str]], op: Op, inputs: Sequence[TensorSpec]
) -> Expressions:
    """In the one form that they have in a case. Each must give the value that its argument has."""
    texts = {Argument.named(name): text for name, text in dict(given).items()}
    if texts and not sizes_in(inputs):
        refuse("expressions", "they need an input with `symbols`")
    expressions = tuple(sorted((argument.name_in(op), text) for argument, text in texts.items()))
    calls = calls_in(op, [spec.shape for spec in inputs])
    for argument, text in texts.items():
        name = f"expressions: {argument.name_in(op)}"
        try:
            link, own = calls[argument.link]
            value = argument.value_in(link)
        except (LookupError, TypeError):
            refuse(name, f"{op.name} has no such argument")
        if type(value) is not int or not isinstance(text, str):
            refuse(name, "only an integer can have one, which is a string")
        if text == REST and (argument.place is None or not keeps_order(type(link))):
            refuse(name, f"-1 does not stand for the rest in {link.name}")
        try:
            found = argument.value_in(link_on(link, of_link(expressions, argument.link), own))
        except ValueError as error:
            refuse(name, str(error))
        if found != value:
            refuse(name, f"it is {value}, and `{text}` is {found}")
    return expressions


def nodes_of(op: Op, shapes: Sequence[Shape]) -> Sequence[Node]:
    if isinstance(op, Composite):
        return op.nodes
    count, outputs = len(shapes), len(op.output_shapes(shapes))
    return [Node(op, tuple(range(count)), tuple(range(count, count + outputs)))]


def shapes_at(inputs: Iterable[TensorSpec], sizes: Mapping[str, int]) -> list[Shape]:
    """A symbol that is not among the sizes keeps its extent."""
    return [tuple(sizes.get(symbol or "", n) for n, symbol in zip_longest(x.shape, x.symbols)) for x in inputs]


def op_at(op: Op, expressions: Expressions, shapes: Sequence[Shape]) -> Op:
    """With the arguments that it has on inputs of these shapes. Raises `ValueError` where it has none."""
    if not isinstance(op, Composite):
        return link_on(op, of_link(expressions, 0), shapes)
    links: list[Op] = []

    def outputs(node: Node, read: list[Shape]) -> list[Shape]:
        links.append(link_on(node.op, of_link(expressions, len(links)), read[: len(node.inputs)]))
        return links[-1].output_shapes(read[: len(node.inputs)])

    values_through(op.nodes, shapes, outputs)
    return with_links(op, links)


def in_symbols(op: Op, expressions: Expressions) -> Iterator[Op]:
    """Stand-ins for its links, with each expression's text in the place of its value."""
    return (stand_in(link, of_link(expressions, number)) for number, link in enumerate(links_of(op)))
