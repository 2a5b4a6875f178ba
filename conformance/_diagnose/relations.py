"""Experiments that relate one failure to another: a graph's to one of its parts', and one finding's to another's."""

import time

from tensor_conformance._check.outcome import FATAL, Fault
from tensor_conformance._diagnose.finding import Finding
from tensor_conformance._diagnose.parts_alone import parts_alone
from tensor_conformance._diagnose.plainness import is_affordable
from tensor_conformance._diagnose.seen import Failed
from tensor_conformance._diagnose.shrink import Ahead, shrink
from tensor_conformance._diagnose.symptom import Symptom
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.case import Case, Steps
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._variables import DTYPE, laid_out


def walks(worker: Worker, start: Finding, goal: Finding, *, seconds: float) -> bool:
    """It takes the goal's dtype and layouts where it can, and then shrinks."""
    if start.needs_state or goal.needs_state:
        return start.needs_state and goal.needs_state and not (start.trigger.is_firm and goal.trigger.is_firm)
    has_arrived, deadline = False, time.monotonic() + seconds

    def fails(steps: Steps) -> bool:
        nonlocal has_arrived
        is_wanted = not has_arrived and time.monotonic() < deadline and worker.admits(steps[0])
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
        shrink((case,), fails, (), deadline, ahead)
    return has_arrived


def failing_link(worker: Worker, case: Case, fault: Fault) -> tuple[Steps, Fault] | None:
    """A part of a chain or a graph that fails by itself, in a way that accounts for the fault of the whole."""
    for link in (link for link in parts_alone(case) if is_affordable(case, link) and worker.admits(link)):
        own = worker.run((link,), hurry=True, is_edit=True).fault
        if own and _accounts_for(Symptom.of(own), Symptom.of(fault)):
            return (link,), own
    return None


def _accounts_for(link: Symptom, chain: Symptom) -> bool:
    """Whatever goes wrong in an intermediate's memory, the chain's output shows only wrong values.

    But a link that loses a special value does not account for a chain that misplaces elements.
    """
    if chain.is_shown_by(link):
        return True
    if chain.site and link.site and chain.kind == link.kind:  # a chain may reach the runtime from another line
        return chain.site.words == link.site.words or not chain.site.is_telling
    return chain.kind == "wrong_value" and link.kind not in (*FATAL, "error") and not link.changes_values
