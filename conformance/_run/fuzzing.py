"""One process's part in `conformance fuzz`: it joins the fuzzer to a backend and a folder, round by round."""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

from tensor_conformance._basics.errors import BadInput, UnfitReference
from tensor_conformance._check.outcome import Outcome
from tensor_conformance._host.worker.worker import OutOfTime
from tensor_conformance._model.case import Steps
from tensor_conformance._run.budget import Clock
from tensor_conformance._run.events import Working
from tensor_conformance._run.executor import Executor
from tensor_conformance._run.jobs import BOUNDARIES, Fuzz, Generated
from tensor_conformance._run.options import Options
from tensor_conformance._run.result import OUT_OF_TIME, Fuzzed, Result
from tensor_conformance._run.work import Task
from tensor_conformance.strategies._fuzz.folder import Folder
from tensor_conformance.strategies._fuzz.fuzzer import Fuzzer

_ROUND = 2.0  # seconds between results, and so between updates of the display and of the folder
# Of the time, for failing cases of bugs that are reported already. Their ops share it, and past an op's part the cases
# that its triggers predict are left out.
_SHARE_FOR_REPEATS = 0.1
_REPORTED = "it would most likely meet a bug that is already reported"
_LONGEST_NAME = 100  # of a backend's folder; file systems allow 255 bytes


class Fuzzing:
    """It learns from all that the executor runs, the corpus and the opening cases included. Raises `BadInput`."""

    def __init__(self, job: Fuzz, executor: Executor, options: Options, clock: Clock) -> None:
        work = executor.work
        self._executor, self._work, self._clock = executor, work, clock
        kinds = work.kinds_by_op()
        parts = [Generated(f"{op}-{kind}-{BOUNDARIES}", 0, op, kind, BOUNDARIES) for op in kinds for kind in kinds[op]]
        self._boundaries = parts[job.position :: job.count]
        seed = crc32(f"{options.seed} {job.id}".encode())
        self._fuzzer = Fuzzer(work.rows, kinds, work.admits, seed, self._boundary_cases(), work.corpus_cases)
        self._folder = Folder(_folder_for(job.folder, executor.worker.description.label), work.vocabulary)
        self._tasks = self._all_tasks() if kinds else None
        self._began: float | None = None
        self._repeat_seconds: dict[str, float] = {}  # by op
        self._bugs: set[str] = set()
        self._resumed, self._has_run, self._can_write = len(self._folder), False, True
        executor.on_outcome = self._learn

    @property
    def has_cases(self) -> bool:
        return self._tasks is not None

    def run_round(self, result: Result, seconds: float) -> Working[None]:
        """Ends early at a new bug, so that it is saved and shown at once."""
        if self._tasks is None:
            return
        if self._began is None:
            for part in self._boundaries:  # however late, as in a run
                result.possible[part.op] |= self._work.stages.possible_pairs(part)
            self._began = self._clock()
        end = self._clock() + min(_ROUND, seconds)
        try:
            while self._clock() < end and result.failures.keys() <= self._bugs:
                yield from self._execute(next(self._tasks), result, self._began)
        except OutOfTime as detail:
            if str(detail):  # otherwise it is how every search ends
                raise
        finally:
            self._bugs |= result.failures.keys()
            self._has_run |= bool(result.digests)
            result.cut_short = None if self._has_run else OUT_OF_TIME
            self._sync(result)
            result.fuzzed = Fuzzed(self._folder.path, self._resumed, len(self._folder))

    def _execute(self, task: Task, result: Result, began: float) -> Working[None]:
        if not task.steps:
            return
        op, start, failed = task.steps[-1].op.name, self._clock(), self._executor.failed
        spent = self._repeat_seconds.get(op, 0)
        is_over_budget = spent * len(self._repeat_seconds) > _SHARE_FOR_REPEATS * (start - began)
        if is_over_budget and any(map(self._executor.is_likely_to_fail, task.steps)):
            result.not_tested[op, _REPORTED] += 1
            return
        try:
            yield from self._executor.execute(task, result)
        except UnfitReference:
            if not self._fuzzer.is_varying:
                raise
            result.not_tested[op, "an edit of a case that the op's reference cannot take"] += 1
        if self._executor.failed > failed and result.failures.keys() <= self._bugs:
            self._repeat_seconds[op] = spent + self._clock() - start

    def _learn(self, steps: Steps, outcome: Outcome) -> None:
        self._fuzzer.learn(steps, outcome)
        if outcome.status == "passed" and len(steps) == 1:
            self._folder.note_pass(steps[0])

    def _all_tasks(self) -> Iterator[Task]:
        """Stored cases take every other turn, so that a slow backend does not spend the night on them."""
        for steps in self._fuzzer.proposals():
            if self._folder.has_unread:
                for entry in self._folder.read_next():
                    yield from self._work.tasks_in(entry)
            yield Task(steps)

    def _boundary_cases(self) -> Iterator[Steps]:
        """One of each op and layout in turn."""
        waiting = deque(self._work.stages.cases(part) for part in self._boundaries if self._work.stages.has_cases(part))
        while waiting:
            if steps := next(waiting[0], None):
                yield steps
                waiting.rotate(-1)
            else:
                waiting.popleft()

    def _sync(self, result: Result) -> None:
        try:
            if self._can_write:
                self._folder.sync(self._fuzzer.pool)
        except BadInput as error:  # the search goes on, since it may yet find a bug
            self._can_write = False
            result.problems.append(str(error))
        result.warnings, self._folder.warnings = self._folder.warnings, []


def _folder_for(parent: Path, label: str) -> Path:
    """Each backend has its own, since what is new to one is not to another."""
    return parent / re.sub(r"[^A-Za-z0-9_=,-]", "_", label)[:_LONGEST_NAME]
