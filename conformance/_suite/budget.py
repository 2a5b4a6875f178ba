"""Shares `--time` among the backends of a run, and among the jobs of one backend."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate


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
    """`cases` has roughly how many each job will run, in the jobs' order. `processes` share the jobs."""

    def __init__(self, cases: Mapping[str, int], processes: int) -> None:
        self.total = sum(cases.values())
        self._own, self._processes = cases, processes
        self._later = {job: self.total - so_far for job, so_far in zip(cases, accumulate(cases.values()), strict=True)}

    def of(self, job: str, left: float, pace: float) -> float:
        """Seconds: what the later jobs will leave at `pace` seconds a case, and at least the job's proportion."""
        if left == math.inf:
            return left
        own, later = self._own[job], self._later[job]
        spare = left - pace * later / self._processes
        return max(spare, left * self._processes * own / max(own + later, 1))
