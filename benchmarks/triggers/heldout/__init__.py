"""Faults from public reports, written without sight of the diagnosis and held out from work on it.

`UNSTEADY` has two that differ by run. `SECOND` has an unrelated fault in the same row for each of those and of
`FAULTS`, by name.
"""

from benchmarks.triggers.heldout import arguments, devices, signatures, views
from benchmarks.triggers.heldout.second import SECOND
from benchmarks.triggers.heldout.unsteady import UNSTEADY

__all__ = ["FAULTS", "PAIRS", "SECOND", "UNSTEADY"]

FAULTS = [*views.FAULTS, *signatures.FAULTS, *arguments.FAULTS, *devices.FAULTS]

# Faults to plant together in one backend. Neither condition of a pair implies the other.
PAIRS = [
    ("repeat-is-only-expand", "new-dims-of-a-repeat-dropped"),
    *((fault.name, SECOND[fault.name].name) for fault in FAULTS[::6]),
]
