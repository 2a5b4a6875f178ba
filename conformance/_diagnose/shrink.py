"""Makes a failing case or sequence as small and plain as it will go.

This works on the case itself rather than on Hypothesis's choices, so boundary cases, corpus entries and a worker's
history shrink just as searched cases do.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile

from tensor_conformance._diagnose.plainness import applied, size
from tensor_conformance._diagnose.reductions import reductions
from tensor_conformance._diagnose.sequence_reductions import sequence_reductions
from tensor_conformance._model.case import Steps
from tensor_conformance._model.supports import Supports

Ahead = Callable[[Iterable[Steps]], Iterable[Steps]]


def shrink(
    steps: Steps, fails: Callable[[Steps], bool], rows: Sequence[Supports], deadline: float, ahead: Ahead = iter
) -> Steps:
    """The candidates go through `ahead` on their way to `fails`, so that a backend can compile them together."""
    tried = {steps}
    while True:
        current = size(steps, rows)
        in_time = takewhile(lambda _: time.monotonic() <= deadline, _candidates(steps, rows))
        for candidate in ahead(new for new in in_time if new not in tried and size(new, rows) < current):
            if time.monotonic() > deadline:
                return steps
            tried.add(candidate)
            if fails(candidate):
                steps = candidate
                break
        else:
            return steps


def _candidates(steps: Steps, rows: Sequence[Supports]) -> Iterator[Steps]:
    if len(steps) > 1:
        return sequence_reductions(steps, rows)
    return ((edited,) for edit in reductions(steps[0], rows) if (edited := applied(edit, steps[0])))
