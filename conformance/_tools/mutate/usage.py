"""Tells which blocks of a shader some case enters, by a copy of it that leaves a mark in each."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._tools.mutate import stand_ins
from tensor_conformance._tools.mutate.compiler import Compiler
from tensor_conformance._tools.mutate.mutants import Mutant, read_source
from tensor_conformance._tools.mutate.reach import Reach
from tensor_conformance._tools.mutate.tokens import Tokens
from tensor_conformance.backends.vulkan._spirv import reflect
from tensor_conformance.shaders._shader import Shader, ShaderError, compile_glsl

_VERSION = re.compile(r"^[ \t]*#[ \t]*version\b.*\n", re.MULTILINE)
_MACRO = re.compile(r"^[ \t]*#[ \t]*define\b(?:\\\r?\n|.)*", re.MULTILINE)
_MARKS = "conformance_marks"
_CASES_AT_ONCE = 16  # between two looks at the marks


class Body(NamedTuple):
    """The body of a function, a branch or a loop: from after its opening brace to its closing one."""

    start: int
    end: int


@cache
def blocks_of(source: str) -> list[Body]:
    """The bodies in the source, in the order in which they open."""
    tokens, blocks = Tokens(source), []
    switches = {tokens.find(index + 2) + 1 for index, token in enumerate(tokens) if token.text == "switch"}
    for index, token in enumerate(tokens):
        if token.text == "{" and tokens.at(index - 1).text in (")", "else", "do") and index not in switches:
            blocks.append(Body(token.end, tokens[tokens.find(index + 1)].start))
    return blocks


class Usage:
    """Tells whether some case runs a mutant's line, by as few cases as it takes. Where it cannot tell, one does."""

    def __init__(self, worker: Worker, reach: Reach, compiler: Compiler) -> None:
        self._worker, self._reach, self._compiler = worker, reach, compiler
        self._entered: dict[Path, set[int]] = {}  # the numbers of blocks
        self._searches: dict[Path, Iterator[Sequence[int]]] = {}

    def may_run(self, mutant: Mutant, variants: Sequence[Shader]) -> bool:
        """`variants` are the shaders that include its file."""
        path, place, blocks = mutant.path, mutant.change.start, blocks_of(mutant.source)
        around = [number for number, block in enumerate(blocks) if block.start <= place < block.end]
        if not around or any(macro.start() <= place < macro.end() for macro in _MACRO.finditer(mutant.source)):
            return True
        entered = self._entered.setdefault(path, set())
        search = self._searches.setdefault(path, self._search(path, blocks, list(variants)))
        while around[-1] not in entered and (found := next(search, None)) is not None:
            entered.update(found)
        return around[-1] in entered

    def _search(self, path: Path, blocks: list[Body], variants: list[Shader]) -> Iterator[Sequence[int]]:
        """The blocks that a few cases of one variant enter, then those of the next variant, and so round."""
        marked, everything = cache(self._marked), range(len(blocks))
        for start in range(0, max(len(self._reach.cases[shader]) for shader in variants), _CASES_AT_ONCE):
            for shader in variants:
                if not (cases := self._reach.cases[shader][start : start + _CASES_AT_ONCE]):
                    continue
                try:
                    code, binding = marked(shader, path)
                except ShaderError:
                    yield everything
                    return
                stand_ins.apply(self._worker, stand_ins.substitute_marked, shader, code, binding, len(blocks))
                if any(self._worker.run(steps).status != "passed" for steps in cases):
                    yield everything
                    return
                yield self._worker.call("apply", stand_ins.marks)

    def _marked(self, shader: Shader, path: Path) -> tuple[bytes, int]:
        """The SPIR-V, and the binding at which it wants a word for each block of the file."""
        binding = 1 + max((slot.binding for slot in reflect(self._compiler.original(shader)).slots), default=-1)
        texts = {file: read_source(file) for file in (shader.path, path)}
        for number, block in reversed(list(enumerate(blocks_of(texts[path])))):
            texts[path] = f"{texts[path][: block.start]} atomicOr({_MARKS}[{number}], 1u);{texts[path][block.start :]}"
        declaration = f"layout(binding = {binding}, std430) buffer ConformanceMarks {{ uint {_MARKS}[]; }};\n"
        texts[shader.path] = _VERSION.sub(lambda line: line[0] + declaration, texts[shader.path], count=1)
        return compile_glsl(shader, texts), binding
