"""The test module behind `conformance run`, `replay` and `fuzz`: the same items, for the backends they name."""

import ctypes
import gc
import signal
import sys

import pytest

from tensor_conformance._front.pytest import suite
from tensor_conformance._front.pytest.plugin import is_xdist_worker, process_number, session_of
from tensor_conformance._run.agenda import Agenda

_PR_SET_PDEATHSIG = 1
# New objects between collections. At Python's 700, a case in the making outlives several, and soon makes for a full
# one over all the spaces and the history. Under a user's own pytest, the setting is not ours to change.
_YOUNG_OBJECTS = 50_000


class TestBackends(suite.ConformanceSuite):
    def _agendas(self, config: pytest.Config) -> list[tuple[str, Agenda]]:
        if is_xdist_worker(config) and sys.platform == "linux":
            # One of xdist's processes would outlive a killed command, and keep its backend alive.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        gc.set_threshold(_YOUNG_OBJECTS)
        agendas = session_of(config).request.agendas_of(process_number(config))
        return [(f"{agenda.target}-", agenda) for agenda in agendas]
