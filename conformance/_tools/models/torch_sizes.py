"""The sizes of a `torch.export` program, which may be expressions of its dynamic dims."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._tools.models.nodes import NoCase, require_known_dims

_SYMBOL = re.compile(r"Symbol\('(\w+)'[^)]*\)")
# What sizes are made of, as sympy prints it.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Integer", "Float", "Identity", "ToFloat"), Fraction),
    **dict.fromkeys(("Rational", "IntTrueDiv", "FloatTrueDiv"), Fraction),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("floor", "FloorToInt"), math.floor),
    **dict.fromkeys(("ceiling", "CeilToInt"), math.ceil),
    **dict.fromkeys(("Pow", "PowByNatural"), lambda base, power: Fraction(float(base) ** power)),
    "TruncToInt": math.trunc,
    "CeilDiv": lambda a, b: -(-a // b),
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Max": max,
    "Min": min,
}


class _Dim(NamedTuple):
    """A dynamic dim of an input is `factor * symbol + offset`."""

    symbol: str
    factor: int = 1
    offset: int = 0

    def extent(self, value: int) -> int:
        return self.factor * value + self.offset

    def value(self, extent: int) -> int:
        return (extent - self.offset) // self.factor


def symbols_of(path: Path, program: Any, given: Mapping[str, int]) -> tuple[dict[str, int], dict[str, int]]:
    """The value of each symbol, and the sizes to show. A dim that is not given has the size of the example.

    Torch keeps no name that the user gave a dim, so it goes by its place, as in `input_ids.1`, or by its symbol.
    """
    inputs, ranges = list(_dynamic_dims(program["graph_module"]["graph"])), program["range_constraints"]
    dims = {place: dim for place, dim, _ in inputs} | {name: _Dim(name) for name in ranges if name.isidentifier()}
    require_known_dims(path, given, dims)
    symbols = {dim.symbol: dim.value(example) for _, dim, example in inputs}
    names: dict[str, str] = {}  # by symbol
    for name, extent in given.items():
        dim = dims[name]
        _require_exported_for(path, name, extent, dim, ranges[dim.symbol])
        if names.setdefault(dim.symbol, name) != name and symbols[dim.symbol] != dim.value(extent):
            raise BadInput(f"{path}: {name} follows from {names[dim.symbol]}, and cannot be {extent}")
        symbols[dim.symbol] = dim.value(extent)
    for place, dim, _ in inputs:
        names.setdefault(dim.symbol, place)
    return symbols, {name: dims[name].extent(symbols[symbol]) for symbol, name in names.items()}


def _dynamic_dims(graph: Any) -> Iterator[tuple[str, _Dim, int]]:
    """Of the inputs: each with its place, and its size in the example."""
    for name in (argument["as_tensor"]["name"] for argument in graph["inputs"] if "as_tensor" in argument):
        for axis, size in enumerate(graph["tensor_values"][name]["sizes"]):
            expression = size.get("as_expr") or {}
            if expression.get("hint") and len(symbols := _SYMBOL.findall(expression["expr_str"])) == 1:
                at_0, at_1 = (size_of(size, {symbols[0]: value}) for value in (0, 1))
                yield f"{name}.{axis}", _Dim(symbols[0], at_1 - at_0, at_0), expression["hint"]["as_int"]


def _require_exported_for(path: Path, name: str, extent: int, dim: _Dim, bounds: Any) -> None:
    least, most, value = bounds["min_val"] or 0, bounds["max_val"], dim.value(extent)
    least = 1 if least == 2 else least  # torch traces as if no size were 1, and then takes it
    if dim.extent(value) != extent or value < least or (most is not None and value > most):
        end = " on" if most is None else f" to {dim.extent(most)}"
        steps = f", in steps of {dim.factor}" if dim.factor > 1 else ""
        raise BadInput(f"{path}: it was exported for {name} from {dim.extent(least)}{end}{steps}")


def size_of(size: Any, symbols: Mapping[str, int]) -> int:
    if "as_int" in size:
        return int(size["as_int"])
    try:
        return int(_value(ast.parse(size["as_expr"]["expr_str"], mode="eval").body, symbols))
    except SyntaxError:
        raise ValueError("a size is not an expression") from None


def _value(tree: ast.expr, symbols: Mapping[str, int]) -> Any:
    match tree:
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            if name not in symbols:
                raise NoCase(f"a size is not known; give --dim {name}=N")
            return symbols[name]
        case ast.Call(ast.Name(function), arguments) if function in _FUNCTIONS:
            return _FUNCTIONS[function](*(_value(argument, symbols) for argument in arguments))
        case ast.Constant(int(number)):
            return number
        case ast.Constant(str(digits)):
            return float(digits)
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, symbols)
    raise NoCase(f"a size cannot be worked out: {ast.unparse(tree):.40}")
