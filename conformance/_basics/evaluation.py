"""What the parts of an expression mean. Each becomes a function of the names, once, since many cases meet it."""

import ast
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

Names = Mapping[str, Any]  # a value that is a dict has attributes, as `key` has in `key.shape`
Evaluator = Callable[[Names], Any]

WIDEST = 128  # bits of any integer on the way to the result
LONGEST_RANGE = 4096

_REMEMBERED = 1 << 14  # a diagnosis has about a thousand terms in hand for each op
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
OPERATORS = (*_ARITHMETIC, *_COMPARISONS, *_SIGNS)


class Undefined(ValueError):
    """An expression has no value here: it names what is not there, or divides by zero."""


NO_VALUE = Undefined, LookupError, ZeroDivisionError


def _product(numbers: tuple[int, ...]) -> int:
    product = 1
    for number in numbers:
        product = _arithmetic(ast.Mult, product, number)
    return product


def _whole(items: Iterable[Any]) -> tuple[Any, ...]:
    """An omitted bound of a slice is None, which leaves a sum or an order of the bounds open."""
    return tuple(map(_present, items))


def _extreme(choose: Callable[..., Any], *arguments: Any) -> Any:
    if not (items := _whole(arguments[0]) if len(arguments) == 1 else arguments):
        raise Undefined(f"{choose.__name__} of nothing")
    return choose(items)


def _range(*bounds: int) -> tuple[int, ...]:
    if range(*bounds)[LONGEST_RANGE:]:
        raise ValueError(f"a range has at most {LONGEST_RANGE:,} numbers")
    return tuple(range(*bounds))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "all": all,
    "any": any,
    "cdiv": lambda a, b: -(-a // b),
    "diff": lambda numbers: tuple(after - before for before, after in pairwise(_whole(numbers))),
    "gcd": math.gcd,
    "is_power_of_two": lambda number: number > 0 and not number & (number - 1),
    "len": len,
    "max": lambda *arguments: _extreme(max, *arguments),
    "min": lambda *arguments: _extreme(min, *arguments),
    "prod": _product,
    "range": _range,
    "set": lambda items: tuple(sorted(set(_whole(items)))),
    "sorted": lambda items: tuple(sorted(_whole(items))),
    "sum": lambda numbers: sum(_whole(numbers)),
}


@lru_cache(_REMEMBERED)
def truth_of(node: ast.expr) -> Callable[[Names], bool]:
    """What has no value is false."""
    match node:
        case ast.BoolOp(op, values):
            parts, join = list(map(truth_of, values)), any if isinstance(op, ast.Or) else all
            return lambda names: join(part(names) for part in parts)
        case ast.UnaryOp(ast.Not(), operand):
            denied = truth_of(operand)
            return lambda names: not denied(names)
        case ast.IfExp(test, body, orelse):
            is_so, if_so, if_not = truth_of(test), truth_of(body), truth_of(orelse)
            return lambda names: if_so(names) if is_so(names) else if_not(names)
    value = value_of(node)

    def holds(names: Names) -> bool:
        try:
            return bool(value(names))
        except NO_VALUE:
            return False

    return holds


@lru_cache(_REMEMBERED)
def value_of(node: ast.expr) -> Evaluator:
    match node:
        case ast.Name(name):
            return operator.itemgetter(name)
        case ast.Constant(constant):
            return lambda _: constant
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return lambda _: -number
        case ast.BinOp(first, op, second):
            left, kind, right = value_of(first), type(op), value_of(second)
            return lambda names: _arithmetic(kind, left(names), right(names))
        case ast.Compare(first, [relation], [second]):
            left, compared, right = value_of(first), type(relation), value_of(second)
            return lambda names: _compared(compared, left(names), right(names))
        case ast.Compare(first, ops, others):
            sides = zip(ops, pairwise([first, *others]), strict=True)
            pairs = [value_of(ast.Compare(left, [op], [right])) for op, (left, right) in sides]
            return lambda names: all(pair(names) for pair in pairs)
        case ast.BoolOp(op, values):
            return _first_that_decides(list(map(value_of, values)), isinstance(op, ast.Or))
        case ast.UnaryOp(ast.Not(), operand):
            denied = value_of(operand)
            return lambda names: not denied(names)
        case ast.UnaryOp(sign, operand):
            signed, unsigned = _SIGNS[type(sign)], value_of(operand)
            return lambda names: limited(signed(_present(unsigned(names))))
        case ast.Attribute(owner, attribute):
            return _attribute(owner, attribute)
        case ast.Subscript(items, index):
            return _item(items, value_of(index))
        case ast.Slice(start, stop, step):
            bounds = [value_of(part or ast.Constant(None)) for part in (start, stop, step)]
            return lambda names: slice(*[bound(names) for bound in bounds])
        case ast.Tuple(elements) | ast.List(elements) | ast.Set(elements):
            parts = list(map(value_of, elements))
            return lambda names: tuple(part(names) for part in parts)
        case ast.IfExp(test, body, orelse):
            is_so, if_so, if_not = value_of(test), value_of(body), value_of(orelse)
            return lambda names: if_so(names) if is_so(names) else if_not(names)
        case ast.Call(ast.Name(name), given):
            function, arguments = FUNCTIONS[name], list(map(value_of, given))
            return lambda names: limited(function(*[_not_an_operand(argument(names)) for argument in arguments]))
        case ast.GeneratorExp(element, [source]):
            return _for_each(element, source)
    raise AssertionError(ast.dump(node))


def value_over(node: ast.expr, names: Names) -> Any:
    """Sums, differences, products and quotients, by the operators of whatever the names hold."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv() as op, right):
            return _ARITHMETIC[type(op)](value_over(left, names), value_over(right, names))
        case ast.Constant(int()) | ast.UnaryOp(ast.USub(), ast.Constant(int())):
            return value_of(node)(names)
        case ast.Subscript(ast.Attribute(ast.Name()), ast.Constant(int())):
            return value_of(node)(names)
    raise ValueError(f"`{ast.unparse(node)}` is not made of integers, extents such as `in0.shape[1]`, and + - * //")


class Scope(dict[str, Any]):
    """The names outside a `for`, and its own."""

    def __init__(self, outer: Names) -> None:
        self._outer = outer

    def __missing__(self, name: str) -> Any:
        self[name] = value = self._outer[name]
        return value


def _for_each(element: ast.expr, source: ast.comprehension) -> Evaluator:
    variable, items, filters = ast.unparse(source.target), value_of(source.iter), list(map(truth_of, source.ifs))
    is_a_test = isinstance(element, (ast.Compare, ast.BoolOp)) or isinstance(getattr(element, "op", None), ast.Not)
    result = truth_of(element) if is_a_test else value_of(element)

    def results(names: Names) -> tuple[Any, ...]:
        scope, found = Scope(names), []
        if not isinstance(each := _present(items(names)), tuple):
            raise TypeError(f"`{ast.unparse(source.iter)}` is not a list")
        for item in each:
            scope[variable] = item
            if not filters or all(keeps(scope) for keeps in filters):
                found.append(result(scope))
        return tuple(found)

    return results


def _first_that_decides(parts: list[Evaluator], deciding: bool) -> Evaluator:
    def value(names: Names) -> Any:
        for part in parts:
            if bool(result := part(names)) == deciding:
                break
        return result

    return value


def _attribute(node: ast.expr, attribute: str) -> Evaluator:
    owner = value_of(node)

    def value(names: Names) -> Any:
        if isinstance(attributes := owner(names), dict):
            return attributes[attribute]
        _present(attributes)
        raise TypeError(f"`{ast.unparse(node)}` is not an operand, so it has no `{attribute}`")

    return value


def _item(node: ast.expr, index: Evaluator) -> Evaluator:
    items = value_of(node)

    def value(names: Names) -> Any:
        if isinstance(sequence := _present(items(names)), dict):
            raise TypeError(f"`{ast.unparse(node)}` is an operand; write `{ast.unparse(node)}.shape[...]`")
        return sequence[index(names)]

    return value


def _present(value: Any) -> Any:
    if value is None:
        raise Undefined("a part of it is None")
    return value


def _not_an_operand(value: Any) -> Any:
    """Python would take it for the names of its attributes."""
    if isinstance(value, dict):
        raise TypeError("an operand is not a list; write its `.shape`, or another attribute")
    return _present(value)


def _compared(op: type, left: Any, right: Any) -> bool:
    if op in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
        left, right = _present(left), _present(right)
    elif op in (ast.In, ast.NotIn) and isinstance(right, dict):
        _not_an_operand(right)
    elif op in (ast.Eq, ast.NotEq) and isinstance(left, dict) != isinstance(right, dict) and None not in (left, right):
        raise TypeError("an operand can equal only another; compare one of its attributes")
    return _COMPARISONS[op](left, right)


def _arithmetic(op: type, left: Any, right: Any) -> Any:
    for operand in left, right:
        if not isinstance(_present(operand), (int, float)):
            raise TypeError(f"{'an operand' if isinstance(operand, dict) else repr(operand)} is not a number")
    if op in (ast.Pow, ast.LShift) and not (isinstance(right, int) and 0 <= right <= WIDEST):
        raise ValueError(f"a power or a shift must be a whole number from 0 to {WIDEST}, not {right}")
    return limited(_ARITHMETIC[op](left, right))


def limited(value: Any) -> Any:
    if isinstance(value, int) and value.bit_length() > WIDEST:
        raise ValueError(f"a value in it has more than {WIDEST} bits")
    return value
