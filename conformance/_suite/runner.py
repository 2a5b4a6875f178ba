"""Runs jobs on one backend, which it opens on the first of them."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from tensor_conformance import layouts
from tensor_conformance._backend import Backend, Unavailable
from tensor_conformance._case import Steps
from tensor_conformance._diagnosis.failure import Failure
from tensor_conformance._errors import BadInput
from tensor_conformance._suite.about import describe
from tensor_conformance._suite.executor import Executor
from tensor_conformance._suite.jobs import BOUNDARIES, OPENING, SEARCH, Generated, Job, Replay, Witness
from tensor_conformance._suite.request import Request, is_left_out, past_size_limit
from tensor_conformance._suite.result import KNOWN, UNSUPPORTED, About, Result
from tensor_conformance._suite.stages import Stages
from tensor_conformance._worker.target import Target
from tensor_conformance._worker.worker import open_worker

_MOST_DEATHS = 3  # in one job


class Runner:
    """`deadline` is on the wall clock, and `processes` is how many share the jobs until then."""

    def __init__(
        self, target: Target, request: Request, deadline: float, processes: int, backend_class: type[Backend] | None
    ) -> None:
        self._request, self._deadline, self._processes = request, deadline, processes
        self._executor: Executor | None = None
        self._problem: str | None = None
        self._began = time.monotonic()
        self._looked_through: set[str] = set()
        options, name = request.options, target.reference.rpartition(":")[2]
        self.about = About(str(target), name, str(target), dict(target.options), optional=target.optional)
        try:
            worker = open_worker(target, options, backend_class)
        except Unavailable as reason:
            self.about = replace(self.about, unavailable=str(reason) or "no reason given")
            self._problem = None if target.optional else f"backend {target} is unavailable: {reason}"
        except BadInput as error:
            self._problem = str(error)
        else:
            names = worker.description.name, worker.description.label
            known = [entry for entry in request.settings.known if entry.backend in names]
            self._executor = Executor(worker, known, options.shrink_time, deadline)
            self._stages = Stages(worker.description.rows, worker.admits, options.profile, options.seed)
            self.about = describe(self.about, worker.description, sum(self._expected_cases))
            if not self.about.ops or not self.about.layouts:
                self._problem = f"backend {self.about.label} executed no case: its capabilities declare none"

    def run(self, job: Job, result: Result) -> None:
        """Fills `result` as it goes, so that an interrupted job still has its part to show."""
        executor, start = self._executor, time.monotonic()
        try:
            if executor and isinstance(job, Replay):
                self._replay(executor, job, result)
            elif executor and isinstance(job, Witness) and job.known in executor.known:
                self._witness(executor, job, result)
            elif executor and isinstance(job, Generated) and self._stages.declares(job):
                self._generated(executor, job, result)
        except Unavailable as reason:
            self._give_up(f"backend {self.about.target} became unavailable: {reason}")
        except BadInput as error:  # it cannot be started again, or its `where` is broken
            self._give_up(str(error))
        finally:
            result.seconds = time.monotonic() - start
        if self._problem:  # once is enough
            result.problems.append(self._problem)
            self._problem = None

    def close(self, *, in_a_hurry: bool = False) -> Failure | None:
        if self._executor is None:
            return None
        if in_a_hurry:
            self._executor.worker.kill()
        fault = self._executor.worker.close()
        return Failure(fault, (), found_by="shutdown") if fault else None

    def _give_up(self, problem: str) -> None:
        self.close(in_a_hurry=True)
        self._problem, self._executor = problem, None

    def _replay(self, executor: Executor, job: Replay, result: Result) -> None:
        entry, options = job.entry, self._request.options
        op = entry.steps[-1].op.name
        if is_left_out(options, entry):
            result.not_tested[op, f"larger than --max-elements {options.max_elements:,}"] += 1
            return
        variants = [v for v in entry.variants(executor.worker.description.rows) if all(map(executor.worker.admits, v))]
        too_large = [past_size_limit(options, entry.origin, steps) for steps in variants]
        result.problems += [problem for problem in too_large if problem and job.is_wanted][:1]
        self._execute(executor, [v for v, problem in zip(variants, too_large, strict=True) if not problem], result)
        if not variants and job.is_wanted:
            result.add(entry.example()[-1], UNSUPPORTED)
            result.not_tested[op, "a stored case that no capability row admits"] += 1
        note = f"found by {entry.origin if job.is_wanted else 'a shipped case'}"
        for failure in result.failures.values():
            if entry.file and failure.found_by == job.id:
                failure.notes += (f"{note}, noted as: {entry.note}" if entry.note else note,)

    def _witness(self, executor: Executor, job: Witness, result: Result) -> None:
        known = job.known
        if len(known.witness) > 1:
            executor.worker.refresh()
        # Witnesses run last, when it is known how long a case takes, so a known hang need not cost the whole timeout.
        outcome = executor.worker.run(known.witness, hurry=known.kind == "timeout")
        if outcome.fault and known.has_kind(outcome.fault.kind):
            executor.count(known.witness[-1], KNOWN, result)
            result.known[known.reason] += 1
            return
        now = "passes" if outcome.status == "passed" else "does not run"
        if outcome.fault:
            now = f"fails as {outcome.fault.kind}"
            executor.file_failure(known.witness[: outcome.fault.step + 1], outcome.fault, result)
        result.stale.append(f"{known.origin} ({known.reason}): its witness now {now}; remove the entry")

    def _generated(self, executor: Executor, job: Generated, result: Result) -> None:
        if not self._stages.space(job.op, job.kind):
            if job.part == SEARCH:
                self._require_some_case(executor, job.op, result)
            return
        result.op = job.op
        # The opening cases are few, and every op should have some, so only the end of the whole run stops them.
        share = math.inf if job.part == OPENING else self._share_of_time(executor, job)
        self._execute(executor, self._stages.cases(job, result.possible), result, share)
        if job.part == SEARCH and not result.executed and not result.cut_short:
            self._require_some_case(executor, job.op, result)

    def _execute(self, executor: Executor, cases: Iterable[Steps], result: Result, share: float = math.inf) -> None:
        """`share` is this job's part of a time budget, in seconds. Diagnosis does not count against it."""
        deaths, seen, remaining = executor.deaths, set(), iter(cases)
        end = time.time() + share - executor.diagnosis_seconds
        while True:
            is_late = time.time() > min(end + executor.diagnosis_seconds, self._deadline)
            if executor.deaths - deaths >= _MOST_DEATHS:
                result.cut_short = f"stopped after {_MOST_DEATHS} crashes or hangs"
            elif is_late and (not result.op or executor.executed[result.op]):  # however late, each op gets a case
                result.cut_short = "out of time (--time)"
            if result.cut_short or not (steps := next(remaining, None)):
                return
            key = tuple(case._digest() for case in steps)
            if key not in seen and not executor.execute(steps, result):
                result.not_tested[steps[-1].op.name, "excluded by a row's `where`"] += 1
            seen.add(key)

    def _require_some_case(self, executor: Executor, op: str, result: Result) -> None:
        """Other processes may hold the op's other jobs, so this one looks through them all for a case that runs."""
        if op in self._looked_through or executor.executed[op] or any(known.op == op for known in executor.known):
            return
        self._looked_through.add(op)
        reasons: Counter[str] = Counter()
        jobs = [Generated("", 0, op, kind, part) for part in (OPENING, BOUNDARIES) for kind in layouts._BY_KIND]
        for job in (job for job in jobs if self._stages.space(op, job.kind)):
            for steps in self._stages.cases(job, set()):
                outcome = executor.worker.run(steps)
                if outcome.status in ("passed", "failed"):
                    return
                reasons[outcome.reason or "excluded by `where`"] += 1
        why = reasons.most_common(1)[0][0] if reasons else "its rows admit no case"
        result.problems.append(f"backend {self.about.label} declares {op}, but executed no case of it: {why}")

    @cached_property
    def _expected_cases(self) -> list[int]:
        return [self._stages.expected_cases(job) if isinstance(job, Generated) else 1 for job in self._request.jobs]

    def _share_of_time(self, executor: Executor, job: Job) -> float:
        """What the later jobs leave over at the pace so far, and at least this job's own share."""
        left = self._deadline - time.time()
        if left == math.inf:
            return left
        own, *later = self._expected_cases[self._request.jobs.index(job) :]
        pace = (time.monotonic() - self._began - executor.diagnosis_seconds) / max(executor.executed.total(), 1)
        return max(left - pace * sum(later) / self._processes, left * self._processes * own / max(own + sum(later), 1))
