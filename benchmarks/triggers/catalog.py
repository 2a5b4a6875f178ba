"""Every modelled fault, by set and by name."""

from benchmarks.triggers import early, later, unseen

SETS = {"early": early, "later": later, "unseen": unseen}
FAULTS = {fault.name: fault for module in SETS.values() for fault in module.FAULTS}
