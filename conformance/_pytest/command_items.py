"""The test module behind `conformance run` and `replay`: the same items, for the backends on the command line."""

import ctypes
import signal
import sys

import pytest

from tensor_conformance._pytest import suite
from tensor_conformance._pytest.plugin import session_of
from tensor_conformance._worker.target import Target

_PR_SET_PDEATHSIG = 1


class TestBackends(suite.ConformanceSuite):
    def _targets(self, config: pytest.Config) -> list[tuple[str, Target]]:
        if hasattr(config, "workerinput") and sys.platform == "linux":
            # One of xdist's processes would outlive a killed command, and keep its backend alive.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        return [(f"{target}-", target) for target in session_of(config).request.targets]
