"""Reads the graph of a saved `torch.export` program, which is JSON in a zip archive and has every tensor's shape.

`torch.export.load` would unpickle other parts of the archive, and so run whatever they say. Those stay unread.
"""

import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._tools.models import nodes, torch_nodes
from tensor_conformance._tools.models.nodes import Call, Model, NoCase, Node, Tensor
from tensor_conformance._tools.models.torch_sizes import size_of, symbols_of
from tensor_conformance.layouts import Buffer, Strided
from tensor_conformance.layouts._views import dense_strides

_GRAPH_FILE = re.compile(
    r"([^/]*/)?models/[^/]*\.json|serialized_exported_program\.json"
)  # since torch 2.8, and before
_LARGEST_GRAPH = 1 << 28  # bytes. A node takes about a thousand.
# The errors by which damage shows.
_OF_AN_ARCHIVE = BadZipFile, zlib.error, EOFError, OSError, RuntimeError
_OF_A_GRAPH = ValueError, TypeError, AttributeError, ArithmeticError, NoCase
_STRIDED = 7  # among torch's layouts, the others of which are sparse
_DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"), start=1)),
    **dict(enumerate(("complex32", "complex64", "complex128", "bool", "bfloat16"), start=9)),
    **dict(enumerate(("uint16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"), start=28)),
    **dict(enumerate(("float8_e8m0fnu", "uint32", "uint64"), start=33)),
}


def read(path: Path, dims: Mapping[str, int]) -> Model:
    try:
        program = _program_in(path)
        graph = program["graph_module"]["graph"]
        symbols, stated = symbols_of(path, program, dims)
        return Model(list(_Graph(graph, symbols).nodes()), stated)
    except (*_OF_AN_ARCHIVE, *_OF_A_GRAPH) as error:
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
        if not target.startswith("aten.") and kind not in torch_nodes.SCALINGS:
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
        return size_of(size, self._symbols)


def _tensor_names(output: Any) -> list[str]:
    return [one["name"] for one in ([output["as_tensor"]] if "as_tensor" in output else output.get("as_tensors", []))]
