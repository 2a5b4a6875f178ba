"""Finds the plainest script that shows a failure, by running each in turn.

This runs in the worker, whose Python and environment are the backend's.
"""

import platform
import subprocess
import sys
import tempfile
from collections.abc import Collection
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tensor_conformance._basics.errors import BadInput, abridged
from tensor_conformance._check.call import Call
from tensor_conformance._check.check import inspect
from tensor_conformance._check.float_mode import FloatMode
from tensor_conformance._check.margins import Margins
from tensor_conformance._check.outcome import Fault
from tensor_conformance._check.plan import Plan
from tensor_conformance._check.raised import summary
from tensor_conformance._host.models.backend import ModelBackend
from tensor_conformance._host.native.backend import NativeBackend, code_of
from tensor_conformance._host.worker.system import in_words
from tensor_conformance._model.backend import Backend, with_defaults
from tensor_conformance._model.call_context import context_of
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.properties import as_declared, converted_types
from tensor_conformance._model.vocabulary import with_own_ops
from tensor_conformance._report.scripts.script import WRONG, Element, Script

START_SECONDS = 60  # for a script to import its runtime and open the device
_SCRIPT = "bug.py"


class Attempt(NamedTuple):
    script: str
    shows_it: bool
    output: str
    ending: str  # in words
    platform: str


def has_native_code(backend: Backend) -> bool:
    return isinstance(backend, NativeBackend)


def model_file(backend: Backend, case: Case) -> tuple[str, bytes] | None:
    """Its suffix and its contents, if the backend loads models."""
    return backend.model_file(case._sent) if isinstance(backend, ModelBackend) else None


def plainest_script(backend: Backend, steps: Steps, fault: Fault, title: str, timeout: float, strict: bool) -> Attempt:
    """The last attempt, if none shows the failure. Raises `BadInput`."""
    try:
        script = _script(backend, steps, fault, timeout, strict)
        for detail in script.details():
            attempt = _attempt(script.text(detail, title), fault, START_SECONDS + timeout)
            if attempt.shows_it:
                break
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"{backend.name} raised {summary(error)}") from None
    return attempt


def _script(backend: Backend, steps: Steps, fault: Fault, timeout: float, strict: bool) -> Script:
    rows = [row for row in with_own_ops(with_defaults(backend, backend.capabilities)) if row.admits(steps[-1])]
    relax = set() if strict else {name for row in rows for name in row.relax}
    is_compared = fault.kind in ("wrong_value", "unwritten") and not steps[-1]._is_past_32_bits
    has_leeway = relax - {"nan_payload"} or converted_types(steps[-1])  # out of range, several results may be right
    margins = Margins.of(rows)
    return Script(
        steps,
        fault,
        cache(partial(code_of, backend)),
        backend.environment,
        timeout,
        margins,
        keeps_nan_bits="nan_payload" not in relax and not converted_types(steps[-1]),
        only=_wrong_element(backend, steps, fault, relax, margins) if is_compared and has_leeway else None,
    )


def _wrong_element(
    backend: Backend, steps: Steps, fault: Fault, relax: Collection[str], margins: Margins
) -> Element | None:
    """A wrong element that no relaxation excuses."""
    assert isinstance(backend, NativeBackend)
    with (mode := FloatMode()).swapped_in():
        for step, case in enumerate(steps):
            call = Call(Plan(case, step, margins), fault.call if step == len(steps) - 1 else 0)
            context_of(backend).begin(case, relax)
            with mode.swapped_in():
                backend.run(case.op, *as_declared(case, *call.tensors()))
            call.collect()
        masks = inspect(call, relax).wrong.items()
    return next((Element(output, tuple(np.argwhere(mask)[0].tolist())) for output, mask in masks), None)


def _attempt(script: str, fault: Fault, seconds: float) -> Attempt:
    system = f"Python {platform.python_version()}, numpy {np.__version__}, {platform.system()} {platform.machine()}"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, _SCRIPT)
        file.write_text(script, encoding="utf-8")
        try:
            ran = subprocess.run(
                [sys.executable, "-u", file],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            return Attempt(script, fault.kind == "timeout", "", f"did not end within {seconds:g} s", system)
    output = ran.stdout.replace(str(file), _SCRIPT).strip()
    ending = in_words(ran.returncode) or "exited with status 0"
    return Attempt(script, _shows(fault, ran.returncode, output), abridged(output), ending, system)


def _shows(fault: Fault, status: int, output: str) -> bool:
    """Any other way of failing may be the script's own mistake."""
    has_raised, is_wrong = "Traceback (most recent call last)" in output, f"AssertionError: {WRONG}" in output
    has_hung = "Timeout (" in output
    has_died = status != 0 and not has_raised and not has_hung
    if fault.kind == "timeout":
        return has_hung
    if fault.kind in ("error", "crash"):  # a backend may report an exception as a crash, if its device is lost
        return (has_raised and f"{fault.message.partition(':')[0]}:" in f"{output}:") or (
            has_died and fault.kind == "crash"
        )
    # Without the suite's guards, a stray access may well be fatal.
    return is_wrong or (has_died and fault.kind == "out_of_bounds")
