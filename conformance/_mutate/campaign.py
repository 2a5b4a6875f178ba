"""One mutation run: which mutants there are, and a verdict on each."""

import os
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from tensor_conformance._backend import Unavailable
from tensor_conformance._errors import BadInput, unknown
from tensor_conformance._files.case_writer import to_entry
from tensor_conformance._mutate.compiler import Compiler
from tensor_conformance._mutate.hunt import FIRST_ROUND, Hunter, Verdict
from tensor_conformance._mutate.mutants import Key, Mutant, mutants_of
from tensor_conformance._mutate.reach import learn
from tensor_conformance._mutate.report import Judged, Report
from tensor_conformance._suite.request import Request
from tensor_conformance._worker.worker import Worker


@dataclass(frozen=True)
class Scope:
    files: Sequence[str]  # none: all
    sample: int | None
    most_cases: int | None
    equivalents: Mapping[Key, str]
    recheck: bool  # give the explained mutants every case, not only the first few
    earlier: Report | None


@contextmanager
def live_worker(request: Request) -> Iterator[Worker]:
    """Also keeps Hypothesis's cache out of the user's folder."""
    (agenda,) = request.agendas
    with TemporaryDirectory() as scratch, patch.dict(os.environ, HYPOTHESIS_STORAGE_DIRECTORY=scratch):
        try:
            worker = agenda.open(request.options)
            try:
                yield worker
            finally:
                worker.discard()
        except Unavailable as reason:
            raise BadInput(f"backend {agenda.target} is unavailable: {reason}") from None


class Campaign:
    """Making one runs the suite once."""

    def __init__(self, worker: Worker, request: Request, scope: Scope) -> None:
        self._scope, options = scope, request.options
        self._reach, compiler = learn(worker, request), Compiler()
        self._hunter = Hunter(worker, self._reach, compiler)
        paths = _named(sorted(self._hunter.variants))
        everything = {mutant.key: mutant for name, path in paths.items() for mutant in mutants_of(path, name)}
        files = {_file_meant(name, paths) for name in scope.files} or paths.keys()
        self.mutants = [mutant for key, mutant in everything.items() if key.file in files]
        # With --op, a file that no case reached may well be in use.
        gone = [key for key in scope.equivalents if key not in everything and (key.file in paths or not options.op)]
        self.report = Report(
            backend=worker.description.label,
            device=worker.description.device,
            profile=options.profile,
            seed=options.seed,
            cases=self._reach.passed,
            failing_cases=self._reach.failed,
            generated=len(self.mutants),
            fingerprints={
                name: sha256(b"".join(sorted(map(compiler.original, self._hunter.variants[path])))).hexdigest()
                for name, path in paths.items()
            },
            stale=[f"{_described(key)}: there is no such mutant" for key in gone],
            mutants=[],
        )
        if scope.sample and scope.sample < len(self.mutants):
            places = random.Random(options.seed).sample(range(len(self.mutants)), scope.sample)
            self.mutants = [self.mutants[place] for place in sorted(places)]

    def __str__(self) -> str:
        report = self.report
        return (
            f"{report.backend} on {report.device}: {report.cases:,} cases pass, "
            f"using {len(self._reach.cases)} shader variants; {len(self.mutants):,} mutants to judge"
        )

    def run(self) -> Iterator[Judged]:
        """Fills `report` as it goes."""
        settled = self._settled()
        for mutant in self.mutants:
            judged = settled.get(mutant.key) or self._judge(mutant)
            judged.line_number = mutant.line_number
            if mutant.key in self._scope.equivalents and judged.status != "explained":
                self.report.stale.append(f"{_described(mutant.key)}: it is {judged.status.replace('_', ' ')}")
            self.report.mutants.append(judged)
            yield judged

    def _judge(self, mutant: Mutant) -> Judged:
        scope = self._scope
        reason = scope.equivalents.get(mutant.key)
        verdict = self._hunter.judge(mutant, FIRST_ROUND if reason and not scope.recheck else scope.most_cases)
        if reason and verdict.status == "survived":
            verdict = Verdict("explained", reason)
        return Judged(
            **mutant.key._asdict(),
            line_number=mutant.line_number,
            kind=mutant.edit.kind,
            status=verdict.status,
            detail=verdict.detail,
            case=to_entry(verdict.killer) if verdict.killer else None,
        )

    def _settled(self) -> dict[Key, Judged]:
        """The earlier verdicts that stand: the shaders are the same, and the killer is still among the cases."""
        earlier, now = self._scope.earlier, self.report
        if earlier is None or (earlier.backend, earlier.device) != (now.backend, now.device):
            return {}
        cases = {str(to_entry(steps)) for cases in self._reach.cases.values() for steps in cases}
        return {
            judged.key: judged
            for judged in earlier.mutants
            if earlier.fingerprints.get(judged.file) == now.fingerprints.get(judged.file)
            and (judged.status in ("not_compiling", "identical") or str(judged.case) in cases)
        }


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """By their names alone, unless two share one."""
    names, root = [path.name for path in paths], os.path.commonpath([path.parent for path in paths])
    return {path.name if names.count(path.name) == 1 else str(path.relative_to(root)): path for path in paths}


def _file_meant(given: str, paths: Mapping[str, Path]) -> str:
    for name, path in paths.items():
        if given == name or Path(given).resolve() == path:
            return name
    raise BadInput(f"--file takes a file that some case uses: {unknown('file', given, paths)}")


def _described(key: Key) -> str:
    return f"{key.file}: `{key.line}` -> `{key.becomes}`"
