"""Runs jobs on one backend."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from tensor_conformance._basics.deadline import TooLate, until
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._host.worker.helpers import Helpers, spare_cores
from tensor_conformance._host.worker.worker import OutOfTime
from tensor_conformance._model.backend import Unavailable
from tensor_conformance._run.about import describe
from tensor_conformance._run.agenda import Agenda
from tensor_conformance._run.budget import Shares
from tensor_conformance._run.executor import Executor
from tensor_conformance._run.failure_log import CannotWork
from tensor_conformance._run.fuzzing import Fuzzing
from tensor_conformance._run.jobs import BOUNDARIES, OPENING, Fuzz, Generated, Job, Replay, Witness
from tensor_conformance._run.lookahead import Lookahead, Tasks
from tensor_conformance._run.ordering import likeliest_to_fail_first
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import OUT_OF_TIME, UNSUPPORTED, About, Result
from tensor_conformance._run.tally import Tally
from tensor_conformance._run.work import LeftOut, Refused, Task, Work

_MOST_DEATHS = 3  # in one job: each costs a new worker, and a hang a whole timeout
_CORPUS_SHARE = 1 / 3  # of a backend's time, until every generated job has had its turn
_WITNESS_WEIGHT = 10  # in cases: a witness may need a fresh worker
# Seconds. Ordering a job's cases means making them all, which takes about one. So it is for a backend whose cases take
# far longer to run than to make, and for a job that has several times that second.
_SLOW_CASE, _WORTH_ORDERING = 0.05, 3
_SHUTDOWN = "shutdown"
_LAST_DRAW = 3  # seconds past the deadline. A diagnosis makes cases too, and its worker stops it more gently by then.


class Runner:
    """Opens the backend, and never raises for what the backend does: that goes into the next result.

    `jobs` are those of the agenda that will run, in `processes` side by side. Deadlines are on the monotonic clock.
    `on_progress` is given an unfinished result whenever it holds something that an interrupt should not lose.
    """

    def __init__(
        self,
        request: Request,
        agenda: Agenda,
        jobs: Sequence[Job],
        *,
        deadline: float,
        processes: int,
        on_progress: Callable[[Result], None],
    ) -> None:
        self.about = About.of(agenda.target)
        self._executor: Executor | None = None
        self._fuzzing: Fuzzing | None = None
        self._problem: str | None = None
        self._unfinished: dict[str, Job] = {}  # for lack of time
        self._corpus_seconds = math.inf if request.is_replay else (deadline - time.monotonic()) * _CORPUS_SHARE
        self._busy_seconds = 0.0
        try:
            with until(deadline + _LAST_DRAW):
                worker = agenda.open(request.options, deadline)
        except TooLate:
            self._problem = f"backend {agenda.target} executed no case: {OUT_OF_TIME} in drawing its own ops"
        except Unavailable as reason:
            self.about = replace(self.about, unavailable=str(reason) or "no reason given")
            self._problem = None if self.about.optional else f"backend {agenda.target} is unavailable: {reason}"
        except BadInput as error:
            self._problem = str(error)
        else:
            self._work = Work(worker, request.options)
            self._executor = Executor(worker, request, agenda.known, self._work.sample, on_progress)
            self._tally = Tally(self._work)
            self._executor.on_filed = self._tally.note
            own_jobs = jobs if processes == 1 else ()  # others are dealt out as the run goes
            self._helpers = Helpers(worker, 0 if request.options.in_process else spare_cores(processes))
            self._ahead = Lookahead(worker, self._helpers, self._work, own_jobs, self._executor.known.fatal_to)
            openings = {job.id for job in jobs if isinstance(job, Generated) and job.part == OPENING}
            self._shares = Shares({job.id: self._expected_cases(job) for job in jobs}, openings, processes)
            self.about = replace(
                describe(self.about, worker.description),
                wanted=self._work.kinds_by_op(),
                wanted_dtypes=self._work.dtypes(),
                expected_cases=self._shares.total,
            )
            if not self.about.ops or not self.about.layouts:
                self._problem = f"backend {self.about.label} executed no case: its capabilities declare none"
            try:
                if search := next((job for job in jobs if isinstance(job, Fuzz)), None):
                    self._fuzzing = Fuzzing(search, self._executor, self._work, request.options)
            except BadInput as error:
                self._give_up(str(error))

    @property
    def can_fuzz(self) -> bool:
        """Whether another round of its search would have cases to run."""
        return bool(self._executor and self._fuzzing and self._fuzzing.has_cases)

    @property
    def unfinished(self) -> list[Job]:
        """The jobs that ran out of time, and that `run` would go on with."""
        return list(self._unfinished.values()) if self._executor else []

    def is_sure_to_run(self, job: Job) -> bool:
        return bool(self._executor) and isinstance(job, Generated) and self._work.stages.has_cases(job)

    def is_sure_to_idle(self, job: Job) -> bool:
        return not self._executor or (isinstance(job, Generated) and not self._work.stages.declares(job))

    def run(self, job: Job, result: Result, deadline: float, share: float | None = None) -> None:
        """Fills `result` as it goes. `share` overrides how many of the seconds until `deadline` this job may take."""
        start = time.monotonic()
        try:
            if self._executor:
                self._executor.worker.deadline = deadline
                with until(deadline + _LAST_DRAW):
                    self._run(self._executor, job, result, share)
        except TooLate:
            self._postpone(job, result)
        except OutOfTime as detail:
            result.cut_short = f"{OUT_OF_TIME} {detail}".strip()
        except CannotWork:
            self._give_up(None)
        except Unavailable as reason:
            self._give_up(f"backend {self.about.target} became unavailable: {reason}")
        except BadInput as error:  # it cannot be started again, or its `where` is broken
            self._give_up(str(error))
        finally:
            result.seconds = time.monotonic() - start
            self._busy_seconds += result.seconds
        if self._problem:  # once is enough
            result.problems.append(self._problem)
            self._problem = None

    def close(self, deadline: float, *, in_a_hurry: bool = False) -> Result:
        """A later job opens the backend again."""
        result = Result(self.about, _SHUTDOWN, _SHUTDOWN)
        if self._executor:
            self._executor.worker.deadline = deadline
            try:
                if not in_a_hurry:
                    self._executor.retire_worker(result)
            except BadInput as error:
                result.problems.append(str(error))
            finally:
                self._helpers.close()
                self._executor.worker.kill()
        return result

    def _give_up(self, problem: str | None) -> None:
        self.close(math.inf, in_a_hurry=True)
        self._problem, self._executor = problem, None

    def _run(self, executor: Executor, job: Job, result: Result, share: float | None) -> None:
        if isinstance(job, Fuzz) and self._fuzzing:
            self._fuzzing.run_round(result)
            return
        if isinstance(job, Witness):
            if self._concerns(executor, job):
                executor.check_witness(job.known, result)
            return
        if isinstance(job, Generated):
            if not self._work.stages.declares(job):
                return
            result.generated = job
            if job.part == BOUNDARIES:  # however late, or coverage would count only what it had time to think of
                result.possible[job.op] = self._work.stages.possible_pairs(job)
        is_resumed = bool(self._unfinished.pop(job.id, None))
        tasks = self._ahead.begin(job)
        if share is None or self._shares.must_finish(job.id, self._left):
            share = self._share_of_time(job)
        allowance = _Allowance(executor, share)
        if min(share, self._left) <= 0 and self._is_costly_to_list(job) and not tasks.has_been_looked_at:
            self._postpone(job, result)
        else:
            if isinstance(job, Generated):
                self._tally.begin(job, result)
            if not is_resumed and self._is_worth_ordering(job, share):
                tasks.reorder(likeliest_to_fail_first)
            self._execute(executor, job, tasks, result, allowance)
        if isinstance(job, Generated):
            result.refused[job.op] |= self._work.stages.refused_pairs[job.op]
            self._shares.settle(job.id, allowance.left, is_finished=job.id not in self._unfinished)

    def _execute(self, executor: Executor, job: Job, tasks: Tasks, result: Result, allowance: "_Allowance") -> None:
        deaths = executor.deaths
        while task := tasks.first():
            if executor.deaths - deaths >= _MOST_DEATHS:
                result.cut_short = f"stopped after {_MOST_DEATHS} crashes or hangs"
                break
            if self._left < 0 or (allowance.left < 0 and not self._ahead.is_paid_for(task)):
                self._postpone(job, result)
                return
            if isinstance(task, Refused):
                result.problems = result.problems or [task.problem]
            elif isinstance(task, LeftOut):
                result.not_tested[task.op, task.reason] += 1
                if task.unsupported:
                    result.add(task.unsupported, UNSUPPORTED)
            else:
                self._execute_one(executor, job, tasks, task, result)
                if allowance.left == math.inf and isinstance(job, Generated):  # it may have turned out to be hopeless
                    allowance.limit(self._share_of_time(job))
            tasks.drop_first()
        self._ahead.end(job)

    def _execute_one(self, executor: Executor, job: Job, tasks: Tasks, task: Task, result: Result) -> None:
        start, executed = time.monotonic(), executor.executed.total()
        try:
            self._ahead.prepare(tasks, task)
            executor.execute(task, result)
        except OutOfTime:
            self._postpone(job, result)
            raise
        if executor.executed.total() > executed:  # one that is declined takes no time
            seconds = (time.monotonic() - start) / len(task.steps)
            self._shares.note_case(job.id, seconds)
            self._helpers.note(task.steps[-1], seconds)

    def _postpone(self, job: Job, result: Result) -> None:
        self._unfinished[job.id] = job
        result.cut_short = OUT_OF_TIME

    def _is_costly_to_list(self, job: Job) -> bool:
        """Of the others, it is quick to see whether they have a case for this backend at all."""
        return self.is_sure_to_run(job) or (isinstance(job, Replay) and len(job.entries) > 1)

    def _concerns(self, executor: Executor, job: Witness) -> bool:
        return job.known in executor.known and self._work.is_selected(job.known.witness)

    def _expected_cases(self, job: Job) -> int:
        if isinstance(job, Generated):
            return self._work.stages.expected_cases(job)
        if isinstance(job, Witness):
            return _WITNESS_WEIGHT if self._executor and self._concerns(self._executor, job) else 0
        return len(job.entries) if isinstance(job, Replay) else 0

    @property
    def _left(self) -> float:
        return self._executor.worker.deadline - time.monotonic() if self._executor else 0

    @property
    def _working_seconds(self) -> float:
        return self._busy_seconds - (self._executor.diagnosis_seconds if self._executor else 0)

    @property
    def _pace(self) -> float:
        """Seconds a case."""
        return self._working_seconds / max(self._executor.executed.total() if self._executor else 0, 1)

    def _share_of_time(self, job: Job) -> float:
        if isinstance(job, Replay):
            return self._corpus_seconds - self._working_seconds
        return self._shares.of(job.id, self._left, self._pace) if isinstance(job, Generated) else math.inf

    def _is_worth_ordering(self, job: Job, share: float) -> bool:
        is_slow = self._pace > _SLOW_CASE and _WORTH_ORDERING < max(share, self._pace) < math.inf
        return is_slow and isinstance(job, Generated) and job.part == BOUNDARIES


class _Allowance:
    """A job's share of the time, as it runs down. Diagnosis does not count against it."""

    def __init__(self, executor: Executor, seconds: float) -> None:
        self._executor, self._seconds = executor, seconds
        self._start = self._now()

    @property
    def left(self) -> float:
        return self._seconds - (self._now() - self._start)

    def limit(self, seconds: float) -> None:
        self._seconds = min(self._seconds, seconds)

    def _now(self) -> float:
        return time.monotonic() - self._executor.diagnosis_seconds
