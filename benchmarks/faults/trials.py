"""Checks that a planted fault is what its entry says, and sets the suite and other case lists on it."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.faults.catalog import BrokenFault, Fault, elements, ops_in
from benchmarks.faults.command import NotJudged, Run, conformance
from benchmarks.faults.planting import planted

_FIRST_CATCH = ("--exit-first", "--shrink-time", "0")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception|error|StopIteration)\b")


@dataclass(frozen=True)
class Catch:
    kind: str
    found_by: str  # the item
    found_after: int  # cases of its op
    case: str


@dataclass(frozen=True)
class Protocol:
    seeds: Sequence[int]  # failures are shrunk on the first of them only
    quick: bool = True
    case_lists: Sequence[Path] = ()
    max_elements: int = 100_000  # in the case lists
    all_ops: bool = False
    shrinks: bool = True


@dataclass
class Score:
    """A miss is None."""

    fault: Fault
    default: dict[int, Catch | None] = field(default_factory=dict)  # by seed
    quick: dict[int, Catch | None] = field(default_factory=dict)
    case_lists: dict[str, Catch | None] = field(default_factory=dict)  # by file name
    printed: str = ""  # by the run that shrinks
    is_shrunk: bool = True

    @property
    def shrunk(self) -> Catch | None:
        return next(iter(self.default.values()), None) if self.is_shrunk else None

    @property
    def catches(self) -> list[Catch]:
        return list(filter(None, [*self.default.values(), *self.quick.values(), *self.case_lists.values()]))

    @property
    def sizes(self) -> tuple[int, int] | None:
        """The elements of the reported case, and of the smallest failing one that is known."""
        if self.shrunk is None:
            return None
        reported = elements(self.shrunk.case)
        return reported, min(reported, elements(self.fault.witness))


def score_fault(fault: Fault, clean: Path, protocol: Protocol) -> Score:
    score = Score(fault, is_shrunk=protocol.shrinks)
    ops = [] if protocol.all_ops else fault.ops
    chosen = ["--backend", fault.backend, *(f"--op={op}" for op in ops)]
    with planted(fault, clean) as copy:
        _require_witness_and_control(fault, copy)
        for seed in protocol.seeds:
            generate = ["run", *chosen, "--no-corpus", f"--seed={seed}"]
            is_first = seed == protocol.seeds[0]
            run = conformance(copy, *generate, *(["--exit-first"] if is_first and protocol.shrinks else _FIRST_CATCH))
            score.default[seed] = _catch_in(fault, run)
            score.printed = score.printed or run.printed
            if is_first and protocol.quick:
                score.quick[seed] = _catch_in(fault, conformance(copy, *generate, "--profile=quick", *_FIRST_CATCH))
        for path in protocol.case_lists:
            score.case_lists[path.name] = None
            if not ops or ops_in(path).intersection(ops):
                replay = ["replay", str(path.resolve()), *chosen, f"--max-elements={protocol.max_elements}"]
                score.case_lists[path.name] = _catch_in(fault, conformance(copy, *replay, *_FIRST_CATCH))
    return score


def first_catch(fault: Fault, clean: Path) -> Catch | None:
    """By the default profile at seed 0. This takes the fault's witness and control on trust."""
    with planted(fault, clean) as copy:
        ops = [f"--op={op}" for op in fault.ops]
        return _catch_in(fault, conformance(copy, "run", "-b", fault.backend, *ops, "--no-corpus", *_FIRST_CATCH))


def require_clean_passes(scores: Iterable[Score], clean: Path) -> None:
    """Every case that failed with a fault must pass without it, or the fault was not what made it fail."""
    by_backend: dict[str, list[str]] = {}
    for score in scores:
        cases = by_backend.setdefault(score.fault.backend, [])
        cases += score.fault.witness, score.fault.control, *(catch.case for catch in score.catches)
    for backend, cases in by_backend.items():
        run = _replay(clean, backend, dict.fromkeys(cases))
        if run.report["status"] or run.report["counts"]["unsupported"]:
            raise BrokenFault(f"{backend} does not pass these cases even without a fault:\n{run.printed}")


def _require_witness_and_control(fault: Fault, copy: Path) -> None:
    run = _replay(copy, fault.backend, [fault.control, fault.witness])
    catch = _catch_in(fault, run)
    if not catch or catch.found_by != "replay-case-2" or not run.report["counts"]["passed"]:
        raise BrokenFault(f"case 1, the control, must pass, and case 2, the witness, must fail:\n{run.printed}")


def _replay(copy: Path, backend: str, cases: Iterable[str]) -> Run:
    return conformance(copy, "replay", "--backend", backend, "--shrink-time=0", *(f"--case={case}" for case in cases))


def _catch_in(fault: Fault, run: Run) -> Catch | None:
    failures = [failure for failure in run.report["failures"] if failure["cases"]]
    if not failures:
        if run.report["status"] == 1:
            raise NotJudged(run.printed)
        return None
    first = min(failures, key=lambda failure: failure["found_after"])
    if (raised := _EXCEPTION.match(first["message"])) and raised[0] != fault.raises:
        raise BrokenFault(f"the patched code raises, which this fault is not meant to do:\n{run.printed}")
    return Catch(first["kind"], first["found_by"], first["found_after"], json.dumps(first["cases"][0]))
