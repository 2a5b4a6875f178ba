"""Looks for a case that kills a mutant, on one live worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal, TypeVar

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.outcome import Fault
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.case import Steps
from tensor_conformance._tools.mutate import stand_ins
from tensor_conformance._tools.mutate.compiler import Compiler
from tensor_conformance._tools.mutate.mutants import Mutant
from tensor_conformance._tools.mutate.reach import Reach
from tensor_conformance._tools.mutate.usage import Usage
from tensor_conformance.shaders._shader import Shader, ShaderError, glsl_files

T = TypeVar("T")
Status = Literal["killed", "survived", "not_compiling", "identical", "explained", "unused"]

# Each variant of a shader gets this many cases before the next is compiled, which costs about as much.
FIRST_ROUND = 150


@dataclass(frozen=True)
class Fate:
    status: Status
    detail: str = ""
    killer: Steps = ()


class Hunter:
    def __init__(self, worker: Worker, reach: Reach, compiler: Compiler, usage: Usage) -> None:
        self._worker, self._compiler, self._usage = worker, compiler, usage
        # In both, whichever killed last comes first: the next mutant is usually on the same line.
        self._shaders = list(reach.cases)
        self._cases = {shader: list(cases) for shader, cases in reach.cases.items()}
        self.variants: dict[Path, list[Shader]] = {}
        for shader in reach.cases:
            for path in glsl_files(shader):
                self.variants.setdefault(path, []).append(shader)

    def judge(self, copies: Sequence[Mutant], most_cases: int | None = None) -> Fate:
        """Judges one change, in each copy of its file. `most_cases` is for each shader variant that includes one."""
        running = [mutant for mutant in copies if self._usage.may_run(mutant, self.variants[mutant.path])]
        if not running:
            return Fate("unused", "no case enters this block")
        mutants = {shader: mutant for mutant in running for shader in self.variants[mutant.path]}
        errors, tried = [], 0

        @cache
        def code_for(shader: Shader) -> bytes | None:
            try:
                return self._compiler.changed_code(mutants[shader], shader)
            except ShaderError as error:
                errors.append(str(error))
                return None

        for start, stop in pairwise([0, FIRST_ROUND, None]):
            for shader in filter(mutants.__contains__, self._shaders):
                cases = self._cases[shader][:most_cases][start:stop]
                if cases and (code := code_for(shader)):
                    if fate := self._first_kill({shader: code}, cases):
                        _move_to_front(self._shaders, shader)
                        _move_to_front(self._cases[shader], fate.killer)
                        return fate
                    tried += len(cases)
        if tried:
            return Fate("survived", f"passed {tried:,} cases")
        if errors:
            return Fate("not_compiling", errors[0].partition("error: ")[2].partition("\n")[0])
        if any(self._compiler.is_compiled_into(mutant, shader) for shader, mutant in mutants.items()):
            return Fate("identical", "it optimizes to the same SPIR-V")
        return Fate("unused", "no case uses a shader that has this code compiled in")

    def _first_kill(self, codes: dict[Shader, bytes], cases: list[Steps]) -> Fate | None:
        self._substitute(codes)
        for steps in cases:
            if self._worker.run(steps).fault and (fault := self._confirmed(codes, steps)):
                return Fate("killed", fault.kind, steps)
        return None

    def _confirmed(self, codes: dict[Shader, bytes], steps: Steps) -> Fault | None:
        """The original must pass and the mutant fail again, so that an earlier mutant's damage is no kill."""
        self._substitute({})
        if self._worker.run(steps).fault:
            self._worker.discard()
            if fault := self._worker.run(steps).fault:
                raise BadInput(f"without any mutant, a case passed once and now fails: {steps[-1]}: {fault.message}")
        self._substitute(codes)
        return self._worker.run(steps).fault

    def _substitute(self, codes: dict[Shader, bytes]) -> None:
        stand_ins.apply(self._worker, stand_ins.substitute, codes)


def _move_to_front(items: list[T], item: T) -> None:
    items.insert(0, items.pop(items.index(item)))
