"""Opens a backend, says what it offers and, if asked, whether each op works in each dtype and layout."""

from rich.console import Console

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._check.outcome import Outcome
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.backend import Unavailable
from tensor_conformance._report.terminal import line
from tensor_conformance._report.verdict import CONFORMS, COULD_NOT_JUDGE, DOES_NOT_CONFORM
from tensor_conformance._run.about import About, describe
from tensor_conformance._run.agenda import Agenda
from tensor_conformance._run.options import Options
from tensor_conformance.strategies._boundaries import trivial
from tensor_conformance.strategies._space import Space

_EXCLUDED = "`where` excludes every simple case"


def survey(console: Console, agenda: Agenda, options: Options, *, check: bool) -> int:
    """Returns an exit status."""
    target = agenda.target
    try:
        worker = agenda.open(options)
    except (Unavailable, BadInput) as reason:
        line(console, f"{target}: unavailable: {reason}", "yellow")
        return COULD_NOT_JUDGE
    try:
        about = describe(target, worker.description)
        line(console, f"{target}: {about.device or 'available'}", "bold")
        for label, names in ("ops", about.ops), ("layouts", about.layouts), ("dtypes", about.dtypes):
            line(console, f"  {label}: {', '.join(names)}")
        statuses = _check_all(console, worker, about) if check else [CONFORMS]
    finally:
        fault = worker.close()
    if fault:
        line(console, f"  {fault.message}", "red")
    if check and (DOES_NOT_CONFORM in statuses):
        line(console, "A case this simple may fail in the call, not the kernel. Check the order of arguments, and that")
        line(console, "results reach the outputs. In a `Backend`, use outputs[i].assign(...): numpy() is a copy.")
    return DOES_NOT_CONFORM if fault or DOES_NOT_CONFORM in statuses else max(statuses, default=COULD_NOT_JUDGE)


def _check(console: Console, worker: Worker, op: str, ran: set[str]) -> int:
    """Runs the op's plainest case in each dtype and each layout, and adds those that pass to `ran`."""
    space = Space(worker.description.rows, op, None, worker.admits)
    dtypes = sorted(
        dict.fromkeys(name for s in space.settings for name in s.dtypes), key=lambda name: name != "float32"
    )
    layouts = list(dict.fromkeys(source.name for source in space.sources))
    plainest, passed, not_run = trivial(space), [], dict[str, list[str]]()
    names = dtypes + layouts if plainest else []
    for name in names:
        case = trivial(space, dtype=name) if name in dtypes else trivial(space, layout=name)
        outcome = worker.run((case,), explained=True, only_call=0) if case else Outcome("excluded")
        if fault := outcome.fault:
            line(console, f"  FAILED  {case}", "red")
            for text in f"{fault.kind}: {fault.message}", *fault.details, *fault.printed.splitlines():
                line(console, f"          {text}")
            return DOES_NOT_CONFORM
        if case and outcome.status == "passed":
            passed.append(case)
            ran |= {case._type.name, case._type_of(case.outputs[0]).name, case._lead.layout.kind}
        else:
            not_run.setdefault(outcome.reason or _EXCLUDED, []).append(name)
    if not passed:
        reason = next(iter(not_run), _EXCLUDED if space else "its rows admit no case")
        line(console, f"  NOT RUN {op}: {reason}", "yellow")
        return COULD_NOT_JUDGE
    tried = {case._type.name for case in passed}, {case._lead.layout.family_name() for case in passed}
    counts = f"dtypes: {len(tried[0])} of {len(dtypes)}, layouts: {len(tried[1])} of {len(layouts)}"
    line(console, f"  ok      {passed[0]} ({counts})", "green")
    for reason, left_out in not_run.items():
        line(console, f"          not run in {', '.join(left_out)}: {reason}", "yellow")
    return CONFORMS


def _check_all(console: Console, worker: Worker, about: About) -> list[int]:
    ran: set[str] = set()
    statuses = [_check(console, worker, op, ran) for op in about.ops]
    never = [name for name in about.dtypes + about.layouts if name not in ran]
    if never and set(statuses) == {CONFORMS}:
        line(console, f"  NOT RUN in any op: {', '.join(never)}", "yellow")
        statuses.append(COULD_NOT_JUDGE)
    return statuses
