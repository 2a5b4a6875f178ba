"""Checks the results of an exported suite, as if the program had just given them."""

import json
import time
from collections import Counter
from dataclasses import replace

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._exec.framing import Malformed
from tensor_conformance._exec.notes import Contents
from tensor_conformance._exec.recording import Recording
from tensor_conformance._formats.case_reader import Stored
from tensor_conformance._host.worker.target import parse
from tensor_conformance._run.about import describe
from tensor_conformance._run.executor import Executor
from tensor_conformance._run.jobs import BOUNDARIES, CORPUS, Generated
from tensor_conformance._run.request import Request
from tensor_conformance._run.result import About, Result, Selection
from tensor_conformance._run.tally import Tally
from tensor_conformance._run.work import Task, Work

_CUT_SHORT = "the results end early"


class Judging:
    """`request` must have the options that `contents` names, and no time for shrinking."""

    def __init__(self, recording: Recording, contents: Contents, request: Request) -> None:
        if recording.greeting.capabilities != contents.capabilities:
            raise BadInput("the program has other capabilities than the suite was exported for; export it again")
        backend = recording.backend()
        agenda = request.agenda_for(replace(parse("exec"), options=contents.options), backend)
        worker = agenda.open(replace(request.options, in_process=True))
        self._recording, self._work = recording, Work(worker, request.options)
        self._executor = Executor(worker, request, agenda.known, lambda: iter(()), lambda result: None, can_rerun=False)
        self._tally = Tally(self._work)
        self._executor.on_filed = self._tally.note
        about = describe(About.of(agenda.target), worker.description)
        about = replace(about, wanted=self._work.kinds_by_op(), wanted_dtypes=self._work.dtypes())
        generated = {job.id: job for job in agenda.jobs if isinstance(job, Generated)}
        self.selection = Selection(about, tuple(contents.items), True, agenda.table)
        self._left = Counter({item: note.cases for item, note in contents.items.items()})
        self._results = {item: self._begun(about, item, generated.get(item)) for item in contents.items}
        for item, note in contents.items.items():
            self._results[item].not_tested.update({(op, reason): count for op, reason, count in note.not_tested})

    def results(self) -> list[Result]:
        """What came before any damage to the file still counts."""
        try:
            problem = self._judge_all()
        except Malformed as error:
            problem = str(error)
        results = list(self._results.values())
        if problem:
            for result in (result for result in results if self._left[result.job]):
                result.cut_short = _CUT_SHORT
            missing = f"{self._left.total():,} cases or sequences have no result"
            results[-1].problems.append(f"{_CUT_SHORT}, and {missing}: {problem}")
        return results

    def _begun(self, about: About, item: str, job: Generated | None) -> Result:
        result = Result(about, item, job.stage if job else CORPUS, job)
        if job:
            self._tally.begin(job, result)
        if job and job.part == BOUNDARIES:
            result.possible[job.op] = self._work.stages.possible_pairs(job)
        return result

    def _judge_all(self) -> str | None:
        """Why it could not reach the end, if it could not."""
        if not self._results:
            raise BadInput("the suite of these results has no case")
        for _ in range(self._left.total()):
            note, start = self._recording.next_case(), time.monotonic()
            if not self._left[note.item]:
                raise Malformed(f"the item {note.item!r} has more cases than the suite lists")
            steps = Stored(note.entry, f"the results, in {note.item}", note.item).parse().example()
            self._executor.execute(Task(steps, note.found_by), self._results[note.item])
            self._results[note.item].seconds += time.monotonic() - start
            self._left[note.item] -= 1
            if self._recording.has_stopped:
                return f"the program stopped in {json.dumps(note.entry)}"
        self._recording.require_end()
        return None
