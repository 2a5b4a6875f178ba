"""Tells a call that is likely to hang from one that is only slow, before its whole timeout has passed."""

from heapq import nlargest

_LEAST_SECONDS = 1.0
_MARGIN, _NARROW_MARGIN = 5, 2  # times the slowest so far


class Pace:
    """The first work of its kind in a process is *cold*: it may import or compile, and says nothing of later work."""

    def __init__(self) -> None:
        self._slowest_cold = 0.0
        self._slowest_warm: list[float] = []  # two, so that one stall excuses no later call

    def note(self, seconds: float, *, is_cold: bool) -> None:
        if is_cold:
            self._slowest_cold = max(self._slowest_cold, seconds)
        else:
            self._slowest_warm = nlargest(2, [*self._slowest_warm, seconds])

    def hung_after(self, *, is_cold: bool) -> float:
        """In a hurry, a call that takes these seconds counts as a hang."""
        return self._limit(_MARGIN * max(self._slowest_warm, default=self._slowest_cold), is_cold)

    def suspect_after(self, *, is_cold: bool) -> float:
        """A call that is cut off after these seconds may be a hang, so the run cannot pass."""
        return self._limit(_NARROW_MARGIN * min(self._slowest_warm, default=self._slowest_cold), is_cold)

    def _limit(self, when_warm: float, is_cold: bool) -> float:
        return max(_LEAST_SECONDS, when_warm, _NARROW_MARGIN * self._slowest_cold if is_cold else 0)
