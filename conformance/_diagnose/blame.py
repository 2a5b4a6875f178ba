"""Tells a chain that fails because one of its ops does from one that fails as a chain."""

from tensor_conformance._check.outcome import FATAL, Fault
from tensor_conformance._diagnose.plainness import is_affordable
from tensor_conformance._diagnose.symptom import Symptom
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.case import Case, Steps
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies._links import alone


def links_alone(case: Case) -> list[Case]:
    """None for a case that is no chain."""
    return alone(case) if isinstance(case.op, Composite) else []


def failing_link(worker: Worker, case: Case, fault: Fault) -> tuple[Steps, Fault] | None:
    """An op of the chain that fails by itself, in a way that accounts for the chain's fault."""
    for link in (link for link in links_alone(case) if is_affordable(case, link) and worker.admits(link)):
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
    return chain.kind == "wrong_value" and link.kind not in (*FATAL, "error") and not link.changes_values
