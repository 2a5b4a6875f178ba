"""Makes a failing case or sequence as small and plain as it will go.

This works on the case itself rather than on Hypothesis's choices, so boundary cases, corpus entries and a worker's
history shrink just as searched cases do.
"""

import time
from collections.abc import Callable, Iterator, Sequence

from tensor_conformance._case import Steps
from tensor_conformance._diagnosis.plainness import applied, size
from tensor_conformance._diagnosis.reductions import reductions
from tensor_conformance._diagnosis.sequence_reductions import sequence_reductions
from tensor_conformance.layouts import Family


def shrink(steps: Steps, fails: Callable[[Steps], bool], families: Sequence[Family], deadline: float) -> Steps:
    tried = {steps}
    while True:
        current = size(steps)
        for candidate in _candidates(steps, families):
            if time.monotonic() > deadline:
                return steps
            if candidate not in tried and size(candidate) < current:
                tried.add(candidate)
                if fails(candidate):
                    steps = candidate
                    break
        else:
            return steps


def _candidates(steps: Steps, families: Sequence[Family]) -> Iterator[Steps]:
    if len(steps) > 1:
        return sequence_reductions(steps, families)
    return ((edited,) for edit in reductions(steps[0], families) if (edited := applied(edit, steps[0])))
