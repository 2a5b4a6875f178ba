"""What can be told of the `array-api` and `torch` adapters with numpy alone. tests/heavy has the real runtimes."""

import subprocess
import sys
from itertools import islice, product
from types import ModuleType

import numpy as np
import pytest

from tensor_conformance import Case, Supports, TensorSpec, Unavailable, ops, strategies
from tensor_conformance._model.footprint import elements_held
from tensor_conformance.backends.array_api import ArrayApiBackend
from tensor_conformance.backends.torch import PyTorchBackend, TorchBackend
from tensor_conformance.layouts import Strided
from tensor_conformance.testing import check

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of conversions that overflow

CASES_AN_OP = 5


def opened(module):
    backend = ArrayApiBackend(module)
    backend.setup()
    return backend


@pytest.fixture
def plain(monkeypatch):
    """numpy under another name, of which the adapter assumes only the standard."""
    module = ModuleType("plain")
    module.__getattr__ = lambda name: getattr(np, name)
    monkeypatch.setitem(sys.modules, "plain", module)
    return module


@pytest.mark.slow
def test_each_op_is_right_in_numpy(plain):
    backends, passed = [opened("numpy"), opened("plain")], set()
    for op in backends[0].capabilities[0].ops:
        small = (case for case in strategies.boundaries(backends[0].capabilities, op=op) if elements_held(case) < 1000)
        for case, backend in product(islice(small, CASES_AN_OP), backends):
            if backend.capabilities[0].admits(case):
                check(backend, case)
                passed.add((backend, op))
    assert passed == {(backend, op) for backend in backends for op in backend.capabilities[0].ops}


def test_the_modules_own_function_is_what_runs(plain):
    plain.flip = lambda x, axis: x
    with pytest.raises(AssertionError, match="wrong_value"):
        check(opened("plain"), Case(ops.Flip((0,)), "int32", [TensorSpec((3,))]))


def test_a_stray_write_comes_back_from_the_copy_of_memory(monkeypatch):
    def writes_into_a_gap(x, axes):
        np.lib.stride_tricks.as_strided(x, (2,), (4,))[1] = 0
        return x

    backend = opened("numpy")
    monkeypatch.setattr(np, "permute_dims", writes_into_a_gap)
    with pytest.raises(AssertionError, match="out_of_bounds"):
        check(backend, Case(ops.Permute((0,)), "int32", [TensorSpec((3,), Strided((2,)))]))


def test_a_result_is_not_broadcast_into_its_output(monkeypatch):
    backend = opened("numpy")
    monkeypatch.setattr(np, "permute_dims", lambda x, axes: x[:1])
    with pytest.raises(AssertionError, match=r"the result has shape \[1\], not \[3\]"):
        check(backend, Case(ops.Permute((0,)), "int32", [TensorSpec((3,))]))


@pytest.mark.parametrize(("stop", "is_in_the_standard"), [(3, True), (4, False)])
def test_only_numpys_followers_are_asked_to_clip_a_slice(stop, is_in_the_standard, plain):
    case = Case(ops.Slice((0,), (stop,), (1,)), "int32", [TensorSpec((3,))])
    assert opened("numpy").capabilities[0].admits(case)
    assert opened("plain").capabilities[0].admits(case) == is_in_the_standard


@pytest.mark.parametrize(("version", "is_asked"), [("2024.12", False), ("2025.12", True)])
def test_negative_dims_in_a_permute_follow_the_version_of_the_standard(version, is_asked, plain):
    plain.__array_api_version__ = version
    assert opened("plain").capabilities[0].admits(Case(ops.Permute((-1,)), "int8", [TensorSpec((3,))])) == is_asked


def test_a_subclass_keeps_its_own_rows():
    class Mine(ArrayApiBackend):
        capabilities = (Supports(ops=["flip"]),)

    backend = Mine()
    backend.setup()
    assert backend.capabilities == (Supports(ops=["flip"]),)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ArrayApiBackend("os; print(1)"), "module must be a name to import"),
        (lambda: ArrayApiBackend(3), "module must be a name to import"),
        (lambda: PyTorchBackend(compile="no"), "compile must be true or false"),
        (lambda: PyTorchBackend(form="fused"), "form must be out or functional"),
        (lambda: PyTorchBackend(compile=True, form="out"), "form must be functional when compiled"),
    ],
)
def test_a_bad_option_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(("module", "reason"), [("no_such_module", "No module named"), ("json", "asarray")])
def test_a_module_that_holds_no_array_is_unavailable(module, reason):
    with pytest.raises(Unavailable, match=reason):
        opened(module)


@pytest.mark.parametrize("backend", [TorchBackend, PyTorchBackend])
def test_without_torch_the_extra_is_named(backend, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(Unavailable, match="`torch` extra"):
        backend().setup()


def test_only_setup_imports_torch():
    source = "import sys; sys.modules['torch'] = None; import tensor_conformance.backends.torch as t; t.TorchBackend()"
    subprocess.run([sys.executable, "-Pc", source], check=True)
