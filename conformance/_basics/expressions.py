"""The one expression language: Python's arithmetic, comparisons and logic, parsed and never passed to `eval`.

Shapes, `require`, `where`, triggers and the `when` of a known failure are all written in it. It may come from a file or
another program, so its length and its values are limited, and it can reach nothing but what its names are given.
"""

import ast
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any, TypeVar

from tensor_conformance._basics.errors import abridged, unknown
from tensor_conformance._basics.evaluation import (
    FUNCTIONS,
    NO_VALUE,
    OPERATORS,
    Evaluator,
    Names,
    Undefined,
    limited,
    truth_of,
    value_of,
    value_over,
)

T = TypeVar("T")

LONGEST = 2000  # characters
DEEPEST = 50  # levels of nesting

_QUOTED = 120  # characters of an expression that a message repeats
_SYNTAX = (
    *(ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Set, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.And, ast.Or, ast.Not),
    *(ast.GeneratorExp, ast.comprehension, ast.Store),
    *OPERATORS,
)


@dataclass(frozen=True)
class Expression:
    """Raises `ValueError` for a text that is not one."""

    text: str

    def __post_init__(self) -> None:
        _parsed(self.text)

    def value(self, names: Names) -> Any:
        """Raises `Undefined`, or a plain `ValueError` for a mistake such as adding a name to a number."""
        return self._evaluated(self.evaluator, names)

    def over(self, names: Names) -> Any:
        """`value`, of plain arithmetic on extents that may be a backend's own objects, such as symbolic integers."""
        return self._evaluated(partial(value_over, _parsed(self.text)), names)

    def holds(self, names: Names) -> bool:
        """A comparison that is undefined is false, as `x.shape[-2] > 1` is at rank 1, and the logic goes on from there.

        So `not (c)` holds exactly where `c` does not, and the order of the parts of an `or` does not matter.
        """
        return self._evaluated(truth_of(_parsed(self.text)), names)

    @property
    def evaluator(self) -> Evaluator:
        """`value`, for many cases at full speed: it raises one of `NO_VALUE`, or whatever a mistake does."""
        return value_of(_parsed(self.text))

    def _evaluated(self, evaluate: Callable[[Names], T], names: Names) -> T:
        try:
            return evaluate(names)
        except NO_VALUE as error:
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
        bound = [inner for node in nodes if isinstance(node, ast.GeneratorExp) for inner in _uses_of_its_variable(node)]
        free = (node for node in nodes if node not in called and node not in bound)
        return tuple(dict.fromkeys(node.id for node in free if isinstance(node, ast.Name)))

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

    @property
    def as_a_part(self) -> str:
        """Its text, so that `and` may join it to another."""
        tree = _parsed(self.text)
        is_loose = isinstance(tree, ast.IfExp) or (isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.Or))
        return f"({self.text})" if is_loose else self.text

    @cached_property
    def length(self) -> int:
        """How many things it tests: one, and one more for each `and` and `or`."""
        return 1 + sum(len(node.values) - 1 for node in ast.walk(_parsed(self.text)) if isinstance(node, ast.BoolOp))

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

    @cached_property
    def sought(self) -> list[tuple[str, Any]]:
        """Each part with each constant that is looked for in it, as in `'pad' in links`."""
        return [
            (ast.unparse(right), left.value)
            for node in ast.walk(_parsed(self.text))
            if isinstance(node, ast.Compare)
            for op, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
            if isinstance(op, (ast.In, ast.NotIn)) and isinstance(left, ast.Constant)
        ]

    def numbers(self, names: Names) -> Iterator[int]:
        """The value of each part of it that is an integer."""
        return (value for value in self.reading(names) if type(value) is int)

    def reading(self, names: Names) -> list[Any]:
        """The value of each part that has one. `x.shape[0]` is a part, and its `x` and `x.shape` are not."""
        values = []
        for node in self._parts:
            with suppress(LookupError, ArithmeticError, TypeError, ValueError):
                values.append(value_of(node)(names))
        return values

    @cached_property
    def _parts(self) -> list[ast.expr]:
        nodes = [node for node in ast.walk(_parsed(self.text)) if isinstance(node, ast.expr)]
        owners = [node.value for node in nodes if isinstance(node, (ast.Attribute, ast.Subscript))]
        return [node for node in nodes if node not in owners]

    def __str__(self) -> str:
        return self.text


def _uses_of_its_variable(loop: ast.GeneratorExp) -> list[ast.AST]:
    (source,) = loop.generators
    nodes = (node for part in (loop.elt, source.target, *source.ifs) for node in ast.walk(part))
    return [node for node in nodes if isinstance(node, ast.Name) and node.id == ast.unparse(source.target)]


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
            limited(value)
        case ast.Call(func=function) if getattr(function, "id", None) not in FUNCTIONS:
            raise ValueError(unknown("function", getattr(function, "id", getattr(function, "attr", "?")), FUNCTIONS))
        case ast.GeneratorExp(generators=[ast.comprehension(target=ast.Name(), is_async=0)]):
            if sum(isinstance(inner, ast.GeneratorExp) for inner in ast.walk(node)) > 1:
                raise ValueError("one `for` cannot be inside another")
        case ast.GeneratorExp():
            raise ValueError("write one `for` with one name, as in `any(in0.shape[d] == 1 for d in range(rank))`")
        case ast.BoolOp() | ast.UnaryOp() if any(
            isinstance(part, ast.GeneratorExp) for part in ast.iter_child_nodes(node)
        ):
            raise ValueError("a `for` gives a list, which is true whatever is in it; put it in `any` or `all`")
        case ast.Compare(ops=ops, comparators=others):
            for op, other in zip(ops, others, strict=True):
                if isinstance(op, (ast.Is, ast.IsNot)) and getattr(other, "value", 0) is not None:
                    raise ValueError("`is` is only for None; write `==`")
    if not isinstance(node, _SYNTAX):
        raise ValueError(f"the language has no {type(node).__name__}")
    for child in ast.iter_child_nodes(node):
        _require_our_syntax(child, depth + 1)
