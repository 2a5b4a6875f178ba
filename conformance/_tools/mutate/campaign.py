"""One mutation run: which mutants there are, and a verdict on each."""

import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from tensor_conformance._basics.errors import BadInput, unknown
from tensor_conformance._formats.case_writer import to_entry
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.backend import Unavailable
from tensor_conformance._run.request import Request
from tensor_conformance._tools.mutate.compiler import Compiler
from tensor_conformance._tools.mutate.copies import find_copies, merged
from tensor_conformance._tools.mutate.hunt import FIRST_ROUND, Fate, Hunter
from tensor_conformance._tools.mutate.mutants import Key, Mutant, mutants_of
from tensor_conformance._tools.mutate.reach import learn
from tensor_conformance._tools.mutate.report import Judged, Report
from tensor_conformance._tools.mutate.usage import Usage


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
    """The worker of the request's one backend."""
    (agenda,) = request.agendas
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
        self._hunter = Hunter(worker, self._reach, compiler, Usage(worker, self._reach, compiler))
        variants = self._hunter.variants
        paths = _named(sorted(variants))
        names = {path: name for name, path in paths.items()}
        groups = find_copies({path: self._reach.dtypes_of(shaders) for path, shaders in variants.items()})
        # From here on a mutant is a list: the same change in each copy of its file that has the line.
        mutants = [copies for group in groups for copies in merged(mutants_of(path, names[path]) for path in group)]
        everything = {mutant.key for copies in mutants for mutant in copies}
        files = {_file_meant(name, paths) for name in scope.files} or paths.keys()
        self.mutants = [copies for copies in mutants if any(mutant.key.file in files for mutant in copies)]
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
                names[path]: _fingerprint(compiler.original(shader) for copy in group for shader in variants[copy])
                for group in groups
                for path in group
            },
            copies=[[names[path] for path in group] for group in groups if len(group) > 1],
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
        for copies in self.mutants:
            explained = [mutant.key for mutant in copies if mutant.key in self._scope.equivalents]
            judged = settled.get(copies[0].key) or self._judge(copies, explained)
            judged.line_number = copies[0].line_number
            if judged.status != "explained":
                self.report.stale += [
                    f"{_described(key)}: it is {judged.status.replace('_', ' ')}" for key in explained
                ]
            self.report.mutants.append(judged)
            yield judged

    def _judge(self, copies: list[Mutant], explained: list[Key]) -> Judged:
        scope, mutant = self._scope, copies[0]
        fate = self._hunter.judge(copies, FIRST_ROUND if explained and not scope.recheck else scope.most_cases)
        if explained and fate.status in ("survived", "unused"):
            fate = Fate("explained", scope.equivalents[explained[0]])
        return Judged(
            **mutant.key._asdict(),
            line_number=mutant.line_number,
            kind=mutant.change.kind,
            status=fate.status,
            detail=fate.detail,
            case=to_entry(fate.killer) if fate.killer else None,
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


def _fingerprint(codes: Iterable[bytes]) -> str:
    return sha256(b"".join(sorted(codes))).hexdigest()


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """The files by their names, with the folder only where two share a name."""
    names, root = [path.name for path in paths], os.path.commonpath([path.parent for path in paths])
    return {path.name if names.count(path.name) == 1 else str(path.relative_to(root)): path for path in paths}


def _file_meant(given: str, paths: Mapping[str, Path]) -> str:
    for name, path in paths.items():
        if given == name or Path(given).resolve() == path:
            return name
    raise BadInput(f"--file takes a file that some case uses: {unknown('file', given, paths)}")


def _described(key: Key) -> str:
    return f"{key.file}: `{key.line}` -> `{key.becomes}`"
