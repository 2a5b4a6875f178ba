"""Lists each job's tasks, and tells a backend that compiles, or is far away, or its helpers, which come next."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from tensor_conformance._basics.deadline import TooLate
from tensor_conformance._host.worker.helpers import Helpers
from tensor_conformance._host.worker.worker import OutOfTime, Worker
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._run.jobs import Job
from tensor_conformance._run.work import LeftOut, Refused, Task, Work

Entry = Task | LeftOut | Refused


class Tasks:
    """Those of one job that have yet to run. They are made only when someone looks at them."""

    def __init__(self, source: Iterator[Entry]) -> None:
        self._source, self._seen = self._watched(source), deque[Entry]()
        self.is_broken = False  # the deadline stopped their source, which cannot go on

    def _watched(self, source: Iterator[Entry]) -> Iterator[Entry]:
        try:
            yield from source
        except (TooLate, OutOfTime):
            self.is_broken = True
            raise

    def __iter__(self) -> Iterator[Entry]:
        """Looks, and takes none."""
        yield from list(self._seen)
        for entry in self._source:
            self._seen.append(entry)
            yield entry

    @property
    def has_been_looked_at(self) -> bool:
        return bool(self._seen)

    def first(self) -> Entry | None:
        if not self._seen and (entry := next(self._source, None)):
            self._seen.append(entry)
        return self._seen[0] if self._seen else None

    def reorder(self, order: Callable[[list[Case]], Iterator[Case]]) -> None:
        """Those that nobody has looked at, which must be single cases."""
        self._source = (Task((case,)) for case in order([t.steps[0] for t in self._source if isinstance(t, Task)]))

    def drop_first(self) -> None:
        self._seen.popleft()


class Lookahead:
    """`jobs` are those that this process is sure to run, in order. A case that `is_held_back` is never prepared."""

    def __init__(
        self, worker: Worker, helpers: Helpers, work: Work, jobs: Sequence[Job], is_held_back: Callable[[Case], object]
    ) -> None:
        self._worker, self._helpers, self._work, self._is_held_back = worker, helpers, work, is_held_back
        self._waiting = {job.id: job for job in jobs}
        self._tasks: dict[str, Tasks] = {}

    def begin(self, job: Job) -> Tasks:
        """A job that was cut short goes on where it was."""
        while job.id in self._waiting:  # those before it were skipped
            del self._waiting[next(iter(self._waiting))]
        return self._tasks_of(job)

    def end(self, job: Job) -> None:
        del self._tasks[job.id]

    def is_paid_for(self, task: Entry) -> bool:
        """Whether it is prepared, so that most of its time is spent already."""
        return self._worker.batch > 1 and isinstance(task, Task) and self._worker.is_prepared(self._runnable(task))

    def prepare(self, tasks: Tasks, next_task: Task) -> None:
        """A batch goes on into later jobs, since many have only a few cases."""
        if self._worker.batch > 1 and not self.is_paid_for(next_task):
            self._worker.prepare_steps(self._upcoming(tasks))
        if self._helpers.are_wanted:
            self._helpers.give(chain.from_iterable(self._upcoming(tasks)))

    def _upcoming(self, tasks: Tasks) -> Iterator[Steps]:
        entries = chain(tasks, chain.from_iterable(map(self._tasks_of, self._waiting.values())))
        return filter(None, (self._runnable(entry) for entry in entries if isinstance(entry, Task)))

    def _tasks_of(self, job: Job) -> Tasks:
        if job.id not in self._tasks or self._tasks[job.id].is_broken:
            self._tasks[job.id] = Tasks(self._work.of(job))
        return self._tasks[job.id]

    def _runnable(self, task: Task) -> Steps:
        return tuple(case for case in task.steps if not self._is_held_back(case))
