"""What a run tells of itself. The engine, `judge` and `merge` yield these, and a `Recorder` makes the reports of them.

A backend's `Selection` comes first, and then a `Result` for each of its jobs. They can cross between processes.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeVar

from tensor_conformance._run.about import About
from tensor_conformance._run.result import Result

T = TypeVar("T")


@dataclass(frozen=True)
class Selection:
    """The jobs that a backend is to run, so that a missing result is noticed."""

    about: About
    jobs: tuple[str, ...]
    is_whole: bool  # as in `Agenda`, as is the next
    table: str | None


@dataclass(frozen=True)
class Progress:
    """A job that is still running has something that must outlast its process, such as a failure before diagnosis."""

    result: Result


@dataclass(frozen=True)
class Withdrawn:
    """The user's own marks or fixtures have skipped the job."""

    target: str
    job: str


@dataclass(frozen=True)
class Interrupted:
    """A signal has ended the run early."""


@dataclass(frozen=True)
class BrokeDown:
    """Something went wrong that is no backend's fault, such as the death of one of the run's processes."""

    reason: str

    @classmethod
    def by_error(cls, traceback: str) -> "BrokeDown":
        return cls(f"the run itself broke down:\n{traceback}")


Event = Selection | Progress | Result | Withdrawn | Interrupted | BrokeDown
Working = Generator[Progress, None, T]  # a part of a job: it yields its progress, and returns a T
