"""Reads the graph of a saved `torch.export` program, which is JSON in a zip archive and has every tensor's shape.

`torch.export.load` would unpickle other parts of the archive, and so run whatever they say. Those stay unread.
"""

import ast
import json
import math
import operator
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._tools.models import nodes, torch_nodes
from tensor_conformance._tools.models.nodes import Call, Model, NoCase, Node, Tensor
from tensor_conformance.layouts import Buffer, Strided
from tensor_conformance.layouts._views import dense_strides

_GRAPH_FILE = re.compile(
    r"([^/]*/)?models/[^/]*\.json|serialized_exported_program\.json"
)  # since torch 2.8, and before
_LARGEST_GRAPH = 1 << 28  # bytes. A node takes about a thousand.
_STRIDED = 7  # among torch's layouts, the others of which are sparse
_DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"), start=1)),
    **dict(enumerate(("complex32", "complex64", "complex128", "bool", "bfloat16"), start=9)),
    **dict(enumerate(("uint16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"), start=28)),
    **dict(enumerate(("float8_e8m0fnu", "uint32", "uint64"), start=33)),
}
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


def read(path: Path, dims: Mapping[str, int]) -> Model:
    try:
        program = _program_in(path)
        graph = program["graph_module"]["graph"]
        symbols, stated = _symbols(path, program, dims)
        return Model(list(_Graph(graph, symbols).nodes()), stated)
    except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, TypeError, AttributeError) as error:
        raise BadInput(f"{path} is damaged: {error}") from None
    except LookupError as error:
        raise BadInput(f"{path} is damaged, or its format is new: its graph lacks {error}") from None


def _program_in(path: Path) -> Any:
    with ZipFile(path) as archive:
        found = [member for member in archive.infolist() if _GRAPH_FILE.fullmatch(member.filename)]
        if len(found) != 1:
            count = len(found) or "no"
            raise BadInput(f"{path} holds {count} exported programs; save one with torch.export.save")
        if found[0].file_size > _LARGEST_GRAPH:
            raise BadInput(f"{path}: its graph has over {_LARGEST_GRAPH >> 20} MiB, which is too much")
        with archive.open(found[0]) as stream:
            return json.loads(stream.read(_LARGEST_GRAPH))


def _symbols(path: Path, program: Any, dims: Mapping[str, int]) -> tuple[dict[str, int], dict[str, int]]:
    """The value of each, by its own name and by the name to show. One that is not given has that of the example.

    Torch keeps no name that the user gave a dim, so it also goes by its place, as in `input_ids.1`.
    """
    graph, places, symbols = program["graph_module"]["graph"], dict[str, str](), dict[str, int]()
    for name in (argument["as_tensor"]["name"] for argument in graph["inputs"] if "as_tensor" in argument):
        for axis, size in enumerate(graph["tensor_values"][name]["sizes"]):
            expression = size.get("as_expr", {"expr_str": ""})
            if (match := _SYMBOL.fullmatch(expression["expr_str"])) and expression.get("hint"):
                places[f"{name}.{axis}"], symbols[match[1]] = match[1], expression["hint"]["as_int"]
    ranges = program["range_constraints"]
    nodes.require_known_dims(path, dims, [*places, *filter(str.isidentifier, ranges)])
    given: dict[str, str] = {}
    for name, extent in dims.items():
        symbol = places.get(name, name)
        if dims[given.setdefault(symbol, name)] != extent:
            raise BadInput(f"{path}: {given[symbol]} and {name} are one dim, and cannot have two sizes")
        least, most = ranges[symbol]["min_val"] or 0, ranges[symbol]["max_val"]
        least = 1 if least == 2 else least  # torch traces as if no size were 1, and then takes it
        if extent < least or (most is not None and extent > most):
            raise BadInput(f"{path}: it was exported for {name} from {least}{f' to {most}' if most else ' on'}")
        symbols[symbol] = extent
    names = {symbol: place for place, symbol in reversed(places.items())}
    return symbols, {names.get(symbol, symbol): extent for symbol, extent in symbols.items()}


class _Graph:
    def __init__(self, graph: Any, symbols: Mapping[str, int]) -> None:
        self._graph, self._symbols = graph, symbols

    def nodes(self) -> Iterator[Node]:
        for node in self._graph["nodes"]:
            for argument in node["inputs"]:  # the branches of `cond`, and what runs under `no_grad` or `autocast`
                if inner := argument["arg"].get("as_graph"):
                    yield from _Graph(inner["graph"], self._symbols).nodes()
            target = node["target"].removeprefix("torch.ops.")
            kind = target.split(".")[1] if target.startswith("aten.") else target.removesuffix(".default")
            outputs = [one for output in node["outputs"] for one in _tensor_names(output)]
            if outputs and not target.startswith("higher_order."):  # the others check sizes, or work them out
                found = nodes.case_of(partial(self._translate, node, target, kind, outputs))
                yield Node(kind, node.get("name") or outputs[0], found)

    def _translate(self, node: Any, target: str, name: str, outputs: Sequence[str]) -> tuple[Call, Sequence[Tensor]]:
        kind = torch_nodes.kind_of(name)
        if not target.startswith("aten."):
            raise NoCase("not one of torch's own ops")
        if kind not in torch_nodes.TRANSLATED:
            is_alias = kind in ("alias", "detach", "lift_fresh")
            raise NoCase(
                nodes.NO_OP if kind in torch_nodes.WITHOUT_AN_OP else nodes.NO_CHANGE if is_alias else nodes.NO_MOVEMENT
            )
        given = {argument["name"]: self._argument(argument["arg"]) for argument in node["inputs"]}
        results = list(map(self._tensor, outputs))
        return torch_nodes.translated(kind, given, results), results

    def _argument(self, argument: Any) -> Any:
        ((form, value),) = argument.items()
        match form:
            case "as_none":
                return None
            case "as_tensor":
                return self._tensor(value["name"])
            case "as_tensors":
                return [self._tensor(one["name"]) for one in value]
            case "as_sym_int" | "as_optional_tensor":
                return self._argument(value)
            case "as_sym_ints" | "as_optional_tensors":
                return list(map(self._argument, value))
            case "as_name":
                return self._size(self._graph["sym_int_values"][value])
            case "as_float":
                return float(value)  # an infinity is a string
        return value

    def _tensor(self, name: str) -> Tensor:
        meta = self._graph["tensor_values"][name]
        if meta["layout"] != _STRIDED:
            raise NoCase("a sparse tensor")
        shape, strides = (tuple(map(self._size, meta[field])) for field in ("sizes", "strides"))
        offset = self._size(meta["storage_offset"])
        pairs = zip(shape, strides, dense_strides(shape), strict=True)
        is_dense = 0 in shape or (not offset and all(extent == 1 or own == dense for extent, own, dense in pairs))
        dtype = _DTYPES.get(meta["dtype"], f"number {meta['dtype']}")
        return Tensor(shape, dtype, Buffer() if is_dense else Strided(strides, offset))

    def _size(self, size: Any) -> int:
        if "as_int" in size:
            return int(size["as_int"])
        try:
            return int(self._value(ast.parse(size["as_expr"]["expr_str"], mode="eval").body))
        except SyntaxError:
            raise ValueError("a size is not an expression") from None

    def _value(self, tree: ast.expr) -> Any:
        match tree:
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                if name not in self._symbols:
                    raise NoCase(f"a size is not known; give it with --dim {name}=N")
                return self._symbols[name]
            case ast.Call(ast.Name(function), arguments) if function in _FUNCTIONS:
                return _FUNCTIONS[function](*map(self._value, arguments))
            case ast.Constant(int(number)):
                return number
            case ast.Constant(str(digits)):
                return float(digits)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._value(operand)
        raise NoCase(f"a size is worked out in a way that is not known here: {ast.unparse(tree):.40}")


def _tensor_names(output: Any) -> list[str]:
    return [one["name"] for one in ([output["as_tensor"]] if "as_tensor" in output else output.get("as_tensors", []))]
