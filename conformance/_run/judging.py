"""Checks the results of an exported suite, as if the program had just given them."""

import json
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._exec.framing import Malformed
from tensor_conformance._exec.notes import Contents
from tensor_conformance._exec.recording import Recording
from tensor_conformance._formats.case_reader import Stored
from tensor_conformance._host.worker.target import parse
from tensor_conformance._run.events import Event, Selection, Working
from tensor_conformance._run.executor import Executor
from tensor_conformance._run.jobs import BOUNDARIES, CORPUS, Generated
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import Result
from tensor_conformance._run.work import Task

_CUT_SHORT = "the results end early"


def judged(recording: Recording, contents: Contents, request: Request) -> Iterator[Event]:
    """`request` must have the options that `contents` names, and no time for shrinking.

    The cases are in the order of their sizes, so all jobs end together. What precedes any damage to the file counts.
    """
    if recording.greeting.capabilities != contents.capabilities:
        raise BadInput("the program has other capabilities than the suite was exported for; export it again")
    if not contents.items:
        raise BadInput("the suite of these results has no case")
    agenda = request.agenda_for(replace(parse("exec"), options=contents.options), recording.backend())
    worker = agenda.open(replace(request.options, in_process=True))
    executor = Executor(worker, request, agenda.known, can_rerun=False)
    about = executor.work.about()
    yield Selection(about, tuple(contents.items), agenda.is_whole, agenda.table)

    results = {job: Result(about, job, CORPUS) for job in contents.items}
    for job in agenda.jobs:
        if isinstance(job, Generated) and job.id in results:
            results[job.id].stage = job.stage
            executor.begin(job, results[job.id])
            if job.part == BOUNDARIES:  # only making its cases shows which trait pairs the rows refuse
                deque(executor.work.of(job), maxlen=0)
    left = Counter({job: note.cases for job, note in contents.items.items()})
    try:
        problem = yield from _execute_all(recording, executor, results, left)
    except Malformed as error:
        problem = str(error)

    if problem:
        *_, last = results.values()
        last.problems.append(f"{_CUT_SHORT}, and {left.total():,} cases or sequences have no result: {problem}")
    for result, note in zip(results.values(), contents.items.values(), strict=True):
        result.not_tested.update({(op, reason): count for op, reason, count in note.not_tested})
        result.cut_short = _CUT_SHORT if left[result.job] else None
        executor.end(result)
        yield result


def _execute_all(
    recording: Recording, executor: Executor, results: Mapping[str, Result], left: Counter[str]
) -> Working[str | None]:
    """Counts each job's cases off `left`. Returns why it could not reach the end, if it could not."""
    for _ in range(left.total()):
        note, start = recording.next_case(), time.monotonic()
        if not left[note.item]:
            raise Malformed(f"the item {note.item!r} has more cases than the suite lists")
        steps = Stored(note.entry, f"the results, in {note.item}", note.item).parse().example()
        yield from executor.execute(Task(steps, note.found_by), results[note.item])
        results[note.item].seconds += time.monotonic() - start
        left[note.item] -= 1
        if recording.has_stopped:
            return f"the program stopped in {json.dumps(note.entry)}"
    recording.require_end()
    return None
