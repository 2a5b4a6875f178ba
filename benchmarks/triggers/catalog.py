"""Every modelled fault, by set and by name."""

from benchmarks.triggers import first, fourth, second, third

SETS = {"first": first, "second": second, "third": third, "fourth": fourth}
FAULTS = {fault.name: fault for module in SETS.values() for fault in module.FAULTS}
