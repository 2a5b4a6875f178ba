"""What a benchmark run comes to, whether it was just made or read from a file."""

from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal

Status = Literal["timed", "failed", "unsupported"]


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    status: Status
    reason: str = ""  # why it was not timed
    layout: str = ""
    case: dict[str, Any] | None = None  # as in a case file
    nbytes: int = 0  # of the elements that the op writes
    samples: tuple[float, ...] = ()
    copy_seconds: float | None = None  # None where the device could not make so large a copy

    @property
    def seconds(self) -> float:
        return median(self.samples)

    @property
    def bytes_per_second(self) -> float:
        """Each byte is read once and written once."""
        return 2 * self.nbytes / self.seconds

    @property
    def share_of_copy(self) -> float | None:
        return self.copy_seconds and self.copy_seconds / self.seconds


@dataclass
class Run:
    """One backend's rows."""

    backend: str
    device: str
    clock: str
    rows: list[Row] = field(default_factory=list)
    file: str = ""  # where it was saved, if it was read from a file

    @property
    def label(self) -> str:
        return f"{self.backend} in {self.file}" if self.file else self.backend

    @property
    def timed(self) -> list[Row]:
        return [row for row in self.rows if row.status == "timed"]

    def __str__(self) -> str:
        device = f" on {self.device}" if self.device else ""
        return f"{self.label}{device}, {self.clock} time"
