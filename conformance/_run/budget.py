"""Shares one backend's part of `--time` among its jobs."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Self

from tensor_conformance._run.jobs import Generated, Job, Replay, is_opening

Clock = Callable[[], float]  # such as `time.monotonic`

_CORPUS_SHARE = 1 / 3  # of the time, until every generated job has had its turn
# Where the opening cases cannot all run, the later stages together weigh this much beside them. No op can then be
# judged, and the time goes wherever a bug is likeliest: the opening cases catch the most for their number.
_WEIGHT_OF_LATER_STAGES = 0.5


class Stopwatch:
    """Adds up the time inside `running`."""

    def __init__(self, clock: Clock, seconds: float = 0) -> None:
        self._clock, self._earlier = clock, seconds
        self._since: float | None = None

    @property
    def seconds(self) -> float:
        return self._earlier if self._since is None else self._earlier + self._clock() - self._since

    @contextmanager
    def running(self) -> Iterator[None]:
        self._since = self._clock()
        try:
            yield
        finally:
            self._earlier, self._since = self.seconds, None


class Shares:
    """`processes` run the `jobs` in this order, within `seconds`. `cases_of` says roughly how many cases a job has.

    The opening jobs run whole if they can. Every other generated job gets its proportion of the time that is left, and
    more if the later jobs do not need it. One that overruns its share, as a slow case may, takes from the next. So with
    less than a case's time for each, some jobs of every op and stage run, and not just the first ones.
    """

    def __init__(self, jobs: Sequence[Job], cases_of: Callable[[Job], int], seconds: float, processes: int) -> None:
        self._corpus_seconds, self._processes = seconds * _CORPUS_SHARE, processes
        self._cases = {job.id: cases_of(job) for job in jobs}
        self._later: dict[str, int] = {}  # the cases of all the jobs after each
        self._later_openings: dict[str, int] = {}
        self.total = self._all_openings = 0
        for job in reversed(jobs):
            self._later[job.id], self._later_openings[job.id] = self.total, self._all_openings
            self.total += self._cases[job.id]
            self._all_openings += self._cases[job.id] if is_opening(job) else 0
        self._untried: dict[str, int] = {}  # cases, of the openings that this process has begun
        self._fastest = math.inf  # seconds for a case
        self._overrun = 0.0  # of the latest job

    def of(self, job: Job, *, left: float, worked: float, pace: float) -> float:
        """The job's seconds. So far the backend has `worked` so many, at `pace` a case."""
        if isinstance(job, Replay):
            return self._corpus_seconds - worked
        if not isinstance(job, Generated) or left == math.inf or self.must_finish(job, left):
            return math.inf
        # The time is shared as if there had been no overrun, which this job alone then pays for.
        seconds = left + self._overrun
        if is_opening(job):
            rivals = self._later_openings[job.id] + _WEIGHT_OF_LATER_STAGES * self._all_openings
            return self._proportion(job, seconds, rivals) - self._overrun
        if self._openings_fit(job, left):
            seconds -= pace * sum(self._untried.values())  # for openings that were cut while the backend warmed up
        needed_later = pace * self._later[job.id] / self._processes
        return max(self._proportion(job, seconds, self._later[job.id]), seconds - needed_later) - self._overrun

    def must_finish(self, job: Job, left: float) -> bool:
        """No op is judged without all its opening cases, so those run whole unless that is hopeless."""
        return is_opening(job) and self._openings_fit(job, left)

    def note_case(self, job: Job, seconds: float) -> None:
        self._fastest = min(self._fastest, seconds)
        if is_opening(job):
            self._untried[job.id] = max(self._untried_in(job) - 1, 0)

    def settle(self, job: Job, unused: float, *, is_finished: bool) -> None:
        """`unused` is what the job has left of its share, which is negative after an overrun."""
        if isinstance(job, Generated):
            self._overrun = max(-unused, 0)
        if is_opening(job):
            self._untried[job.id] = 0 if is_finished else self._untried_in(job)

    def copy(self) -> Self:
        """To work out what will happen, and leave this one as it is."""
        other = copy(self)
        other._untried = dict(self._untried)
        return other

    def _proportion(self, job: Job, seconds: float, rivals: float) -> float:
        """The job's part of `seconds` in every process, where `rivals` other cases need them too."""
        own = self._cases[job.id]
        return seconds * self._processes * own / max(own + rivals, 1)

    def _untried_in(self, job: Job) -> int:
        return self._untried.get(job.id, self._cases[job.id])

    def _openings_fit(self, job: Job, left: float) -> bool:
        """Whether the opening cases that are still due would fit, if each were as fast as the fastest case so far."""
        due = sum(self._untried.values()) + self._later_openings[job.id] / self._processes
        if is_opening(job) and job.id not in self._untried:
            due += self._cases[job.id]
        return self._fastest == math.inf or self._fastest * due <= left
