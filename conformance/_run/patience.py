"""Keeps the two long stages from taking hours on a backend that is slow, or that fails throughout.

Only its kernels make a backend so slow, so a quick one runs the same cases on every machine.
"""

from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._run.jobs import SIZES, SWEEP, Generated, Job
from tensor_conformance._run.result import FAILED, Result
from tensor_conformance._run.stages import Stages

TOO_SLOW_AT_THIS_SIZE = "the backend is too slow for so large a case"
_MOST_FAILED = {SWEEP: 200, SIZES: 20}  # cases of one job

# All in seconds.
_SLOW_IN_A_SWEEP = 0.003  # for a case
_SWEEP_PACE, _LEAST_SWEEP = 0.0006, 5  # what a slow backend gets: for each case of the sweep's budget, and at least
_FOR_SIZES = 45  # of one job, which takes a quick backend a few


class Patience:
    """With one job. `generosity` is the profile's. Each `seconds` is what the job has had so far."""

    def __init__(self, job: Job, stages: Stages, generosity: float) -> None:
        self._stage, self._allowed = job.stage, _FOR_SIZES * generosity
        if isinstance(job, Generated) and job.part == SWEEP:
            self._allowed = max(_SWEEP_PACE * sum(stages.sweep_budget(job)), _LEAST_SWEEP)
        self._largest, self._seconds_of_largest = 1, 0.0

    def has_run_out(self, result: Result, seconds: float) -> bool:
        if self._stage not in _MOST_FAILED:
            return False
        is_slow = self._stage == SWEEP and seconds > self._allowed and seconds > _SLOW_IN_A_SWEEP * result.executed
        # A sweep's first bound is that of a declared tile, which is owed.
        return (is_slow and bool(result.scope.swept)) or result.count(FAILED) >= _MOST_FAILED[self._stage]

    def leaves_out(self, case: Case, seconds: float) -> bool:
        """By how long the largest case so far has taken. Those past 32 bits have a forecast of their own."""
        if self._stage != SIZES or case._is_past_32_bits:
            return False
        return seconds + self._seconds_of_largest * elements_held(case) / self._largest > self._allowed

    def note(self, case: Case, seconds: float) -> None:
        """`seconds` are the case's own."""
        if self._stage == SIZES and not case._is_past_32_bits and elements_held(case) > self._largest:
            self._largest, self._seconds_of_largest = elements_held(case), seconds
