"""The test module behind `conformance run` and `replay`: the same items, for the backends on the command line."""

import pytest

from tensor_conformance._pytest import suite
from tensor_conformance._pytest.plugin import session_of
from tensor_conformance._worker.target import Target


class TestBackends(suite.ConformanceSuite):
    def _targets(self, config: pytest.Config) -> list[tuple[str, Target]]:
        return [(f"{target}-", target) for target in session_of(config).request.targets]
