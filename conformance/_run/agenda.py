"""One backend's part in a run: its jobs, and how to open it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Self

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._diagnose.known import Known
from tensor_conformance._host.worker.in_process import InProcessWorker
from tensor_conformance._host.worker.isolated import IsolatedWorker
from tensor_conformance._host.worker.target import Target
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.backend import Backend, Unavailable
from tensor_conformance._model.soundness import require_sound
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.vocabulary import BUILT_IN, Vocabulary, with_own_ops
from tensor_conformance._run.jobs import NOTHING, Generated, Job, Place, Replay, places_of
from tensor_conformance._run.options import Options
from tensor_conformance._run.stages import Stages

_CASES_FOR_KNOBS = 6  # of each op. They are among the first that a run has, so what they compile is not wasted


@dataclass(frozen=True, eq=False)
class Agenda:
    target: Target
    vocabulary: Vocabulary  # as far as it shows before the backend is opened
    jobs: tuple[Job, ...]
    known: tuple[Known, ...]  # of any backend: which are its own shows once it is open
    table: str | None = None  # the one of the settings that applies to it
    backend_class: type[Backend] | None = None  # if this process has imported it
    obstacle: Unavailable | BadInput | None = None  # met in importing it
    is_whole: bool = True  # pytest has left none of the jobs out
    only_for: set[Place] | None = None  # see `narrowed_to`

    def narrowed_to(self, rows: Sequence[Supports]) -> Self:
        """Leaves out the jobs that have no case for these rows. The backend may then declare no more than they do."""
        rows = with_own_ops(rows)
        places = set(places_of(rows))
        has_built_in_op = any(op in BUILT_IN.op_types.values() for row in rows for op in row._op_types.values())

        def is_needed(job: Job) -> bool:
            if isinstance(job, Generated):
                return (job.op, job.kind) in places
            return not isinstance(job, Replay) or job.is_wanted or has_built_in_op

        return replace(self, jobs=tuple(filter(is_needed, self.jobs)) or (NOTHING,), only_for=places)

    def open(self, options: Options, deadline: float = math.inf) -> Worker:
        """Starts the backend. Raises `Unavailable` or `BadInput`."""
        if self.obstacle:
            raise self.obstacle
        kind: Callable[..., Worker] = partial(IsolatedWorker, timeout=options.timeout)
        if options.in_process:
            kind = partial(InProcessWorker, backend_class=self.backend_class)
        worker = kind(self.target, strict=options.strict, deadline=deadline, size_limit=options.size_limit)
        try:
            if options.check_heap and not worker.check_heap():
                needs = (
                    "glibc's libc_malloc_debug.so, a worker process, and a backend that is built without a sanitizer"
                )
                raise BadInput(f"backend {self.target}: --check-heap needs {needs}")
            require_sound(worker.description.rows)
            self._require_foreseen(worker.description.rows)
            if worker.description.finds_knobs:
                stages = Stages(worker.description.rows, worker.admits, "quick", seed=0)
                worker.find_knobs([case for op in stages.ops for case in islice(stages.sample(op), _CASES_FOR_KNOBS)])
        except BaseException:
            worker.kill()
            raise
        return worker

    def _require_foreseen(self, rows: Sequence[Supports]) -> None:
        """Refuses an op or a layout that no job would ever ask for."""
        declared = Vocabulary.of(rows)
        if unseen := declared.own_names - self.vocabulary.own_names:
            raise BadInput(
                f"backend {self.target} declares {', '.join(sorted(unseen))}, which did not show before `setup`. "
                "Define or import the class at the top level of the backend's file"
            )
        if self.only_for is not None and (added := set(places_of(rows)) - self.only_for):
            op, kind = min(added)
            raise BadInput(
                f"backend {self.target} declares {op} in {kind}, which the `capabilities` of its class do not. "
                "Leave those out, if `setup` makes the rows"
            )
