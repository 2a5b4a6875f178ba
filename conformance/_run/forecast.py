"""Rehearses a dense case past 32 bits on miniatures, so that one which is too slow or too large is never begun."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.sizes import Share
from tensor_conformance._check.outcome import AFTER_A_FAILURE, PAST_THE_SAMPLE, TOO_SLOW, Outcome
from tensor_conformance._host.worker.worker import TIMEOUTS_FOR_A_DENSE_CASE, Worker
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import is_dense, largest_tensor
from tensor_conformance._run.options import PROFILES, Options
from tensor_conformance.strategies._dense_cases import is_light, miniature

_SECONDS = Share(60, least=4, most=15)  # for all the costly cases of one op
_FIRST_SECONDS = Share(120, least=15, most=30)  # for the first of them alone
_LIGHT_SECONDS = 3  # within which a case that writes little is not costly. The forecast for one is mostly noise
_SCALES = (32_768, 4096, 512, 64)  # the first warms the backend up, and the last is too large for a cache
_TELLING_SECONDS, _DOUBT = 0.1, 8  # a miniature that takes less may be all noise; and by how much an early one errs


class _TooLarge(Exception):
    pass


class Forecast:
    """Keeps account of the time that each op has had."""

    def __init__(self, worker: Worker, options: Options) -> None:
        self._worker, self._generosity = worker, PROFILES[options.profile].generosity
        self._ops = len({op for row in worker.description.rows if row.past_32_bits for op in row._op_types}) or 1
        self._began: dict[str, float] = {}  # by op: when its first costly case did. The others follow at once
        self._foreseen = defaultdict[str, float](float)  # by op: the seconds that those were to take
        self._wasted = defaultdict[str, float](float)  # by op: in rehearsing cases that then did not run

    def obstacle(self, case: Case, failed: Sequence[Case]) -> Outcome | None:
        """What stands in for running it, if that is not to be. `failed` are the cases of its op's failures so far."""
        if any(map(is_dense, failed)):  # each further one would cost minutes, and most likely show the same bug
            return Outcome("no_memory", reason=AFTER_A_FAILURE)
        free = _LIGHT_SECONDS if is_light(case) else 0
        allowed = free if failed else max(self._allowed(case), free)
        reason = AFTER_A_FAILURE if failed else PAST_THE_SAMPLE if case.op.name in self._began else TOO_SLOW
        too_slow = Outcome("no_memory", reason=reason)
        if not allowed or self._wasted[case.op.name] > _SECONDS.among(self._ops) / 2:
            return too_slow
        start = time.monotonic()
        try:
            seconds = self._seconds(case, allowed)
        except _TooLarge as error:
            return Outcome("no_memory", reason=str(error))
        if seconds > allowed:
            self._wasted[case.op.name] += time.monotonic() - start
            return too_slow
        if seconds > free or not free:
            self._began.setdefault(case.op.name, time.monotonic())
            self._foreseen[case.op.name] += seconds
        return None

    def _allowed(self, case: Case) -> float:
        if (began := self._began.get(case.op.name)) is not None:
            # A miniature cannot show what fresh memory costs, which on some virtual machines is most of the time.
            spent = max(time.monotonic() - began, foreseen := self._foreseen[case.op.name])
            allowed = (self._generosity * _SECONDS.among(self._ops) - spent) * max(foreseen / spent, 1 / _DOUBT)
        elif any(row._states_32_bits and row._keywords_admit(case) for row in self._worker.description.rows):
            return math.inf
        else:
            allowed = self._generosity * _FIRST_SECONDS.among(self._ops)
        return min(allowed, (self._worker.deadline - time.monotonic()) / 2)

    def _seconds(self, case: Case, allowed: float) -> float:
        """By the last two miniatures, so that what a call costs whatever its size is not multiplied."""
        share, seconds, forecast = 0.0, 0.0, 0.0
        for scale in _SCALES:
            small = miniature(case, scale)
            if small is None or not self._worker.admits(small) or (new := _share(small, case)) <= share:
                continue
            took = self._rehearsed(small, 1 / new, is_limited=scale == _SCALES[-1])
            forecast = took + max(took - seconds, 0) * (1 - new) / (new - share)
            if share and took - seconds > _TELLING_SECONDS and forecast > _DOUBT * allowed:
                break
            share, seconds = new, took
        return forecast

    def _rehearsed(self, small: Case, scale: float, *, is_limited: bool) -> float:
        timeout, began = TIMEOUTS_FOR_A_DENSE_CASE * self._worker.timeout, time.monotonic()
        self._worker.is_fresh = False
        try:
            answer: float | str = self._worker.call("rehearse", small, scale, is_limited, timeout=timeout)
        except BadInput:  # the worker has died
            if time.monotonic() > min(began + timeout, self._worker.deadline):
                raise _TooLarge(TOO_SLOW) from None
            if is_limited and self._rehearsed(small, scale, is_limited=False):
                raise _TooLarge("the backend dies when it is refused memory") from None
            return 0  # of some other cause, which the case itself is there to show
        if isinstance(answer, str):
            raise _TooLarge(answer)
        return answer


def _share(small: Case, case: Case) -> float:
    return largest_tensor(small) / largest_tensor(case)
