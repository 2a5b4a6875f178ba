"""Every modelled fault, by set and by name."""

from benchmarks.triggers import first, second, third

SETS = {"first": first, "second": second, "third": third}
FAULTS = {fault.name: fault for module in SETS.values() for fault in module.FAULTS}
