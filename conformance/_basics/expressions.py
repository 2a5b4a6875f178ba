"""The one expression language: Python's arithmetic, comparisons and logic, parsed and never passed to `eval`.

Shapes, `require`, `where` and the `when` of a known failure are all written in it. It may come from a file or another
program, so its length and its values are limited, and it can reach nothing but what its names are given.
"""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, TypeVar

from tensor_conformance._basics.errors import abridged, unknown

T = TypeVar("T")
Names = Mapping[str, Any]  # a value that is itself a mapping has attributes, as `key` has in `key.shape`

LONGEST = 2000  # characters
DEEPEST = 50  # levels of nesting
WIDEST = 128  # bits of any integer on the way to the result

_QUOTED = 120  # characters of an expression that a message repeats
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
_SIGNS: dict[type, Callable[[Any], Any]] = {ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert}
_SYNTAX = (
    *(ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Set, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.And, ast.Or, ast.Not),
    *_ARITHMETIC,
    *_COMPARISONS,
    *_SIGNS,
)


class Undefined(ValueError):
    """An expression has no value here: it names what is not there, or divides by zero."""


_NO_VALUE = Undefined, LookupError, ZeroDivisionError


def _product(numbers: tuple[int, ...]) -> int:
    product = 1
    for number in numbers:
        product = _arithmetic(ast.Mult, product, number)
    return product


def _extreme(choose: Callable[..., Any], *arguments: Any) -> Any:
    if arguments == ((),):
        raise Undefined(f"{choose.__name__} of nothing")
    return choose(*arguments)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "cdiv": lambda a, b: -(-a // b),
    "diff": lambda numbers: tuple(after - before for before, after in pairwise(numbers)),
    "gcd": math.gcd,
    "is_power_of_two": lambda number: number > 0 and not number & (number - 1),
    "len": len,
    "max": lambda *arguments: _extreme(max, *arguments),
    "min": lambda *arguments: _extreme(min, *arguments),
    "prod": _product,
    "sum": lambda numbers: sum(numbers),
}


@dataclass(frozen=True)
class Expression:
    """Raises `ValueError` for a text that is not one."""

    text: str

    def __post_init__(self) -> None:
        _parsed(self.text)

    def value(self, names: Names) -> Any:
        """Raises `Undefined`, or a plain `ValueError` for a mistake such as adding a name to a number."""
        return self._evaluated(_value, names)

    def holds(self, names: Names) -> bool:
        """A comparison that is undefined is false, as `x.shape[-2] > 1` is at rank 1, and the logic goes on from there.

        So `not (c)` holds exactly where `c` does not, and the order of the parts of an `or` does not matter.
        """
        return self._evaluated(_truth, names)

    def _evaluated(self, evaluate: Callable[[ast.expr, Names], T], names: Names) -> T:
        try:
            return evaluate(_parsed(self.text), names)
        except _NO_VALUE as error:
            reason = f"there is no {error}" if isinstance(error, KeyError) else error
            raise Undefined(f"{self.quoted} has no value: {reason}") from None
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{self.quoted}: {error}") from None

    @property
    def quoted(self) -> str:
        return f"`{abridged(self.text, _QUOTED)}`"

    @cached_property
    def names(self) -> tuple[str, ...]:
        nodes = list(ast.walk(_parsed(self.text)))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        return tuple(dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name) and node not in called))

    @cached_property
    def attributes(self) -> set[str]:
        return {node.attr for node in ast.walk(_parsed(self.text)) if isinstance(node, ast.Attribute)}

    @cached_property
    def terms(self) -> set[str]:
        """Its names, each with the attribute and the item that it takes, such as `key.shape[-1]`."""
        return {ast.unparse(node) for node in self._parts if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript))}

    @cached_property
    def literals(self) -> tuple[int, ...]:
        nodes = ast.walk(_parsed(self.text))
        return tuple(dict.fromkeys(n.value for n in nodes if isinstance(n, ast.Constant) and type(n.value) is int))

    @cached_property
    def clauses(self) -> tuple["Expression", ...]:
        """The parts that `and` joins."""
        tree = _parsed(self.text)
        if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And):
            source = self.text.strip()
            parts = (type(self)(ast.get_source_segment(_enclosed(source), part) or source) for part in tree.values)
            return tuple(clause for part in parts for clause in part.clauses)
        return (self,)

    @cached_property
    def equated(self) -> list[tuple[str, Any]]:
        """Each part with each constant that it is tested for, as `dtype` is in `dtype in ("int8", "uint8")`."""
        found = []
        for node in (node for node in ast.walk(_parsed(self.text)) if isinstance(node, ast.Compare)):
            for op, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
                if isinstance(op, (ast.Eq, ast.NotEq)):
                    found += [(left, right), (right, left)]
                elif isinstance(op, (ast.In, ast.NotIn)):
                    found += [(left, item) for item in getattr(right, "elts", ())]
        return [(ast.unparse(part), other.value) for part, other in found if isinstance(other, ast.Constant)]

    def numbers(self, names: Names) -> Iterator[int]:
        """The value of each part of it that is an integer."""
        return (value for value in self.reading(names) if type(value) is int)

    def reading(self, names: Names) -> list[Any]:
        """The value of each part that has one. `x.shape[0]` is a part, and its `x` and `x.shape` are not."""
        values = []
        for node in self._parts:
            with suppress(LookupError, ArithmeticError, TypeError, ValueError):
                values.append(_value(node, names))
        return values

    @cached_property
    def _parts(self) -> list[ast.expr]:
        nodes = [node for node in ast.walk(_parsed(self.text)) if isinstance(node, ast.expr)]
        owners = [node.value for node in nodes if isinstance(node, (ast.Attribute, ast.Subscript))]
        return [node for node in nodes if node not in owners]

    def __str__(self) -> str:
        return self.text


def _enclosed(source: str) -> str:
    """So that it may run over several lines."""
    return f"({source}\n)"


@lru_cache(4096)
def _parsed(text: str) -> ast.expr:
    quoted = f"`{abridged(text, _QUOTED)}`"
    if len(text) > LONGEST:
        raise ValueError(f"{quoted} is longer than {LONGEST:,} characters")
    if not text.strip():
        raise ValueError("the expression is empty")
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(f"[{text}\n]", mode="eval")  # or `a) + (b` would pass, in the parentheses below
            tree = ast.parse(_enclosed(text.strip()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        hint = "; write `and`, `or` and `not` as Python does" if "&&" in text or "||" in text else ""
        raise ValueError(f"{quoted} is not an expression: {getattr(error, 'msg', error)}{hint}") from None
    try:
        _require_our_syntax(tree, 0)
    except ValueError as error:
        raise ValueError(f"{quoted}: {error}") from None
    return tree


def _require_our_syntax(node: ast.AST, depth: int) -> None:
    if depth > DEEPEST:
        raise ValueError(f"it is nested more than {DEEPEST} deep")
    match node:
        case ast.BinOp(op=ast.Div()):
            raise ValueError("`/` need not give a whole number; write `a // b`, or `cdiv(a, b)` to round up")
        case ast.Constant(value=value) if not isinstance(value, (int, float, str, type(None))):
            raise ValueError(f"{value!r} is not a number, a string or None")
        case ast.Constant(value=int(value)):
            _limited(value)
        case ast.Call(func=function) if getattr(function, "id", None) not in FUNCTIONS:
            raise ValueError(unknown("function", getattr(function, "id", getattr(function, "attr", "?")), FUNCTIONS))
        case ast.Compare(ops=ops, comparators=others):
            for op, other in zip(ops, others, strict=True):
                if isinstance(op, (ast.Is, ast.IsNot)) and getattr(other, "value", 0) is not None:
                    raise ValueError("`is` is only for None; write `==`")
    if not isinstance(node, _SYNTAX):
        raise ValueError(f"the language has no {type(node).__name__}")
    for child in ast.iter_child_nodes(node):
        _require_our_syntax(child, depth + 1)


def _truth(node: ast.expr, names: Names) -> bool:
    match node:
        case ast.BoolOp(op, parts):
            return (any if isinstance(op, ast.Or) else all)(_truth(part, names) for part in parts)
        case ast.UnaryOp(ast.Not(), operand):
            return not _truth(operand, names)
        case ast.IfExp(test, if_so, if_not):
            return _truth(if_so if _truth(test, names) else if_not, names)
    try:
        return bool(_value(node, names))
    except _NO_VALUE:
        return False


def _value(node: ast.expr, names: Names) -> Any:
    match node:
        case ast.Name(name):
            return names[name]
        case ast.Constant(value):
            return value
        case ast.BinOp(left, op, right):
            return _arithmetic(type(op), _value(left, names), _value(right, names))
        case ast.Compare(left, ops, others):
            pairs = pairwise(_value(side, names) for side in (left, *others))
            return all(_compared(type(op), *pair) for op, pair in zip(ops, pairs, strict=True))
        case ast.BoolOp(op, parts):
            for part in parts:
                if bool(result := _value(part, names)) == isinstance(op, ast.Or):
                    break
            return result
        case ast.UnaryOp(ast.Not(), operand):
            return not _value(operand, names)
        case ast.UnaryOp(sign, operand):
            return _limited(_SIGNS[type(sign)](_present(_value(operand, names))))
        case ast.Attribute(owner, attribute):
            if not isinstance(attributes := _present(_value(owner, names)), Mapping):
                raise TypeError(f"`{ast.unparse(owner)}` is not an operand, so it has no `{attribute}`")
            return attributes[attribute]
        case ast.Subscript(items, index):
            if isinstance(sequence := _present(_value(items, names)), Mapping):
                raise TypeError(f"`{ast.unparse(items)}` is an operand; write `{ast.unparse(items)}.shape[...]`")
            return sequence[_value(index, names)]
        case ast.Slice(start, stop, step):
            return slice(*(part and _value(part, names) for part in (start, stop, step)))
        case ast.Tuple(items) | ast.List(items) | ast.Set(items):
            return tuple(_value(item, names) for item in items)
        case ast.IfExp(test, if_so, if_not):
            return _value(if_so if _value(test, names) else if_not, names)
        case ast.Call(ast.Name(function), arguments):
            return _limited(FUNCTIONS[function](*(_present(_value(argument, names)) for argument in arguments)))
    raise AssertionError(ast.dump(node))


def _present(value: Any) -> Any:
    if value is None:
        raise Undefined("a part of it is None")
    return value


def _compared(op: type, left: Any, right: Any) -> bool:
    if op in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        left, right = _present(left), _present(right)
    return _COMPARISONS[op](left, right)


def _arithmetic(op: type, left: Any, right: Any) -> Any:
    for operand in left, right:
        if not isinstance(_present(operand), (int, float)):
            raise TypeError(f"{'an operand' if isinstance(operand, Mapping) else repr(operand)} is not a number")
    if op in (ast.Pow, ast.LShift) and not (isinstance(right, int) and 0 <= right <= WIDEST):
        raise ValueError(f"a power or a shift must be a whole number from 0 to {WIDEST}, not {right}")
    return _limited(_ARITHMETIC[op](left, right))


def _limited(value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > WIDEST:
        raise ValueError(f"a value in it has more than {WIDEST} bits")
    return value
