"""Reads a model of either format, writes its cases into a folder, and says what came of each node."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

from tensor_conformance._basics.errors import BadInput, abridged
from tensor_conformance._formats.case_reader import case_files_in, stored_in
from tensor_conformance._formats.case_writer import file_of, to_entry
from tensor_conformance._formats.corpus import name_of
from tensor_conformance._formats.writing import write_atomically
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._tools.models import torch_graph
from tensor_conformance._tools.models.nodes import NO_MOVEMENT, Model, Node
from tensor_conformance.layouts import Buffer

_ZIP, _GIT_LFS = b"PK\x03\x04", b"version https://git-lfs"  # how such files begin
_LONGEST_NAME = 100  # characters of a node's, in a note or a listing
_MOST_REASONS, _MOST_KINDS = 12, 24  # in a summary, and in one of its lines


def read(path: Path, dims: Mapping[str, int]) -> Model:
    """The content tells the format. Raises `BadInput`."""
    if not path.is_file():
        raise BadInput(f"{path} is not {'a file' if path.exists() else 'there'}")
    with path.open("rb") as file:
        start = file.read(len(_GIT_LFS))
    if not start or start == _GIT_LFS:
        raise BadInput(f"{path} is {'only a pointer to a model; run `git lfs pull`' if start else 'empty'}")
    if start.startswith(_ZIP):
        return torch_graph.read(path, dims)
    if not find_spec("onnx"):
        raise BadInput(f"{path} is no torch.export program, and to read ONNX: pip install 'tensor-conformance[onnx]'")
    from tensor_conformance._tools.models import onnx_graph

    return onnx_graph.read(path, dims)


class Import:
    def __init__(self, path: Path, dims: Mapping[str, int], size_limit: int) -> None:
        model = read(path, dims)
        sizes = ", ".join(f"{name}={extent}" for name, extent in model.dims.items())
        self.source = f"{path.name} with {sizes}" if sizes else path.name
        self.nodes = [_within(node, size_limit) for node in model.nodes]
        self.cases: dict[Case, list[Node]] = {}
        for node in self.nodes:
            if isinstance(node.found, Case):
                self.cases.setdefault(node.found, []).append(node)
        self.files: dict[Case, Path] = {}
        self._written = 0

    def write(self, folder: Path) -> None:
        """Adds the cases that the folder lacks. No file is changed or removed."""
        held = dict(_entries_in(folder))
        for case, nodes in self.cases.items():
            entry = _entry(case)
            if not (file := held.get(_key(entry))):
                names = (folder / f"{name_of((case,), taken)}.json" for taken in count())
                file = next(name for name in names if not name.exists() and not name.is_symlink())
                more = f" and {len(nodes) - 1} more" if nodes[1:] else ""
                write_atomically(file, file_of([entry], f"{_named(nodes[0])}{more}, of {self.source}"))
                self._written += 1
            self.files[case] = file

    def listing(self) -> Iterator[str]:
        for node in self.nodes:
            yield f"{_named(node)}: {self.files[node.found] if isinstance(node.found, Case) else node.found}"

    def summary(self, folder: Path) -> Iterator[str]:
        imported = sum(map(len, self.cases.values()))
        yield f"{self.source}: {imported:,} of {len(self.nodes):,} nodes, as {len(self.cases):,} distinct cases"
        if self.cases:
            yield f"  {_counted(case.op.name for case in self.cases)}"
        by_reason: defaultdict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            if isinstance(node.found, str):
                by_reason[node.found].append(node)
        if by_reason:
            yield "left out:"
        reasons = sorted(
            by_reason, key=lambda reason: (reason != NO_MOVEMENT, "--dim" in reason, -len(by_reason[reason]))
        )
        for reason in reasons[:_MOST_REASONS]:
            nodes = by_reason[reason]
            kinds, example = _counted(node.kind for node in nodes), abridged(nodes[0].name, _LONGEST_NAME)
            such_as = "" if reason == NO_MOVEMENT else f" ({example}{', ...' if nodes[1:] else ''})"
            yield f"  {abridged(reason, 2 * _LONGEST_NAME)}: {kinds}{such_as}"
        if rest := [node for reason in reasons[_MOST_REASONS:] for node in by_reason[reason]]:
            yield f"  other reasons, which --verbose lists: {_counted(node.kind for node in rest)}"
        if self.cases:
            earlier = len(self.cases) - self._written
            yield f"wrote {self._written:,} to {folder}" + (f", which had the other {earlier:,}" if earlier else "")


def _within(node: Node, size_limit: int) -> Node:
    if isinstance(node.found, Case) and elements_held(node.found) > size_limit:
        return node._replace(found=f"past the size limit of {size_limit:,} elements (--size-limit)")
    return node


def _entry(case: Case) -> dict[str, Any]:
    """Unless one of its tensors is a view, it leaves the layouts open."""
    entry = to_entry((case,))
    if all(spec.layout == Buffer() for spec in case._tensors):
        del entry["output_layout"]
        for tensor in entry["inputs"]:
            del tensor["layout"]
    return entry | {"adapts": True}


def _entries_in(folder: Path) -> Iterator[tuple[str, Path]]:
    for file in case_files_in(folder) if folder.is_dir() else ():
        with suppress(BadInput):  # a file of another kind
            yield from ((_key(stored.data), file) for stored in stored_in([file]) if isinstance(stored.data, dict))


def _key(entry: Mapping[str, Any]) -> str:
    return json.dumps({**entry, "note": ""}, sort_keys=True)


def _named(node: Node) -> str:
    return abridged(f"{node.kind} {node.name}", _LONGEST_NAME)


def _counted(kinds: Iterable[str]) -> str:
    counts: Sequence[tuple[str, int]] = Counter(kinds).most_common()
    shown = [f"{number:,} {abridged(kind, _LONGEST_NAME)}" for kind, number in counts[:_MOST_KINDS]]
    others = sum(number for _, number in counts[_MOST_KINDS:])
    return ", ".join([*shown, f"{others:,} others"] if others else shown)
