"""Shares `--time` among the backends of a run, and among the jobs of one backend."""

import math
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

# Where the opening cases cannot all run, the later stages together weigh this much beside them. No op can then be
# judged, and the time goes wherever a bug is likeliest: the opening cases catch the most for their number.
_WEIGHT_OF_LATER_STAGES = 0.5


class Budget:
    """Of one process. Its clock runs only inside `spending`, so other tests in the same pytest run cost it nothing."""

    def __init__(self, seconds: float | None, spent: float = 0) -> None:
        self._seconds, self._spent = seconds or math.inf, spent

    @property
    def left(self) -> float:
        return self._seconds - self._spent

    def left_for(self, position: int, count: int) -> float:
        """For one of `count` backends that run in turn: its equal share, and what those before it left over."""
        return self._seconds * (position + 1) / count - self._spent

    @contextmanager
    def spending(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._spent += time.monotonic() - start


class Shares:
    """`cases` has roughly how many each job will run, in the jobs' order. `processes` share the jobs.

    A job that overruns its share, as one slow case may, takes from the next. So with less than a case's time for each,
    some jobs of every op and stage run, and not just the first ones.
    """

    def __init__(self, cases: Mapping[str, int], openings: Collection[str], processes: int) -> None:
        self.total = sum(cases.values())
        self._own, self._processes = cases, processes
        self._later = _after_each(cases)
        self._later_openings = _after_each({job: count if job in openings else 0 for job, count in cases.items()})
        self._all_openings, self._openings = sum(cases[job] for job in openings), openings
        self._untried: dict[str, int] = {}  # cases, of the openings that this process has begun
        self._fastest = math.inf  # seconds for a case
        self._debt = 0.0

    def of(self, job: str, left: float, pace: float) -> float:
        """Seconds: what the later jobs will leave at `pace` seconds a case, and at least the job's proportion."""
        if left == math.inf or self.must_finish(job, left):
            return math.inf
        own, can_judge, left = self._own[job], self._openings_fit(job, left), left + self._debt
        if job in self._openings:
            later = self._later_openings[job] + _WEIGHT_OF_LATER_STAGES * self._all_openings
            return left * self._processes * own / max(own + later, 1) - self._debt
        if can_judge:
            left -= pace * sum(self._untried.values())  # for openings that were cut while the backend warmed up
        spare = left - pace * self._later[job] / self._processes
        return max(spare, left * self._processes * own / max(own + self._later[job], 1)) - self._debt

    def must_finish(self, job: str, left: float) -> bool:
        """No op is judged without all its opening cases, so those run whole unless that is hopeless."""
        return job in self._openings and self._openings_fit(job, left)

    def note_case(self, job: str, seconds: float) -> None:
        self._fastest = min(self._fastest, seconds)
        if job in self._openings:
            self._untried[job] = max(self._untried.get(job, self._own[job]) - 1, 0)

    def settle(self, job: str, unused: float, *, is_finished: bool) -> None:
        """`unused` is what the job has left of its share, which is negative after an overrun."""
        self._debt = max(-unused, 0)
        if job in self._openings:
            self._untried[job] = 0 if is_finished else self._untried.get(job, self._own[job])

    def _openings_fit(self, job: str, left: float) -> bool:
        own = self._own[job] if job in self._openings and job not in self._untried else 0
        untried = own + sum(self._untried.values()) + self._later_openings[job] / self._processes
        return self._fastest == math.inf or self._fastest * untried <= left


def _after_each(counts: Mapping[str, int]) -> dict[str, int]:
    total = sum(counts.values())
    return {job: total - so_far for job, so_far in zip(counts, accumulate(counts.values()), strict=True)}
