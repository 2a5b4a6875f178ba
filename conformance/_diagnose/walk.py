"""Tries to take the case of one finding to another's, by edits that keep it failing in the same way."""

import time

from tensor_conformance._diagnose.finding import Finding
from tensor_conformance._diagnose.logbook import Failed
from tensor_conformance._diagnose.shrink import Ahead, shrink
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.case import Steps
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._variables import DTYPE, laid_out


def walks(worker: Worker, start: Finding, goal: Finding, *, seconds: float) -> bool:
    """It takes the goal's dtype and layouts where it can, and then shrinks."""
    if start.needs_state or goal.needs_state:
        return start.needs_state and goal.needs_state and not (start.trigger.is_exact and goal.trigger.is_exact)
    has_arrived = False

    def fails(steps: Steps) -> bool:
        nonlocal has_arrived
        is_wanted = not has_arrived and worker.admits(steps[0])
        fault = worker.run(steps, hurry=True, is_edit=True).fault if is_wanted else None
        failed = fault and Failed.of(steps, fault)
        has_arrived |= bool(failed and goal.trigger.accounts_for(failed))
        return bool(failed and start.trigger.symptom.agrees_with(failed.symptom))

    (case,), (target,) = start.smallest.steps, goal.smallest.steps
    layouts = [spec.layout for spec in target._tensors][: len(case._tensors)]
    if (edited := assign(case, {DTYPE: target._type.name})) and fails((edited,)):
        case = edited
    if (edited := assign(case, laid_out(layouts))) and fails((edited,)):
        case = edited
    if not has_arrived:
        ahead: Ahead = worker.ahead if start.smallest.spares_the_worker else iter
        shrink((case,), fails, (), time.monotonic() + seconds, ahead)
    return has_arrived
