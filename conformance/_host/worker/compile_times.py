"""How long a backend's batches take to compile, and so how large the next one may be."""

import math
from collections import deque

_FIRST_BATCH = 2  # programs, under a time limit: nothing is known yet, and the first may pay for imports
_RECENT = 3  # batches
_USUAL_SHARE, _MOST_SHARE = 1 / 4, 3 / 4  # of the time that is left, for one batch. It is lost if the worker is


class CompileTimes:
    def __init__(self) -> None:
        self._recent: deque[tuple[int, float]] = deque(maxlen=_RECENT)  # the programs and the seconds of each
        self._quickest, self._count = math.inf, 0

    def note(self, programs: int, seconds: float) -> None:
        if self._count == 1:
            self._recent.clear()
        self._recent.append((programs, seconds))
        self._quickest, self._count = min(self._quickest, seconds), self._count + 1

    @property
    def per_program(self) -> float:
        """In seconds, with its part of what a batch costs whatever it holds. So a larger batch will take less."""
        return sum(seconds for _, seconds in self._recent) / max(sum(programs for programs, _ in self._recent), 1)

    def least_for(self, programs: int) -> float:
        """The seconds that a batch of so many is likely to take, at the least. The first batch tells nothing."""
        return max(programs * self.per_program, self._quickest) if programs and self._count > 1 else 0

    def affordable(self, seconds_left: float, timeout: float) -> float:
        """How many programs. A batch may always take twice the quickest, or a high fixed cost would keep it small."""
        if not self._recent:
            return _FIRST_BATCH if seconds_left < math.inf else math.inf
        seconds = min(max(min(_USUAL_SHARE * seconds_left, timeout), 2 * self._quickest), _MOST_SHARE * seconds_left)
        return max(seconds // self.per_program, 1) if self.per_program else math.inf
