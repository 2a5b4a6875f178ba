"""What each job asks of one backend: the one list of a run's cases."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from typing import NamedTuple

from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.errors import BadInput, UnknownName
from tensor_conformance._basics.literals import StandIn
from tensor_conformance._formats.case_reader import Stored
from tensor_conformance._formats.entry import Entry
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.properties import writes_something
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance._run.about import About, describe
from tensor_conformance._run.jobs import BOUNDARIES, OPENING, SEARCH, SIZES, SWEEP, Generated, Job, Replay
from tensor_conformance._run.obligations import Obligations
from tensor_conformance._run.options import PROFILES, Options
from tensor_conformance._run.request import is_left_out, past_size_limit
from tensor_conformance._run.stages import Stages, distinct, in_turn
from tensor_conformance.strategies._programs import series
from tensor_conformance.strategies._sweep.sweep import Bound

# Enough to try every op twice and most layouts once, and few enough for a backend that takes seconds to fail.
_SAMPLE_CASES = 64
# Of one job in the default profile. A backend with few ops gets up to three times as many, but not at a compile each.
_MOST_SEARCHED_IF_COMPILED = 500
_MOST_VARIED = 64  # entries of the corpus, for each op


class Task(NamedTuple):
    steps: Steps
    note: str = ""  # for a failure that it finds


class LeftOut(NamedTuple):
    """A stored case that cannot be run."""

    op: str
    reason: str
    unsupported: Case | None = None


class BadEntry(NamedTuple):
    """A stored case that the user must mend."""

    problem: str


Listed = Task | LeftOut | BadEntry | Bound


class Work:
    def __init__(
        self,
        worker: Worker,
        options: Options,
        can_parse: Callable[[Stored], bool] | None = None,
        corpus: Sequence[Stored] = (),
    ) -> None:
        """`can_parse` says whether a stored entry is right for some backend, if it is not for this one."""
        self._corpus, self.corpus_cases = corpus, cache(self._corpus_cases)
        self._worker, self._options, self._can_parse = worker, options, can_parse
        self.vocabulary = Vocabulary.of(worker.description.rows)
        self.obligations = Obligations(_asking(worker), self._has_right_type, options)
        self.rows = list(self.obligations.rows.values())
        self.stages = Stages(
            self.rows,
            self.admits,
            options.profile,
            options.seed,
            worker.description.compiles,
            worker.description.sends_its_data,
        )

    def kinds_by_op(self) -> dict[str, tuple[str, ...]]:
        """The ops that are declared and that the filters leave, each with its kinds of layout."""
        selects, stages = self._options.selects, self.stages
        kinds = {op: tuple(kind for kind in stages.kinds(op) if selects(op=op, layout=kind)) for op in stages.ops}
        return {op: left for op, left in kinds.items() if left}

    def about(self) -> About:
        """With the ops, layouts and dtypes that its cases can have."""
        wanted = self.kinds_by_op()
        dtypes = {name for op, kinds in wanted.items() for name in self.stages.dtypes(op, kinds)}
        about = describe(self._worker.target, self._worker.description)
        return replace(about, wanted=wanted, wanted_dtypes=tuple(name for name in TYPES if name in dtypes))

    def of(self, job: Job) -> Iterator[Listed]:
        """A row's `where` may still exclude a generated case."""
        if isinstance(job, Replay):
            return self._stored(job)
        if isinstance(job, Generated) and job.part == SWEEP:
            swept = self.stages.sweep(job) if self.stages.has_cases(job) else ()
            return (step if isinstance(step, Bound) else Task((step,)) for step in swept)
        if isinstance(job, Generated):
            generated = islice(distinct(self._generated(job)), self._most_cases(job))
            return (Task(steps if steps[1:] else series(steps[0], self.admits)) for steps in generated)
        return iter(())

    def _generated(self, job: Generated) -> Iterator[Steps]:
        if not self.stages.has_cases(job):
            return
        if job.part == SEARCH and self._corpus:
            own = [case for case in self.corpus_cases(job.op) if case._lead.layout.kind == job.kind]
            yield from in_turn([self.stages.cases(job), self.stages.near(job, own)])
            return
        if job.part == BOUNDARIES and self._worker.description.on_a_gpu and self._options.has_stage(SIZES):
            yield from self.stages.foretaste(job) if self._options.time else ()
        if job.part != OPENING:
            yield from self.stages.cases(job)
            return
        opening = [case for (case,) in self.stages.cases(job)]
        for case in chain(opening, self.obligations.cases((job.op, job.kind), opening)):
            yield (case,)

    def _most_cases(self, job: Generated) -> int | None:
        if job.part != SEARCH or not self._worker.description.compiles:
            return None
        return round(_MOST_SEARCHED_IF_COMPILED * max(PROFILES[self._options.profile].search, 1))

    def sample(self) -> Iterator[Case]:
        """Cases that write something, of each op in turn: if none of them works, nothing is likely to."""
        by_op = [self.stages.sample(op) for op in self.kinds_by_op()]
        return islice((case for case in in_turn(by_op) if writes_something(case) and self.admits(case)), _SAMPLE_CASES)

    def is_selected(self, steps: Steps) -> bool:
        """Whether `--op`, `--dtype` and `--layout` leave the steps."""
        return any(self._options.selects(op=case.op.name) for case in steps) and all(map(self._has_right_type, steps))

    def admits(self, case: Case) -> bool:
        return self._has_right_type(case) and self._worker.admits(case)

    def tasks_in(self, entry: Entry) -> Iterator[Task]:
        """The tasks of a stored case that nobody asked for, and that may no longer concern the backend."""
        return (Task(task.steps) for task in self._variants(entry, is_wanted=False) if isinstance(task, Task))

    def _corpus_cases(self, op: str) -> list[Case]:
        """The project's cases of this op, as the backend runs them, for a search to vary. The seed picks among many."""
        entries = [stored for stored in self._corpus if stored.op_name == op]
        chosen = Fixed(self._options.seed).some(entries, min(len(entries), _MOST_VARIED))
        listed = self._stored(Replay(op, 0, tuple(chosen), is_wanted=False))
        return [task.steps[0] for task in listed if isinstance(task, Task)]

    def _has_right_type(self, case: Case) -> bool:
        dtypes, kinds = self._options.dtype, self._options.layout
        return (not dtypes or case._type.name in dtypes) and (not kinds or case._lead.layout.kind in kinds)

    def _stored(self, job: Replay) -> Iterator[Listed]:
        for stored in job.entries:
            try:
                entry = stored.parse(self.vocabulary)
            except BadInput as error:
                if isinstance(error, UnknownName) or (self._can_parse and self._can_parse(stored)):
                    yield LeftOut("stored cases", "they name an op or a layout that this backend does not have")
                else:
                    yield BadEntry(str(error))
            else:
                yield from self._variants(entry, job.is_wanted)

    def _variants(self, entry: Entry, is_wanted: bool) -> Iterator[Listed]:
        options, op = self._options, entry.steps[-1].op.name
        if not any(options.selects(op=step.op.name) for step in entry.steps):
            return
        rows = self._worker.description.rows
        if is_left_out(options, entry):
            if is_wanted or any(type(entry.steps[-1].op) in row._op_types.values() for row in rows):
                yield LeftOut(op, f"larger than --max-elements {options.max_elements:,}")
            return
        admitted = self._admitted(entry.variants(rows)) or self._admitted(entry.adapted_variants(rows))
        if not admitted and is_wanted and self.is_selected(entry.example()):
            refusal = past_size_limit(options, entry.origin, entry.example(), is_run=False)
            left_out = LeftOut(op, "a stored case that no capability row admits", entry.example()[-1])
            yield BadEntry(refusal) if refusal else left_out
        for steps in filter(self.is_selected, admitted):
            refusal = past_size_limit(options, entry.origin, steps)
            if not refusal:
                yield Task(steps, _note(entry, is_wanted))
            elif is_wanted:
                yield BadEntry(refusal)

    def _admitted(self, variants: list[Steps]) -> list[Steps]:
        return [steps for steps in variants if all(map(self._worker.admits, steps))]


def _note(entry: Entry, is_wanted: bool) -> str:
    """The note of a shipped case gives the cause of another project's bug, which would mislead."""
    if not entry.file or not is_wanted:
        return ""
    return f"found by {entry.origin}, noted as: {entry.note}" if entry.note else f"found by {entry.origin}"


def _asking(worker: Worker) -> dict[int, Supports]:
    """The backend's rows, each with a `where` that asks the worker."""
    rows = dict(enumerate(worker.description.rows))
    for number, literals in worker.description.wheres.items():
        rows[number] = replace(rows[number], where=StandIn(partial(worker.admits, row=number), literals))
    return rows
