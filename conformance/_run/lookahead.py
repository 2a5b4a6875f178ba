"""Lists each job's tasks, and tells a backend that compiles, or is far away, or its helpers, which come next."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from tensor_conformance._basics.deadline import TooLate
from tensor_conformance._host.worker.helpers import Helpers
from tensor_conformance._host.worker.worker import OutOfTime, Worker
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._run.jobs import Job
from tensor_conformance._run.stages import in_turn
from tensor_conformance._run.work import Listed, Task, Work
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies._variety import most_varied

_MOST_ORDERED_GRAPHS = 300  # the rest would take a minute to make, and are in a mixed order already
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples fall evenly, however few of them are taken


class Tasks:
    """The tasks of one job that have yet to run. They are made only when someone looks at them."""

    def __init__(self, source: Iterator[Listed]) -> None:
        self._source, self._seen = self._watched(source), deque[Listed]()
        self.is_broken = False  # the deadline stopped their source, which cannot go on
        self._is_ordered = False

    def _watched(self, source: Iterator[Listed]) -> Iterator[Listed]:
        try:
            yield from source
        except (TooLate, OutOfTime):
            self.is_broken = True
            raise

    def __iter__(self) -> Iterator[Listed]:
        """Looks at the tasks, and takes none."""
        yield from list(self._seen)
        for task in self._source:
            self._seen.append(task)
            yield task

    def make(self, count: int) -> None:
        """So many in all, ahead of their turn. Whatever goes wrong in that is raised when its turn comes."""
        try:
            self._seen.extend(islice(self._source, max(count - len(self._seen), 0)))
        except (Exception, TooLate, SystemExit) as error:
            self._source = _raising(error)

    @property
    def has_been_looked_at(self) -> bool:
        return bool(self._seen)

    def first(self) -> Listed | None:
        if not self._seen and (task := next(self._source, None)):
            self._seen.append(task)
        return self._seen[0] if self._seen else None

    def reorder(self, order: Callable[[list[Case]], Iterator[Case]]) -> None:
        """Orders the tasks that nobody has looked at, each by its last step. It is done only once."""
        if self._is_ordered:
            return
        self._is_ordered = True
        tasks: dict[Case, Task] = {}
        for task in (task for task in self._source if isinstance(task, Task)):
            tasks[task.steps[-1]] = task
            if len(tasks) >= _MOST_ORDERED_GRAPHS and isinstance(task.steps[-1].op, Composite):
                break
        self._source = chain(map(tasks.__getitem__, order(list(tasks))), self._source)

    def drop_first(self, count: int = 1) -> None:
        for _ in range(count):
            self._seen.popleft()


def _raising(error: BaseException) -> Iterator[Listed]:
    raise error
    yield


# Of these jobs in turn: the tasks that will run.
Foresight = Callable[[Iterable[tuple[Job, Tasks]]], Iterator[Task]]


def every_task(jobs: Iterable[tuple[Job, Tasks]]) -> Iterator[Task]:
    return (task for _, tasks in jobs for task in tasks if isinstance(task, Task))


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

    def is_paid_for(self, task: Listed) -> bool:
        """Whether it is prepared, so that most of its time is spent already."""
        return self._worker.batch > 1 and isinstance(task, Task) and self._worker.is_prepared(self._runnable(task))

    def prepare(self, job: Job, next_task: Task, foresight: Foresight) -> None:
        """A batch goes on into later jobs, since many have only a few cases, or the time for only a few."""
        if self._worker.batch > 1 and not self.is_paid_for(next_task):
            self._worker.prepare_steps(self._upcoming(job, foresight))
        if self._helpers.are_wanted:
            self._helpers.give(chain.from_iterable(self._upcoming(job, every_task)))

    def _upcoming(self, job: Job, foresight: Foresight) -> Iterator[Steps]:
        jobs = ((own, self._tasks_of(own)) for own in chain([job], self._waiting.values()))
        return filter(None, map(self._runnable, foresight(jobs)))

    def _tasks_of(self, job: Job) -> Tasks:
        if job.id not in self._tasks or self._tasks[job.id].is_broken:
            self._tasks[job.id] = Tasks(self._work.of(job))
        return self._tasks[job.id]

    def _runnable(self, task: Task) -> Steps:
        return tuple(case for case in task.steps if not self._is_held_back(case))


def likeliest_to_fail_first(cases: Sequence[Case]) -> Iterator[Case]:
    """Orders the cases for a backend that will get through only the first of them.

    Two orders alternate, since each catches early some faults that the other does not. The list's own begins by
    covering the pairs of traits. The other takes the most varied cases, and then those from all over the list, in which
    each stretch aims at one kind of fault.
    """
    spread = sorted(range(len(cases)), key=lambda position: position * _GOLDEN_RATIO % 1)
    varied = most_varied((cases[position] for position in spread), len(cases))
    return iter(dict.fromkeys(in_turn([varied, cases])))
