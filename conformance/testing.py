"""The suite in your own tests."""

from tensor_conformance._check.device_passes import UNSEEN
from tensor_conformance._check.trial import Trial
from tensor_conformance._front.kernel_tests import kernel_test
from tensor_conformance._front.pytest.suite import ConformanceSuite
from tensor_conformance._model.backend import READS, Backend, Unsupported, with_defaults
from tensor_conformance._model.case import Case
from tensor_conformance._model.soundness import require_sound
from tensor_conformance._model.staging import Setting
from tensor_conformance._model.vocabulary import with_own_ops

__all__ = ["ConformanceSuite", "check", "kernel_test"]


def check(backend: Backend, *cases: Case) -> None:
    """Runs a case, or several as one sequence, in this process on a backend that is already set up.

    Raises `AssertionError` with the diagnosis, or `Unsupported`: a case that did not run is never a pass.
    """
    __tracebackhide__ = True
    if not cases:
        raise TypeError("check() needs at least one case")
    rows = with_own_ops(with_defaults(backend, backend.capabilities))
    require_sound(rows)
    outcome = Trial(backend, rows).run(cases, explained=True)
    if fault := outcome.fault:
        formula = [f"formula: {fault.formula}"] if fault.formula else []
        lines = [f"{fault.kind}: {fault.message}", str(cases[fault.step]), *formula, *fault.details, *fault.picture]
        raise AssertionError("\n".join(lines))
    if outcome.status == "no_memory":
        raise MemoryError(outcome.reason)
    if outcome.status != "passed":
        raise Unsupported(outcome.reason or "no capability row admits the case")
    if READS in outcome.unchecked and any(row._states_overread and row.admits(case) for row in rows for case in cases):
        raise Unsupported("`overread` cannot be checked: it needs a worker process, or the kernels have other memory")
    if UNSEEN[Setting.REPLAY] in outcome.unchecked:
        raise Unsupported("`cuda_graphs` cannot be checked: it needs a kernel_test or a TorchBackend on a CUDA device")
