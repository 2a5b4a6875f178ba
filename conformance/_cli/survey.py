"""Opens a backend, says what it offers and, if asked, whether the simplest case of each op works."""

from rich.console import Console

from tensor_conformance._backend import Unavailable
from tensor_conformance._errors import BadInput
from tensor_conformance._report.terminal import line
from tensor_conformance._report.verdict import CONFORMS, COULD_NOT_JUDGE, DOES_NOT_CONFORM
from tensor_conformance._suite.about import describe
from tensor_conformance._suite.agenda import Agenda
from tensor_conformance._suite.options import Options
from tensor_conformance._suite.result import About
from tensor_conformance._worker.worker import Worker
from tensor_conformance.strategies._boundaries import trivial
from tensor_conformance.strategies._space import Space


def survey(console: Console, agenda: Agenda, options: Options, *, check: bool) -> int:
    """Returns an exit status."""
    target = agenda.target
    try:
        worker = agenda.open(options)
    except (Unavailable, BadInput) as reason:
        line(console, f"{target}: unavailable: {reason}", "yellow")
        return COULD_NOT_JUDGE
    try:
        about = describe(About.of(target), worker.description)
        line(console, f"{target}: {about.device or 'available'}", "bold")
        for label, names in ("ops", about.ops), ("layouts", about.layouts), ("dtypes", about.dtypes):
            line(console, f"  {label}: {', '.join(names)}")
        statuses = [_check(console, worker, op) for op in about.ops] if check else [CONFORMS]
    finally:
        fault = worker.close()
    if fault:
        line(console, f"  {fault.message}", "red")
    if check and (DOES_NOT_CONFORM in statuses):
        line(console, "A case this simple usually fails in the adapter, not the kernel. Check the order of arguments,")
        line(console, "and that results go through outputs[i].assign(...) or into its storage: numpy() is a copy.")
    return DOES_NOT_CONFORM if fault or DOES_NOT_CONFORM in statuses else max(statuses, default=COULD_NOT_JUDGE)


def _check(console: Console, worker: Worker, op: str) -> int:
    reason = "its rows admit no case"
    for case in trivial(Space(worker.description.rows, op, None, worker.admits)):
        outcome = worker.run((case,), explained=True, only_call=0)
        if outcome.status == "passed":
            line(console, f"  ok      {case}", "green")
            return CONFORMS
        if fault := outcome.fault:
            line(console, f"  FAILED  {case}", "red")
            for text in f"{fault.kind}: {fault.message}", *fault.details, *fault.printed.splitlines():
                line(console, f"          {text}")
            return DOES_NOT_CONFORM
        reason = outcome.reason or "`where` excludes every simple case"
    line(console, f"  NOT RUN {op}: {reason}", "yellow")
    return COULD_NOT_JUDGE
