"""One backend's part in a run."""

import math
from dataclasses import dataclass

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._diagnose.known import Known
from tensor_conformance._host.worker.in_process import InProcessWorker
from tensor_conformance._host.worker.isolated import IsolatedWorker
from tensor_conformance._host.worker.target import Target
from tensor_conformance._host.worker.worker import Worker
from tensor_conformance._model.backend import Backend, Unavailable
from tensor_conformance._model.soundness import require_sound
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance._run.jobs import Job
from tensor_conformance._run.options import Options


@dataclass(frozen=True, eq=False)
class Agenda:
    target: Target
    vocabulary: Vocabulary  # as far as it shows before the backend is opened
    jobs: tuple[Job, ...]
    known: tuple[Known, ...]  # of any backend: which are its own shows once it is open
    table: str | None = None  # the one of the settings that applies to it
    obstacle: Unavailable | BadInput | None = None  # met in importing it

    def open(self, options: Options, deadline: float = math.inf, backend_class: type[Backend] | None = None) -> Worker:
        """Raises `Unavailable` or `BadInput`."""
        if self.obstacle:
            raise self.obstacle
        worker: Worker
        if options.in_process:
            worker = InProcessWorker(
                self.target,
                strict=options.strict,
                deadline=deadline,
                size_limit=options.size_limit,
                backend_class=backend_class,
            )
        else:
            worker = IsolatedWorker(
                self.target,
                timeout=options.timeout,
                strict=options.strict,
                deadline=deadline,
                size_limit=options.size_limit,
            )
        try:
            require_sound(worker.description.rows)
            self._require_foreseen(Vocabulary.of(worker.description.rows))
        except BaseException:
            worker.kill()
            raise
        return worker

    def _require_foreseen(self, declared: Vocabulary) -> None:
        """Or no job would ever ask for it."""
        unseen = declared.op_types.keys() - self.vocabulary.op_types.keys()
        unseen |= declared.layout_types.keys() - self.vocabulary.layout_types.keys()
        if unseen:
            raise BadInput(
                f"backend {self.target} declares {', '.join(sorted(unseen))}, which did not show before `setup`. "
                "Define or import the class at the top level of the backend's file"
            )
