"""The fault sets, read from their TOML files.

To add a fault, add a table with the fields of `Fault`, and check it with `python -m benchmarks.faults NAME --seeds 0`.
`cause` says what is wrong in a sentence, `backend` is as `--backend` takes it, and each `patch` has a `file`, `old` and
`new`. Derive the witness from the patch. tests/faults fails when a change to a backend stops a patch from applying.

Some reported causes have no fault here. `index_select` takes a flat list, so an index tensor of several dims cannot be
mistaken (ExecuTorch 21993), and a case has no view of a view (ExecuTorch 5753). A missing barrier between two
dispatches shows neither on lavapipe nor in validation layer 1.3.239, so `missing-barrier` drops the one after an
upload.

Others are transplanted. `zero-work-groups` raises on the host, where some GPUs lose the device. `padding-as-data` and
`padded-shape-repeated` are in textures, since `tile` has no reshape or repeat. `key-omits-output-geometry` leaves out
the shard grid, since a case cannot choose a padded shape. `image-extent-limit` and `component-miscompiled` put a
device's misbehaviour into the shader. `image-bound-twice` and `missing-barrier` give right values on lavapipe, and so
run with `validate=true`.
"""

import tomllib
from dataclasses import dataclass
from math import prod
from pathlib import Path

from tensor_conformance._formats.case_reader import read_file, read_line

SETS = ("reported", "blind", "held-out", "operands", "fast-paths", "checks", "programs", "runtime-ops", "graphs")


class BrokenFault(Exception):
    """A fault that does not behave as its entry says. Nothing measured with it would mean anything."""


@dataclass(frozen=True)
class Patch:
    file: str  # within the installed package
    old: str
    new: str

    def applied_to(self, text: str) -> str:
        if (count := text.count(self.old)) != 1:
            raise BrokenFault(f"{self.file} holds {self.old!r} {count} times, and a patch must apply exactly once")
        return text.replace(self.old, self.new)


@dataclass(frozen=True)
class Fault:
    """`witness` and `control` are entries of a case file, as `conformance replay --case` takes them."""

    name: str
    set: str
    cause: str
    backend: str
    ops: list[str]  # that runs are restricted to
    witness: str  # the smallest case known to fail
    control: str  # a case of the same op that still passes
    patches: list[Patch]
    after: str = ""  # the report that it imitates
    raises: str = ""  # the one Python exception that is the fault itself, and no slip in its patch


def load_faults() -> list[Fault]:
    faults = []
    for fault_set in SETS:
        entries = tomllib.loads(Path(__file__).with_name(f"{fault_set}.toml").read_text())
        for name, entry in entries.items():
            patches = [Patch(**patch) for patch in entry.pop("patch")]
            faults.append(Fault(name, fault_set, patches=patches, **entry))
    return faults


def elements(entry: str) -> int:
    """The logical elements of all inputs and outputs, over all steps."""
    steps = read_line(entry, "a fault's case", "case").example()
    return sum(prod(spec.shape) for case in steps for spec in (*case.inputs, *case.outputs))


def ops_in(case_file: Path) -> set[str]:
    return {step.op.name for entry in read_file(case_file) for step in entry.steps}
