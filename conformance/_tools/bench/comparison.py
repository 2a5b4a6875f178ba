"""Two runs side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._tools.bench.results import Row, Run


class RowPair(NamedTuple):
    old: Row
    new: Row

    @property
    def is_timed(self) -> bool:
        return self.old.status == self.new.status == "timed"

    @property
    def percent(self) -> float:
        """Positive where the new one is slower."""
        return 100 * (self.new.seconds / self.old.seconds - 1)

    def regressed(self, threshold: float) -> bool:
        """A case that can no longer be timed has regressed, too."""
        return self.percent > threshold if self.is_timed else self.old.status == "timed"


@dataclass(frozen=True)
class Comparison:
    old: Run
    new: Run

    @property
    def pairs(self) -> list[RowPair]:
        """The benchmarks that both runs have."""
        old = {row.name: row for row in self.old.rows}
        return [RowPair(old[row.name], row) for row in self.new.rows if row.name in old]

    def require_judgeable(self, threshold: float | None) -> None:
        names = f"{self.old.label} and {self.new.label}"
        if not any(pair.old.status == "timed" for pair in self.pairs):
            raise BadInput(f"{names} cannot be compared: the second has no case that was timed in the first")
        if threshold is not None and self.old.clock != self.new.clock:
            raise BadInput(f"--threshold needs one clock, but {names} read {self.old.clock} and {self.new.clock} time")


def comparisons(runs: Sequence[Run]) -> list[Comparison]:
    """Each backend against its own first run where any was run twice, and else all against the first."""
    firsts = {run.backend: run for run in reversed(runs)}
    own = [Comparison(firsts[run.backend], run) for run in runs if run is not firsts[run.backend]]
    return own or [Comparison(runs[0], run) for run in runs[1:]]
