"""The cases that known crashes and hangs keep from running."""

from tensor_conformance._case import Case
from tensor_conformance._engine.outcome import FATAL
from tensor_conformance._suite.agenda import Agenda
from tensor_conformance._worker.host import Description
from tensor_conformance.ops import Chain
from tensor_conformance.strategies._links import alone


class KnownFatal:
    def __init__(self, agenda: Agenda, backend: Description) -> None:
        self._known = [known for known in agenda.known if known.kind in FATAL and backend.is_called(known.backend)]

    def covers(self, case: Case) -> bool:
        """Or an op of its chain."""
        parts = [case, *alone(case)] if self._known and isinstance(case.op, Chain) else [case]
        return any(known.covers((part,)) for known in self._known for part in parts)
