"""Faults from public reports, written without sight of the diagnosis, which has since been tuned on them.

`SECOND` has an unrelated fault in the same row for each of `FAULTS`, by name. `UNSTEADY` has two that differ by run.
"""

from benchmarks.triggers.fresh import arguments, devices, signatures, views
from benchmarks.triggers.fresh.second import SECOND
from benchmarks.triggers.fresh.unsteady import UNSTEADY

__all__ = ["FAULTS", "PAIRS", "SECOND", "UNSTEADY"]

FAULTS = [*views.FAULTS, *signatures.FAULTS, *arguments.FAULTS, *devices.FAULTS]

# Faults to plant together in one backend. Neither condition of a pair implies the other.
PAIRS = [
    ("heads-written-back-to-back", "unit-dim-keeps-an-odd-stride"),
    ("first-offset-from-unflattened-dims", "stepped-count-rounded-down"),
    *((fault.name, SECOND[fault.name].name) for fault in FAULTS[::6]),
]
