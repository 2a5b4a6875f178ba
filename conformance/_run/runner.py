"""Runs the jobs of one backend, each for its share of the time."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from tensor_conformance._basics.deadline import TooLate, until
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._host.worker.helpers import Helpers, spare_cores
from tensor_conformance._host.worker.worker import OutOfTime
from tensor_conformance._model.backend import Unavailable
from tensor_conformance._model.case import Case
from tensor_conformance._model.programs import is_one_program, programs_in
from tensor_conformance._run.agenda import Agenda
from tensor_conformance._run.budget import Clock, Shares, Stopwatch
from tensor_conformance._run.events import Working
from tensor_conformance._run.executor import Executor
from tensor_conformance._run.failure_log import CannotWork
from tensor_conformance._run.fuzzing import Fuzzing
from tensor_conformance._run.jobs import BOUNDARIES, SIZES, SWEEP, Fuzz, Generated, Job, Replay, Witness, is_opening
from tensor_conformance._run.lookahead import Lookahead, Tasks, every_task, likeliest_to_fail_first
from tensor_conformance._run.options import PROFILES
from tensor_conformance._run.patience import TOO_SLOW_AT_THIS_SIZE, Patience
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import OUT_OF_TIME, UNSUPPORTED, Result
from tensor_conformance._run.work import BadEntry, LeftOut, Listed, Task
from tensor_conformance.strategies._sweep.sweep import Bound

_MOST_DEATHS = 3  # in one job: each costs a new worker, and a hang a whole timeout
_WITNESS_WEIGHT = 10  # in cases: a witness may need a fresh worker
# Seconds. Ordering a job's cases means making them all, which takes about one. So it is for a backend whose cases take
# far longer to run than to make, and for a job that has several times that second.
_SLOW_CASE, _WORTH_ORDERING = 0.05, 3
_QUICK_CASE, _MOST_TOGETHER = 0.01, 128  # seconds, and so many such cases go to the worker at once
# The stages that come first meet each kernel that has to be compiled. The sweep only goes on with what time is left.
_COST_ON_A_GPU = {BOUNDARIES: 15, SIZES: 3, SWEEP: 0.1}
_LAST_DRAW = 3  # seconds past the deadline. A diagnosis makes cases too, and its worker stops it more gently by then.


class Runner:
    """Making one opens the backend, which may raise `Unavailable`, `BadInput` or `TooLate`. What the backend does after
    that goes into a result.

    Every `seconds` is what the backend has left. The `clock` shares them out. Hangs are bounded by the real one.
    """

    def __init__(self, request: Request, agenda: Agenda, seconds: float, processes: int, clock: Clock) -> None:
        deadline = time.monotonic() + seconds
        with until(deadline + _LAST_DRAW):
            self._worker = agenda.open(request.options, deadline)
        try:
            self._executor = Executor(self._worker, request, agenda.known, clock=clock)
            self._work = self._executor.work
            self._shares = Shares(agenda.jobs, self._weight, seconds, processes)
            search = next((job for job in agenda.jobs if isinstance(job, Fuzz)), None)
            self._fuzzing = Fuzzing(search, self._executor, request.options, clock) if search else None
            about = self._work.about()
            warnings = (*about.warnings, *self._executor.known.warnings())
            self.about = replace(about, expected_cases=sum(map(self._expected_cases, agenda.jobs)), warnings=warnings)
        except BaseException:
            self._worker.kill()
            raise
        self.has_given_up = False  # further jobs would be pointless
        own_jobs = agenda.jobs if processes == 1 else ()  # others are dealt out as the run goes
        cores = 0 if request.options.in_process else spare_cores(processes)
        self._worker.keep_spares(cores)
        self._helpers = Helpers(self._worker, cores)
        self._ahead = Lookahead(self._worker, self._helpers, self._work, own_jobs, self._executor.known.fatal_to)
        self._unfinished: dict[str, Job] = {}
        self._exceptions = Counter[str]()  # to the sweep: by variant, or by job until their bound comes
        self._busy, self._generosity = Stopwatch(clock), PROFILES[request.options.profile].generosity
        self._together = 1  # cases for the next exchange with the worker; it doubles while they are quick and pass
        self._resized = 0  # cases that cost next to nothing, since an earlier step had their program
        self._time_ends = 0.0  # as a reading of `_busy`

    @property
    def can_fuzz(self) -> bool:
        """Whether another round of its search would have cases to run."""
        return bool(self._fuzzing and self._fuzzing.has_cases)

    @property
    def unfinished(self) -> list[Job]:
        """The jobs that ran out of time, and that `run` would go on with."""
        return list(self._unfinished.values())

    def is_sure_to_run(self, job: Job) -> bool:
        return isinstance(job, Generated) and self._work.stages.has_cases(job)

    def is_sure_to_idle(self, job: Job) -> bool:
        return isinstance(job, Generated) and not self._work.stages.declares(job)

    def run(self, job: Job, result: Result, seconds: float, share: float | None = None) -> Working[None]:
        """Fills `result` as it goes. `share` overrides how many of the `seconds` this job may take."""
        start = self._busy.seconds
        self._time_ends, self._worker.deadline = start + seconds, time.monotonic() + seconds
        try:
            with self._busy.running(), until(self._worker.deadline + _LAST_DRAW):
                yield from self._run(job, result, share)
        except TooLate:
            self._postpone(job, result)
        except OutOfTime as detail:
            result.cut_short = f"{OUT_OF_TIME} {detail}".strip()
        except CannotWork:
            self.has_given_up = True
        except Unavailable as reason:
            self.has_given_up = True
            result.problems.append(f"backend {self.about.target} became unavailable: {reason}")
        except BadInput as error:  # it cannot be started again, or its `where` is broken
            self.has_given_up = True
            result.problems.append(str(error))
        finally:
            result.seconds = self._busy.seconds - start
            self._executor.end(result)

    def close(self, result: Result, seconds: float) -> Working[None]:
        """Shuts the backend down in good order. A later job opens it again."""
        self._worker.deadline = time.monotonic() + seconds
        try:
            yield from self._executor.retire_worker(result)
        except BadInput as error:
            result.problems.append(str(error))
        finally:
            self.kill()

    def kill(self) -> None:
        self._helpers.close()
        self._worker.kill()

    def _run(self, job: Job, result: Result, share: float | None) -> Working[None]:
        if isinstance(job, Fuzz) and self._fuzzing:
            yield from self._fuzzing.run_round(result, self._left)
        elif isinstance(job, Witness):
            if self._concerns(job):
                yield from self._executor.check_witness(job.known, result)
        elif not self.is_sure_to_idle(job):
            self._executor.begin(job, result)
            yield from self._run_for_its_share(job, result, share)

    def _run_for_its_share(self, job: Job, result: Result, share: float | None) -> Working[None]:
        is_resumed = bool(self._unfinished.pop(job.id, None))
        tasks = self._ahead.begin(job)
        if share is None or self._shares.must_finish(job, self._unspent):
            share = self._share_of(job)
        if min(share, self._left) <= 0 and self._is_costly_to_list(job) and not tasks.has_been_looked_at:
            self._postpone(job, result)
        else:
            share = yield from self._execute(job, tasks, result, share, is_resumed)
        self._shares.settle(job, share, is_finished=job.id not in self._unfinished)

    def _execute(self, job: Job, tasks: Tasks, result: Result, share: float, is_resumed: bool) -> Working[float]:
        """Returns what is left of the share."""
        start, deaths = self._worked, self._executor.deaths
        patience = Patience(job, self._work.stages, self._generosity)
        if not is_resumed and self._is_worth_ordering(job, share):
            tasks.reorder(likeliest_to_fail_first)
        while task := tasks.first():
            if self._executor.deaths - deaths >= _MOST_DEATHS:
                result.cut_short = f"stopped after {_MOST_DEATHS} crashes or hangs"
                break
            if isinstance(task, Bound):
                self._note_bound(job, task, result)
                tasks.drop_first()
                continue
            if patience.has_run_out(result, self._worked - start):
                break
            if self._is_out_of_reach(task):
                result.cut_short = OUT_OF_TIME
                break
            unused = share - (self._worked - start)
            if self._left < 0 or not (self._may_begin(task, unused) or self._ahead.is_paid_for(task)):
                self._postpone(job, result)
                break
            done, not_passed = 1, _not_passed(result)
            if isinstance(task, BadEntry):
                result.problems = result.problems or [task.problem]
            elif isinstance(task, LeftOut):
                result.not_tested[task.op, task.reason] += 1
                if task.unsupported:
                    result.add(task.unsupported, UNSUPPORTED)
            elif patience.leaves_out(task.steps[-1], self._worked - start):
                result.not_tested[task.steps[-1].op.name, TOO_SLOW_AT_THIS_SIZE] += 1
            else:
                began = self._worked
                done = yield from self._execute_next(job, tasks, task, result, unused)
                patience.note(task.steps[-1], (self._worked - began) / done)
                if share == math.inf:  # an opening job may have turned out to be hopeless
                    share = self._share_of(job)
            self._exceptions[job.id] += _not_passed(result) - not_passed
            tasks.drop_first(done)
        if job.id not in self._unfinished:
            self._ahead.end(job)
        return share - (self._worked - start)

    def _note_bound(self, job: Job, bound: Bound, result: Result) -> None:
        """The job's cases since its last bound were all of this one's variant."""
        key = f"{bound.op} {bound.variant}"
        self._exceptions[key] += self._exceptions.pop(job.id, 0)
        if bound.words:
            result.scope.swept[key] = bound._replace(exceptions=self._exceptions[key])

    def _execute_next(self, job: Job, tasks: Tasks, task: Task, result: Result, unused: float) -> Working[int]:
        """Returns how many tasks it has run. `unused` is what the job has left of its share."""
        start, executed, done = self._paid, self._executor.executed.total(), 1
        try:
            if cases := self._cases_to_run_together(job, tasks):
                done = yield from self._executor.execute_some(cases, result, partial(tasks.make, 2 * len(cases)))
            else:
                is_limited = self._worker.description.compiles and self._left < math.inf
                self._ahead.prepare(job, task, partial(self._within_shares, unused) if is_limited else every_task)
                yield from self._executor.execute(task, result)
        except OutOfTime:
            self._postpone(job, result)
            raise
        seconds = (self._paid - start) / done / _cases_in(task)
        if ran := self._executor.executed.total() - executed:  # one that is declined takes no time
            self._resized += ran - 1 if is_one_program(task.steps) else 0
            self._shares.note_case(job, max(seconds, self._worker.compile_times.per_program))
            self._helpers.note(task.steps[-1], seconds)
        # What a backend prints belongs to one case.
        is_worth_more = seconds < _QUICK_CASE and not self._worker.has_printed
        self._together = min(2 * done, _MOST_TOGETHER) if is_worth_more else 1
        return done

    def _is_out_of_reach(self, task: Listed) -> bool:
        """Whether compiling it would take more than all the time that is left, so that its job need not be resumed."""
        needed = self._worker.compile_times.least_for(self._programs_in(task))
        return 0 <= self._left < needed and not self._ahead.is_paid_for(task)

    def _may_begin(self, task: Listed, unused: float) -> bool:
        """A task may overrun its job's share by one case, but not by all that a long sequence has to compile."""
        return unused >= max(self._programs_in(task) - 1, 0) * self._worker.compile_times.per_program

    def _programs_in(self, task: Listed) -> int:
        """For a compiler to build."""
        return len(programs_in(task.steps)) if self._worker.description.compiles and isinstance(task, Task) else 0

    def _within_shares(self, unused: float, jobs: Iterable[tuple[Job, Tasks]]) -> Iterator[Task]:
        """The tasks that will run if each program takes as long as those so far. The first job has `unused` seconds."""
        shares, left, worked = self._shares.copy(), self._unspent, self._worked
        pace = self._worker.compile_times.per_program or self._pace
        for number, (job, tasks) in enumerate(jobs):
            share = shares.of(job, left=left, worked=worked, pace=pace) if number else unused
            is_finished = share > 0 or not number
            if is_finished and self._is_worth_ordering(job, share):
                tasks.reorder(likeliest_to_fail_first)
            for task in every_task([(job, tasks)]) if is_finished else ():
                if not (is_finished := self._may_begin(task, share)):
                    break
                yield task
                seconds = pace * self._programs_in(task)
                share, left, worked = share - seconds, left - seconds, worked + seconds
                shares.note_case(job, pace)
            shares.settle(job, share, is_finished=is_finished)

    def _cases_to_run_together(self, job: Job, tasks: Tasks) -> list[Case]:
        """None where the next task runs alone."""
        looks_ahead = self._worker.batch > 1 or self._helpers.are_wanted
        if self._together == 1 or looks_ahead or not isinstance(job, Generated) or is_opening(job):
            return []
        cases = []
        for task in islice(tasks, self._together):
            if not isinstance(task, Task) or task.steps[1:] or not self._executor.can_run_with_others(task.steps[0]):
                break
            cases.append(task.steps[0])
        return cases

    def _postpone(self, job: Job, result: Result) -> None:
        self._unfinished[job.id] = job
        result.cut_short = OUT_OF_TIME

    def _is_costly_to_list(self, job: Job) -> bool:
        """Of the others, it is quick to see whether they have a case for this backend at all."""
        return self.is_sure_to_run(job) or (isinstance(job, Replay) and len(job.entries) > 1)

    def _concerns(self, job: Witness) -> bool:
        return job.known in self._executor.known and self._work.is_selected(job.known.witness)

    def _weight(self, job: Job) -> int:
        """In the sharing of time, as so many cases."""
        if isinstance(job, Generated) and self._worker.description.on_a_gpu:
            return math.ceil(self._expected_cases(job) * _COST_ON_A_GPU.get(job.part, 1))
        return self._expected_cases(job)

    def _expected_cases(self, job: Job) -> int:
        if isinstance(job, Generated):
            return self._work.stages.expected_cases(job)
        if isinstance(job, Witness):
            return _WITNESS_WEIGHT if self._concerns(job) else 0
        return len(job.entries) if isinstance(job, Replay) else 0

    @property
    def _left(self) -> float:
        return self._time_ends - self._busy.seconds

    @property
    def _paid(self) -> float:
        """Seconds. Those of a batch count only as its cases run, each for its own job."""
        return self._busy.seconds - self._worker.paid_ahead

    @property
    def _unspent(self) -> float:
        return self._time_ends - self._paid

    @property
    def _worked(self) -> float:
        """Seconds, but for diagnosis, which counts against no job's share."""
        return self._paid - self._executor.diagnosis.seconds

    @property
    def _pace(self) -> float:
        """Seconds a case."""
        return self._worked / max(self._executor.executed.total() - self._resized, 1)

    def _share_of(self, job: Job) -> float:
        return self._shares.of(job, left=self._unspent, worked=self._worked, pace=self._pace)

    def _is_worth_ordering(self, job: Job, share: float) -> bool:
        is_slow = self._pace > _SLOW_CASE and _WORTH_ORDERING < max(share, self._pace) < math.inf
        is_slow &= not self._worker.description.on_a_gpu  # where it is slow only until its kernels are compiled
        return is_slow and isinstance(job, Generated) and job.part == BOUNDARIES


def _cases_in(task: Task) -> int:
    return 1 if is_one_program(task.steps) else len(task.steps)


def _not_passed(result: Result) -> int:
    """The cases that are no failure either."""
    return result.known.total() + result.not_tested.total()
