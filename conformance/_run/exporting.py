"""Writes the calls of a run into a file, for a target with no live link."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from math import prod
from operator import attrgetter

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._exec.framing import Message
from tensor_conformance._exec.notes import Asked, CaseNote, Contents, ItemNote
from tensor_conformance._exec.remote import requests_of
from tensor_conformance._formats.case_writer import to_entry
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.backend import EDITION
from tensor_conformance._model.case import Steps
from tensor_conformance._model.footprint import largest_tensor
from tensor_conformance._run.agenda import Agenda
from tensor_conformance._run.jobs import SIZES, SWEEP, Generated, Job, Replay
from tensor_conformance._run.known_failures import KnownFailures
from tensor_conformance._run.request import Request
from tensor_conformance._run.work import BadEntry, LeftOut, Task, Work
from tensor_conformance.strategies._sweep.sweep import Bound


class Export:
    """Making one lists the cases, which is all that it needs the worker for. Raises `BadInput`."""

    def __init__(self, worker: Worker, agenda: Agenda, request: Request) -> None:
        options = request.options
        self._work, self._options = Work(worker, options, corpus=request.corpus), options
        self._rows, self._known = worker.description.rows, KnownFailures(agenda.known, worker.description)
        self._listed: list[tuple[str, Task]] = []  # each with the id of its job
        self._contents = Contents(
            edition=EDITION,
            options=dict(agenda.target.options),
            capabilities=worker.call("apply", attrgetter("greeting.capabilities")),
            asked=Asked(**asdict(options)),
            items={job.id: self._list(job) for job in agenda.jobs if self._concerns(job)},
        )
        if not self._listed:
            raise BadInput(f"there is no case to export: the options leave none that {agenda.target} supports")

    @property
    def cases(self) -> int:
        return sum(len(task.steps) for _, task in self._listed)

    def messages(self) -> Iterator[Message]:
        """The smallest case first: nothing can shrink a failure later, and a crash ends the results."""
        yield self._contents.message()
        for job, (steps, found_by) in sorted(self._listed, key=lambda listed: _size(listed[1].steps)):
            runnable = tuple(case for case in steps if not self._known.fatal_to(case))
            calls = [request.message for request in requests_of(runnable, self._rows)]
            yield CaseNote(item=job, entry=to_entry(steps), calls=len(calls), found_by=found_by).message()
            yield from calls

    def _concerns(self, job: Job) -> bool:
        if not isinstance(job, Generated):
            return isinstance(job, Replay)
        return self._work.stages.declares(job) and job.part not in (SWEEP, SIZES)  # whose calls would take gigabytes

    def _list(self, job: Job) -> ItemNote:
        most, before, not_tested = self._options.max_elements, len(self._listed), Counter[tuple[str, str]]()
        for task in self._work.of(job):
            if isinstance(task, BadEntry):
                raise BadInput(task.problem)
            assert not isinstance(task, Bound)
            if isinstance(task, LeftOut):
                not_tested[task.op, task.reason] += 1
            elif most and max(largest_tensor(case) for case in task.steps) > most:
                not_tested[task.steps[-1].op.name, f"larger than --max-elements {most:,}"] += 1
            else:
                self._listed.append((job.id, task))
        return ItemNote(cases=len(self._listed) - before, not_tested=[(*key, n) for key, n in not_tested.items()])


def _size(steps: Steps) -> tuple[int, ...]:
    """Steps, then elements, dims and slots."""
    tensors = [spec for case in steps for spec in case._tensors]
    elements, dims = sum(prod(spec.shape) for spec in tensors), sum(len(spec.shape) for spec in tensors)
    return len(steps), elements, dims, sum(spec._storage_size() for spec in tensors)
