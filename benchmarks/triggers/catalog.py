"""Every modelled fault, by set and by name."""

from benchmarks.triggers import fifth, first, fourth, fresh, heldout, practice, second, third, unseen

SETS = {
    "first": first,
    "second": second,
    "third": third,
    "fourth": fourth,
    "fifth": fifth,
    "unseen": unseen,
    "practice": practice,
    "fresh": fresh,
    "heldout": heldout,
}
FAULTS = {fault.name: fault for module in SETS.values() for fault in module.FAULTS}
FAULTS |= {fault.name: fault for module in (fresh, heldout) for fault in (*module.SECOND.values(), *module.UNSTEADY)}
