"""One job as a test: what pytest and JUnit show of it."""

from collections import Counter
from dataclasses import dataclass, field

from tensor_conformance._run.jobs import Generated
from tensor_conformance._run.result import PASSED, Result


@dataclass
class Item:
    job: str
    stage: str
    generated: Generated | None = None
    seconds: float = 0
    executed: int = 0
    passed: int = 0
    known: Counter[str] = field(default_factory=Counter)
    failures: list[str] = field(default_factory=list)  # ids
    complaints: list[str] = field(default_factory=list)  # what else makes it fail
    not_tested: list[str] = field(default_factory=list)  # the first reasons
    cut_short: str | None = None

    def add(self, result: Result) -> None:
        self.generated = self.generated or result.generated
        self.seconds += result.seconds
        self.executed += result.executed
        self.passed += result.count(PASSED)
        self.known += result.known
        self.failures += [key for key in result.failures if key not in self.failures]
        self.complaints += result.problems + result.stale
        self.not_tested = self.not_tested or [reason for _, reason in result.not_tested]
        self.cut_short = result.cut_short  # the latest counts: a job that is resumed may yet finish

    @property
    def is_idle(self) -> bool:
        """It does not concern the backend, as most do not. No report shows it."""
        return not (self.executed or self.failures or self.complaints or self.not_tested or self.cut_short)

    @property
    def excuse(self) -> str | None:
        """Why it is not a pass, where nothing in it failed."""
        if self.passed or self.is_idle:
            return None
        return "; ".join(self.known) or self.cut_short or next(iter(self.not_tested), None)
